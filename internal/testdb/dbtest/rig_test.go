package dbtest_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

func open(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func errorNumber(err error) uint16 {
	var serverErr *mysql.MySQLError
	if errors.As(err, &serverErr) {
		return serverErr.Number
	}
	return 0
}

func TestEverySchemaHoldsRowsThatNameIt(t *testing.T) {
	r := dbtest.New(t, 2)
	r.AddSchema("o'dd `na/me? é")
	for _, schema := range r.Schemas {
		var n int
		err := open(t, r.DSN(schema)).QueryRow("SELECT COUNT(*) FROM t WHERE who = ? AND v = 0", schema).Scan(&n)
		if err != nil || n != dbtest.Rows {
			t.Errorf("%s has %d rows, %v; want %d", schema, n, err, dbtest.Rows)
		}
	}
	if got := r.Threads(); got != 3 {
		t.Errorf("Threads() = %d, want 3", got)
	}
}

func TestTheUserIsUnprivilegedAndNeedsItsPassword(t *testing.T) {
	r := dbtest.New(t, 0)
	if _, err := open(t, r.DSN("")).Exec("SET GLOBAL max_connections = 10"); errorNumber(err) != 1227 {
		t.Errorf("SET GLOBAL: %v, want 1227", err)
	}
	if err := open(t, r.DSN("missing")).Ping(); errorNumber(err) != 1049 {
		t.Errorf("missing schema: %v, want 1049", err)
	}
	r.Password = "wrong"
	if err := open(t, r.DSN("")).Ping(); errorNumber(err) != 1045 {
		t.Errorf("wrong password: %v, want 1045", err)
	}
}

func TestLockRowBlocksWritersUntilUnlocked(t *testing.T) {
	r := dbtest.New(t, 1)
	db := open(t, r.DSN(r.Schemas[0], "innodb_lock_wait_timeout=1"))
	unlock := r.LockRow(r.Schemas[0], 7)
	if _, err := db.Exec("UPDATE t SET v = 1 WHERE id = 7"); errorNumber(err) != 1205 {
		t.Errorf("while locked: %v, want 1205", err)
	}
	unlock()
	if _, err := db.Exec("UPDATE t SET v = 1 WHERE id = 7"); err != nil {
		t.Error(err)
	}
}

func TestSetGlobalRestoresTheEarlierValue(t *testing.T) {
	admin := dbtest.Shared(t).Admin
	for name, value := range map[string]string{
		"max_connections": "50", "autocommit": "0", "completion_type": "'CHAIN'",
		"init_connect": "'SET @a = 1'", "long_query_time": "0.5", "read_only": "ON",
	} {
		read := func() (s string) {
			if err := admin.QueryRow("SELECT @@global." + name).Scan(&s); err != nil {
				t.Fatal(err)
			}
			return s
		}
		before := read()
		t.Run(name, func(t *testing.T) {
			dbtest.New(t, 0).SetGlobal(name, value)
			if read() == before {
				t.Errorf("still %s", before)
			}
		})
		if after := read(); after != before {
			t.Errorf("%s = %s afterwards, want %s", name, after, before)
		}
	}
}
