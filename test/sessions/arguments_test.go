package sessions

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestArgumentsAreNeverConvertedToAnEarlierRunsTypes(t *testing.T) {
	t.Parallel()
	const store, match = "UPDATE t SET who=? WHERE id=?", "SELECT COUNT(*) FROM t WHERE id=1 AND who=?"
	for _, earlier := range []any{7, uint64(7), 7.5, true, time.Now(), []byte("7"), nil} {
		t.Run(fmt.Sprintf("%T", earlier), func(t *testing.T) {
			f := open(t, 1, cacheAll)
			db := f.dbs[0]
			f.run(db, store, earlier, 1)
			f.run(db, match, earlier)
			f.run(db, store, "007", 1)
			f.want(db, "007", readWho, 1)
			f.want(db, "0", match, "7")

			stmt := harness.Must(db.Prepare("UPDATE t SET who=? WHERE id=2"))(t)
			for _, value := range []any{nil, earlier, nil, "007"} {
				harness.Must(stmt.Exec(value))(t)
			}
			f.want(db, "007", readWho, 2)
		})
	}
}

func TestNullMatchesTextAndTheFirstOtherValueFixesTheType(t *testing.T) {
	t.Parallel()
	f := open(t, 1, cacheAll)
	text, bytes := "x", []byte("x")
	for _, c := range []struct {
		a, b     any
		prepares int
	}{
		{nil, nil, 1}, {bytes, nil, 0}, {nil, text, 0}, {bytes, sql.NullString{String: "y", Valid: true}, 0},
		{[]byte(nil), (*int)(nil), 0}, {text, text, 1}, {bytes, bytes, 1}, {bytes, text, 0}, {text, nil, 0}, {nil, bytes, 0},
	} {
		f.wantPrepares(c.prepares, func() { f.run(f.dbs[0], "DO ?, ?", c.a, c.b) })
	}
}

func TestNullMatchesANumberOnlyOnMariaDB(t *testing.T) {
	t.Parallel()
	f := open(t, 1, cacheAll)
	f.wantPrepares(map[bool]int{true: 2, false: 1}[f.Server.IsMySQL()], func() {
		for _, value := range []any{1, nil, int8(2), nil} {
			f.run(f.dbs[0], readV, value)
		}
	})
}

func TestWrongNumberOfArgumentsSendsNothingAndFixesNoType(t *testing.T) {
	t.Parallel()
	f := open(t, 1, cacheAll)
	f.run(f.dbs[0], "DO ?, ?", nil, nil)
	f.wantTrips(func() {
		if err := f.try(f.dbs[0], "DO ?, ?", 1); err == nil || err.Error() != "sql: expected 2 arguments, got 1" {
			t.Errorf("got error %v", err)
		}
	})
	f.wantPrepares(0, func() { f.run(f.dbs[0], "DO ?, ?", "x", "x") })
}

// MySQL reads a NULL as the earlier run's type, and converts the other operand to suit it.
func TestNullAfterAnyValueConvertsNothingElse(t *testing.T) {
	t.Parallel()
	const keep, remove = "UPDATE big SET n=COALESCE(?, n) WHERE id=?", "DELETE FROM t WHERE who=?"
	r := dbtest.New(t, 1)
	r.Exec("CREATE TABLE " + r.Schemas[0] + ".big (id INT PRIMARY KEY, n BIGINT)")
	for _, earlier := range []any{7, 7.0, true, "7.5", "1e1", "1e300", "seven", []byte("7.5"), time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC)} {
		t.Run(fmt.Sprintf("%T %[1]v", earlier), func(t *testing.T) {
			f := openOn(t, r, 1, cacheAll)
			db := f.dbs[0]
			f.define(0, "REPLACE INTO big VALUES (1, 0), (2, 9007199254740993)")
			_ = f.try(db, keep, earlier, 1) // a run that the server refuses sets the types too
			f.run(db, keep, nil, 2)
			f.want(db, "9007199254740993", "SELECT n FROM big WHERE id=2")
			_ = f.try(db, remove, earlier)
			f.run(db, remove, nil)
		})
	}
}

// On MySQL, a string too large for a DECIMAL turns its parameter into a DOUBLE for good.
func TestHugeNumberInAStringRoundsNoLaterValue(t *testing.T) {
	t.Parallel()
	const exact = "9007199254740993"
	f := open(t, 1, cacheAll)
	f.define(0, "CREATE TABLE big (n BIGINT); INSERT INTO big VALUES (0)")
	for _, c := range []struct {
		query string
		later any
	}{{"UPDATE big SET n=?", exact}, {"UPDATE big SET n=COALESCE(?, n)", nil}} {
		f.define(0, "UPDATE big SET n="+exact)
		f.wantNumber(f.try(f.dbs[0], c.query, "1e300"), 1264)
		f.run(f.dbs[0], c.query, c.later)
		f.want(f.dbs[0], exact, "SELECT n FROM big")
	}
	for _, other := range []string{"1e300", "9007199254740992"} {
		f.want(f.dbs[0], "0", "SELECT COUNT(*) FROM big WHERE n=?", other)
	}
}

func TestClientSidePreparingSendsText(t *testing.T) {
	t.Parallel()
	for _, param := range []string{"pool_prepare=client", "interpolateParams=true"} {
		f := open(t, 2, param)
		harness.Check(t, f.dbs[0].Ping())
		f.wantTrips(func() { f.want(f.dbs[0], f.Schemas[0], readWho, 1) }, readWhoAsText)
		f.wantTrips(func() { f.want(f.dbs[1], f.Schemas[1], readWho, 1) }, together(reset, f.use(1), readWhoAsText))
		f.wantTrips(func() { f.transact(f.dbs[1], readWho, 1) }, together(begin, readWhoAsText), commit)
	}
}

func TestClientSidePreparingKeepsArgumentsAsText(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"", "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES"} {
		f := open(t, 1, "pool_prepare=client", "multiStatements=true", "sql_mode=%27"+mode+"%27")
		for _, text := range []string{`'; SET @a=1; -- `, `\'; USE other; -- `, `\`, `"?"`, "a\x00b", "süß 🙂"} {
			f.want(f.dbs[0], text, "SELECT ?", text)
		}
		f.want(f.dbs[0], "", "SELECT @a")
		if got := f.Relay.Dials(); got != 1 {
			t.Errorf("dialled %d times", got)
		}
	}
}

func TestServerStillPreparesKeptStatementsAndWhatTheDriverCannotEscape(t *testing.T) {
	t.Parallel()
	const length = "SELECT LENGTH(?)"
	f := open(t, 1, "pool_prepare=client", "maxAllowedPacket=4096")
	harness.Check(t, f.dbs[0].Ping())
	f.wantTrips(func() {
		stmt := harness.Must(f.dbs[0].Prepare(bump))(t)
		harness.Must(stmt.Exec(1))(t)
		harness.Must(stmt.Exec(1))(t)
	}, prepare(bump), execute(bump), execute(bump))
	f.wantTrips(func() { f.want(f.dbs[0], "5000", length, strings.Repeat("x", 5000)) }, fresh(length))
}
