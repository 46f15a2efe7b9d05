package caelus

import (
	"context"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
)

// A field without a key would be ignored, and a key without a field panics.
func TestEveryFieldOfSettingsReachesThePoolAndComesBack(t *testing.T) {
	onlyInCode := map[string]bool{"MySQL": true, "Credentials": true, "OnConnect": true}
	for _, f := range reflect.VisibleFields(reflect.TypeFor[Settings]()) {
		if onlyInCode[f.Name] {
			continue
		}
		samples := map[reflect.Kind][]any{
			reflect.Int: {7, Off, Auto}, reflect.Int8: {On, Off, Auto}, reflect.Int64: {90 * time.Minute, time.Hour + time.Millisecond, Off},
			reflect.String: {"text"}, reflect.Map: {map[string]int{"a": 1}},
		}[f.Type.Kind()]
		if len(samples) == 0 {
			t.Errorf("%s is of a kind that no setting can have", f.Name)
		}
		for _, sample := range samples {
			var s Settings
			reflect.ValueOf(&s).Elem().FieldByIndex(f.Index).Set(reflect.ValueOf(sample).Convert(f.Type))
			if back := publicSettings(s.internal()); !reflect.DeepEqual(back, s) {
				t.Errorf("%s: %v came back as %v", f.Name, sample, back)
			}
		}
	}
}

func TestWhatExistsOnlyInCodeReachesThePool(t *testing.T) {
	s := Settings{
		MySQL:       mysql.NewConfig(),
		Credentials: func(context.Context, string) (string, string, error) { return "", "", nil },
		OnConnect:   func(context.Context, NewConn) error { return nil },
	}
	got := Config{
		Settings: s, Shards: []string{"a"}, Hosts: []Host{{Name: "n", Addr: "a", Replicas: []string{"r"}, Schemas: []string{"a"}, Settings: s}},
		Resolver:       func(context.Context, string) (string, error) { return "", nil },
		IntKeyShard:    func(int64, int) (int, error) { return 0, nil },
		StringKeyShard: func(string, int) (int, error) { return 0, nil },
		Logger:         slog.Default(),
	}.internal()
	for _, v := range []reflect.Value{reflect.ValueOf(got), reflect.ValueOf(got.Hosts[0])} {
		for _, f := range reflect.VisibleFields(v.Type()) {
			if v.FieldByIndex(f.Index).IsZero() && f.Name != "DSN" && f.Name != "SchemaLimits" {
				t.Errorf("%v.%s is lost", v.Type(), f.Name)
			}
		}
	}
}

func TestABadValueInCodeIsRefusedByItsKey(t *testing.T) {
	for want, s := range map[string]Settings{
		`max_conns: "none" is not allowed`:                              {MaxConns: Off},
		`min_conns: "auto" is not allowed`:                              {MinConns: Auto},
		`statement_cache: "-3" is not allowed`:                          {StatementCache: -3},
		`query_timeout: "30ns" is not allowed`:                          {QueryTimeout: 30},
		`keepalive: "auto" is not a duration`:                           {Keepalive: Auto},
		`follow_primary: "2" is not allowed`:                            {FollowPrimary: 2},
		`strict_sessions: "auto" is not allowed`:                        {StrictSessions: Auto},
		"behind_proxy: \"2\" is not allowed; write auto, true or false": {BehindProxy: 2},
		`reset_sessions: "never" is not allowed`:                        {ResetSessions: "never"},
		`schema_role: "rw" is not allowed`:                              {SchemaRole: "rw"},
	} {
		_, err := Open(t.Context(), Config{Settings: Settings{DSN: "app@/"}, Hosts: []Host{{Name: "db1", Addr: "db1.invalid", Settings: s}}})
		if err == nil || !strings.HasPrefix(err.Error(), "host db1: "+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheConstantsAreConfigs(t *testing.T) {
	public := []any{Off, Auto, int8(On), string(ResetChanged), string(ResetAlways), string(ResetSeen)}
	internal := []any{config.Off, config.Auto, int8(config.On), string(config.ResetChanged), string(config.ResetAlways), string(config.ResetSeen)}
	if !reflect.DeepEqual(public, internal) {
		t.Errorf("%v differ from %v", public, internal)
	}
}
