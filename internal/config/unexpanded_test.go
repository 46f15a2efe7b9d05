package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/placement"
)

func TestAFileIsCheckedWithoutItsVariables(t *testing.T) {
	const text = `dsn: ${USER_}:${PASSWORD_}@/?parseTime=true&tls=${TLS_}
max_conns: ${CONNS_}
min_conns: 20
password_file: ${FILE_}
schema_role: ${ROLE_}
admin_role: boss
schema_limits: {"${ENV_}_big": "${LIMIT_}"}
shards: ${ENV_}_{0..3}
hosts:
  - {addr: "${DB1_}:${PORT_}", replicas: "${REPLICA_}", schemas: "${ENV_}_{0..1}"}
  - {addr: "${DB2_}", dsn: "${DSN_}", schemas: "${ENV_}_{2..3}"}
`
	cfg, err := LoadUnexpanded("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if shards := resolve(t, cfg).Shards; len(shards) != 4 || shards[2] != (placement.Place{Host: 1, Schema: "${ENV_}_2"}) {
		t.Errorf("the shards are %v", shards)
	}
	for want, edit := range map[string][2]string{
		"f:3: min_con: unknown key":       {"min_conns", "min_con"},
		"f:8: shards: no host places":     {"{2..3}", "{2..2}"},
		"f:1: dsn: the driver refuses":    {"parseTime=true", "parseTime=maybe"},
		"f:2: max_conns: has a ${ that":   {"${CONNS_}", "${CONNS_"},
		"f:11: schemas: \"${ENV_}_2\" is": {`"${ENV_}_{2..3}"`, `["${ENV_}_{2..3}", "${ENV_}_2"]`},
	} {
		if _, err := LoadUnexpanded("f", []byte(strings.Replace(text, edit[0], edit[1], 1))); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAFileMayNameATLSConfigThatOnlyItsMembersRegister(t *testing.T) {
	const text = "dsn: app@/?tls=private&serverPubKey=ours\nhosts: [{addr: db1, schemas: a}]"
	if _, err := LoadUnexpanded("f", []byte(text)); err != nil {
		t.Error(err)
	}
	if _, err := LoadText("f", []byte(text)); err == nil {
		t.Error("a program that has not registered it loads the file")
	}
}

func TestAPasswordIsFoundInACommentInUTF16(t *testing.T) {
	text := "\xff\xfe" + strings.Join(strings.Split("dsn: app@/\n# dsn: app:"+secret+"@/\n", ""), "\x00") + "\x00"
	if err := CheckNoPassword("f", []byte(text)); !errors.Is(err, errPassword) {
		t.Errorf("got %v", err)
	}
}

func TestAMistakeIsRefusedWithoutItsPassword(t *testing.T) {
	for want, hosts := range map[string]string{
		"addr:":          "- {addr: 'app:PW@${DB}', schemas: a}",
		"f:3: addr:":     "- {addr: 'jdbc:mysql://db/x?user=a&password=PW', schemas: a}",
		"3: addr:":       "- {addr: 'Server=db;Pwd=PW', schemas: a}",
		"unknown anchor": "- addr: db\n  password: *PW",
		"at least 2":     "- {addr: db, schemas: a, total_conns: 1}",
		"give both":      "- {addr: db, schemas: a, total_conns: 9}\n- {addr: db, name: b, dsn: other@/, schemas: b}",
	} {
		_, err := LoadUnexpanded("f", []byte("dsn: app@/\nhosts:\n"+strings.Replace(hosts, "PW", secret, 1)))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s gave %v, want %s", hosts, err, want)
		}
	}
}

func TestALiteralPasswordIsFoundWhereverADSNHoldsIt(t *testing.T) {
	for text, wantLine := range map[string]int{
		"dsn: app@/":                                 0,
		"dsn: app:@/":                                0,
		"dsn: app:${PW}@/?loc=a:b":                   0,
		"dsn: ${USER}:${PW}@/":                       0,
		"dsn: ${DSN}":                                0,
		"dsn: app:${PW}@${REST}":                     0,
		"dsn: app@/?pool_password_file=%2Frun%2Fpw":  0,
		"dsn: app:PW@/":                              1,
		"dsn: app:PW${MORE}@/":                       1,
		"dsn: app:$${PW}@/":                          1,
		"dsn: app:PW@${REST}":                        1,
		"dsn: app:a/PW@${REST}":                      1,
		"hosts:\n- addr: a\n  dsn: 'app:PW@/'":       3,
		"x-unused:\n  dsn: app:PW@/":                 2,
		"x-unused: app:PW@tcp(db:3306)/":             1,
		"# dsn: app:PW@/\ndsn: app@/":                1,
		"dsn: app@/ # was ${USER}:PW@tcp(db)/":       1,
		"dsn: app@/\n#dsn: 'app:a PW@${REST}'":       2,
		"dsn: app@/\n---\n# mysql://app:PW@db:3306/": 3,
		"dsn: app@/ # dsn: app:${PW}@tcp(db:3306)/":  0,
		"dsn: app@/ # ask: ops@example.com, 9:00":    0,
		"dsn: app@/ # ssh://git@example.com/db":      0,
		`dsn: app@/ # {"dsn":"app@/"}`:               0,
		"dsn: app@/ # mysql://app:PW@db1:3306":       1,
		"x-a: &a app:PW@/\ndsn: *a":                  1,
	} {
		err := CheckNoPassword("f", []byte(strings.Replace(text, "PW@", secret+"@", 1)))
		got := new(FileError)
		if errors.As(err, &got) != (err != nil) || got.Line != wantLine || err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("%q gave %v, want line %d", text, err, wantLine)
		}
	}
}
