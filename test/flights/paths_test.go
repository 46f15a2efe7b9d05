package flights

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestBehindAProxyEachCommandIsAwaited(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		s.Relay.Record()
		s.warm()
		tx := h.Must(s.db.BeginTx(s.a, nil))(t)
		h.Must(tx.Exec(bump, 1))(t)
		h.Check(t, tx.Commit())
		began := false
		for _, c := range s.Relay.Commands() {
			if began = began || c.Text == "START TRANSACTION"; c.Behind || c.Guard || c.Code == testdb.ComSetOption {
				t.Errorf("%+v was part of a flight", c)
			}
		}
		if s.wantValues(1, 1, 0); !began {
			t.Error("no START TRANSACTION was sent")
		}
	}, "pool_behind_proxy=true")
}

func TestBehindAProxyFoundRowsSurvivesAWarningInATransaction(t *testing.T) {
	t.Parallel()
	s := newScene(t, "pool_behind_proxy=true", "pool_prepare=client")
	tx := h.Must(s.db.BeginTx(s.a, nil))(t)
	h.Want(s.a, t, tx, "7", "SELECT SQL_CALC_FOUND_ROWS '7 and a warning' + 0 FROM t LIMIT 1")
	h.Want(s.a, t, tx, "100", "SELECT FOUND_ROWS()")
	h.Check(t, tx.Commit())
}

func TestAProxyThatDropsWhatFollowsAUseIsFoundOut(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	r.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if c.Guard && strings.HasPrefix(c.Text, "USE") {
			return testdb.Action{Replace: c.Text + " -- "}
		}
		return testdb.Action{}
	})
	s := sceneOn(t, r, "pool_prepare=client")
	h.Check(t, s.exec(s.a, bump, 1))
	s.wantValues(1, 1, 0)
	s.wantValues(100, 1, 1)
}

// A forgetfulConnector is a wrapper that does not pass on IsValid.
type forgetfulConnector struct{ driver.Connector }

type forgetfulConn struct{ driver.Conn }

func (c forgetfulConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	return forgetfulConn{conn}, err
}

func (c forgetfulConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
}

func TestAWrapperThatHidesIsValidIsLogged(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	db := sql.OpenDB(forgetfulConnector{s.pool.Connector()})
	defer db.Close()
	h.Must(db.ExecContext(s.a, bump, 1))(t)
	dbtest.Eventually(t, "the log names the cause", func() bool { return strings.Contains(s.log.String(), "does not pass on IsValid") })
}
