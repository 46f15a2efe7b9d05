package flights

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

const callWander, callBump = "CALL wander()", "CALL bump(?)"

// newWanderer returns a drop-in handle with one connection. On MariaDB, callWander leaves its schema for the other.
func newWanderer(t *testing.T, params ...string) (*scene, *sql.DB) {
	s := newScene(t)
	for _, schema := range s.Schemas {
		s.Exec("CREATE PROCEDURE " + schema + ".bump(i INT) UPDATE t SET v=v+1 WHERE id=i")
	}
	if !s.Server.IsMySQL() {
		s.Exec("CREATE PROCEDURE " + s.Schemas[0] + ".wander() EXECUTE IMMEDIATE 'USE " + s.Schemas[1] + "'")
	}
	db := h.Open(t, "caelus", s.DSN(s.Schemas[0], params...))
	db.SetMaxOpenConns(1)
	return s, db
}

func needWandering(t *testing.T) {
	if dbtest.Shared(t).IsMySQL() {
		t.Skip("only MariaDB's procedures can change the schema")
	}
}

func TestAStatementPreparedInAnotherSchemaDoesNotOutlastItsTransactionOnAParkedLease(t *testing.T) {
	t.Parallel()
	for _, byProcedure := range []bool{false, true} {
		for _, text := range []string{bump, callBump} {
			s, db := newWanderer(t, "pool_strict_sessions=false")
			leave := "USE " + s.Schemas[1]
			if byProcedure && !s.Server.IsMySQL() {
				leave = callWander
			}
			h.Must(db.Exec("SET @parked=1"))(t)

			tx := h.Must(db.Begin())(t)
			h.Must(tx.Exec(leave))(t)
			h.Must(tx.Exec(text, 1))(t)
			h.Check(t, tx.Commit())
			h.Must(db.Exec(text, 2))(t)

			tx = h.Must(db.Begin())(t)
			h.Must(tx.Exec(leave))(t)
			h.Must(h.Must(tx.Prepare(text))(t).Exec(1))(t)
			h.Check(t, tx.Commit())
			h.Must(h.Must(db.Prepare(text))(t).Exec(2))(t)

			s.wantValues(1, 0, 2)
			s.wantValues(2, 2, 0)
		}
	}
}

func TestAStatementPreparedAfterAProceduresUseRunsThereWhateverIsCached(t *testing.T) {
	t.Parallel()
	needWandering(t)
	s, db := newWanderer(t)
	h.Must(h.Must(db.Prepare(bump))(t).Exec(1))(t)
	tx := h.Must(db.Begin())(t)
	h.Must(tx.Exec(callWander))(t)
	stmt := h.Must(tx.Prepare(bump))(t)
	h.Must(stmt.Exec(2))(t)
	h.Must(stmt.Exec(2))(t)
	h.Check(t, tx.Commit())
	h.Must(db.Exec(bump, 1))(t)
	s.wantValues(1, 2, 0)
	s.wantValues(2, 0, 2)
}

func TestAStatementPreparedBeforeAProceduresUseNeverFollowsIt(t *testing.T) {
	t.Parallel()
	needWandering(t)
	for param, refusal := range map[string]error{"pool_statement_cache=auto": nil, "pool_statement_cache=off": caelus.ErrSessionState} {
		s, db := newWanderer(t, param)
		stmt := h.Must(db.Prepare(bump))(t)
		h.Must(stmt.Exec(3))(t)
		tx := h.Must(db.Begin())(t)
		h.Must(tx.Exec(callBump, 3))(t)
		h.Must(tx.Stmt(stmt).Exec(3))(t)
		h.Must(tx.Exec(callWander))(t)
		h.Must(tx.Exec(bump, 1))(t)
		written := 0
		if _, err := tx.Stmt(stmt).Exec(2); !errors.Is(err, refusal) {
			t.Errorf("%s: got %v; want %v", param, err, refusal)
		} else if err == nil {
			written = 1
		}
		h.Check(t, tx.Commit())
		s.wantValues(1, 0, 1)
		s.wantValues(2, written, 0)
		s.wantValues(3, 3, 0)
	}
}

func TestAProceduresUseIsSeenBetweenSchemasThatDifferOnlyInAnAccent(t *testing.T) {
	t.Parallel()
	needWandering(t)
	r := dbtest.New(t, 0)
	r.AddSchema(r.User + "_cafe")
	r.AddSchema(r.User + "_café")
	r.Exec("CREATE PROCEDURE " + r.Schemas[0] + ".wander() EXECUTE IMMEDIATE 'USE " + r.Schemas[1] + "'")
	tx := h.Must(h.Open(t, "caelus", r.DSN(r.Schemas[0], "pool_statement_cache=off")).Begin())(t)
	defer tx.Rollback()
	stmt := h.Must(tx.Prepare(bump))(t)
	h.Must(tx.Exec(callWander))(t)
	h.Must(tx.Exec("DO ?", 1))(t) // which takes its place on the server
	_, err := stmt.Exec(1)
	h.WantError(t, err, caelus.ErrSessionState)
}

func TestACallThatIsPreparedAfterItsOwnUseIsTheNewSchemas(t *testing.T) {
	t.Parallel()
	needWandering(t)
	s, db := newWanderer(t)
	for _, schema := range s.Schemas {
		s.Exec("CREATE PROCEDURE " + schema + ".hop(i INT) BEGIN CALL bump(i); EXECUTE IMMEDIATE 'USE " + s.Schemas[1] + "'; END")
	}
	tx := h.Must(db.Begin())(t)
	h.Must(tx.Exec(callBump, 2))(t)
	for range 2 {
		h.Must(h.Must(tx.Prepare("CALL hop(?)"))(t).Exec(1))(t)
	}
	h.Check(t, tx.Commit())
	s.wantValues(1, 1, 1)
}

func TestAKeptStatementsFunctionReadsTheRowCountOfACall(t *testing.T) {
	t.Parallel()
	s, db := newWanderer(t, "pool_statement_cache=off")
	s.Exec("CREATE FUNCTION " + s.Schemas[0] + ".counted() RETURNS INT NO SQL RETURN ROW_COUNT()")
	var counts [2]int
	for i, db := range []*sql.DB{h.Open(t, "mysql", s.DSN(s.Schemas[0])), db} {
		tx := h.Must(db.Begin())(t)
		stmt := h.Must(tx.Prepare("SELECT counted()+?"))(t)
		h.Must(tx.Exec(callBump, 1))(t)
		h.Check(t, errors.Join(stmt.QueryRow(0).Scan(&counts[i]), tx.Commit()))
	}
	if counts[1] != counts[0] {
		t.Errorf("got %d; the stock driver gives %d", counts[1], counts[0])
	}
}

func TestAStatementPreparedBetweenTwoCallsStaysWhereItWasPrepared(t *testing.T) {
	t.Parallel()
	needWandering(t)
	s, db := newWanderer(t)
	tx := h.Must(db.Begin())(t)
	h.Must(tx.Exec(callBump, 3))(t)
	stmt := h.Must(tx.Prepare(bump))(t)
	h.Must(tx.Exec(callWander))(t)
	h.Must(stmt.Exec(1))(t)
	h.Must(tx.Exec(bump, 2))(t)
	h.Check(t, tx.Commit())
	s.wantValues(1, 1, 0)
	s.wantValues(2, 0, 1)
}
