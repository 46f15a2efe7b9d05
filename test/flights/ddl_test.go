package flights

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// blockDrop has a DROP DATABASE of a schema wait, until the returned function kills it.
func (s *scene) blockDrop(schema int) (end func()) {
	return s.block(schema, "DROP DATABASE "+s.Schemas[schema])
}

// block has DDL wait for a schema's table, and others wait behind it, until the returned function kills it.
func (s *scene) block(schema int, ddl string) (end func()) {
	unlock := s.LockRow(s.Schemas[schema], 50)
	ended := make(chan error, 1)
	go func() {
		_, err := s.Server.Admin.Exec(ddl)
		ended <- err
	}()
	var id int
	dbtest.Eventually(s.t, "the DDL waits", func() bool {
		id = s.Int("SELECT IFNULL(MAX(id), 0) FROM information_schema.processlist WHERE info=? AND state LIKE 'Waiting%'", ddl)
		return id != 0
	})
	return func() {
		s.Exec("KILL QUERY ?", id)
		<-ended
		unlock()
	}
}

func TestATenantDoesNotWaitForTheDropOfTheSchemaThatWasCurrent(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		end := s.blockDrop(1)
		h.Check(t, s.exec(caelus.WithQueryTimeout(s.a, 10*time.Second), bump, 1))
		end()
		h.Check(t, s.exec(s.b, bump, 2))
		s.wantValues(1, 1, 0)
		s.wantValues(2, 0, 1)
	})
}

func TestATimeoutBehindTheDropOfItsOwnSchemaHarmsNeitherTheServerNorTheNextTenant(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		end := s.blockDrop(0)
		h.WantError(t, s.exec(caelus.WithQueryTimeout(s.a, 100*time.Millisecond), bump, 1), context.DeadlineExceeded)
		h.Check(t, s.exec(s.b, bump, 2))
		end()
		s.warm()
		s.wantValues(1, 0, 0)
		s.wantValues(2, 0, 1)
	})
}

func TestAProceduresOwnUseReachesNoLaterBorrower(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		needWandering(t)
		s.Exec("CREATE PROCEDURE " + s.Schemas[0] + ".stray() EXECUTE IMMEDIATE 'USE " + s.Schemas[1] + "'")
		h.Check(t, s.exec(s.a, "CALL stray()"))
		h.Check(t, s.exec(s.a, "UPDATE t SET v=1 WHERE id=1"))
		s.wantValues(1, 1, 0)
	})
}

func TestAStatementFollowsTheUseOfAKeptCall(t *testing.T) {
	t.Parallel()
	needWandering(t)
	s := newScene(t)
	s.Exec("CREATE PROCEDURE " + s.Schemas[0] + ".wander(far INT) IF far THEN EXECUTE IMMEDIATE 'USE " + s.Schemas[1] + "'; END IF")
	h.Check(t, s.db.PingContext(s.a))
	conn := h.Must(s.db.Conn(s.a))(t)
	defer conn.Close()
	wander := h.Must(conn.PrepareContext(s.a, "CALL wander(?)"))(t)
	defer wander.Close()
	for far, schema := range s.Schemas {
		h.Must(wander.ExecContext(s.a, far))(t)
		h.Want(s.a, t, conn, schema, h.ReadWho, 1)
		h.Want(s.a, t, conn, schema, h.ReadWho, 1)
	}
}

func TestACachedStatementFollowsAChangeOfItsColumnsType(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"ALTER": "ALTER TABLE codes MODIFY code VARCHAR(9)",
		"swap":  "CREATE TABLE next (code VARCHAR(9)); RENAME TABLE codes TO old, next TO codes",
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			const insert, remove = "INSERT INTO codes VALUES (?)", "DELETE FROM codes WHERE code=?"
			s.Exec("CREATE TABLE " + s.Schemas[0] + ".codes (code INT)")
			for range 2 {
				h.Check(t, errors.Join(s.exec(s.a, insert, "7"), s.exec(s.a, remove, "7")))
			}
			s.Exec("USE " + s.Schemas[0] + "; " + change)
			h.Check(t, errors.Join(s.exec(s.a, insert, "00420"), s.exec(s.a, insert, "0420"), s.exec(s.a, insert, "420"), s.exec(s.a, remove, "0420")))
			h.Want(s.a, t, s.db, "00420,420", "SELECT GROUP_CONCAT(code ORDER BY code) FROM codes")
		})
	}
}

func TestATenantThatIsDroppedAndRestoredServesAgain(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		name := s.Schemas[1]
		h.Check(t, s.exec(s.b, "DROP DATABASE "+name))
		if err := s.exec(s.b, bump, 1); err == nil {
			t.Error("a write to the dropped tenant succeeded")
		}
		s.Exec("CREATE DATABASE " + name + "; CREATE TABLE " + name + ".t SELECT * FROM " + s.Schemas[0] + ".t")
		h.Want(s.b, t, s.db, name, "SELECT DATABASE() FROM t WHERE id=?", 1)
		h.Check(t, s.exec(s.b, bump, 1))
		s.wantValues(1, 0, 1)
	})
}

type panicking struct{}

func (panicking) Read([]byte) (int, error) { panic("the reader") }

func TestALoadDataThatGoesWrongHarmsNoLaterBorrower(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, dbtest.NewOn(t, dbtest.Start(t, testdb.Options{Flags: []string{"--local-infile=1"}}), 2))
	mysql.RegisterReaderHandler(s.User, func() io.Reader { return panicking{} })
	defer mysql.DeregisterReaderHandler(s.User)
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the panic did not reach the caller")
			}
		}()
		_ = s.exec(s.a, "LOAD DATA LOCAL INFILE 'Reader::"+s.User+"' INTO TABLE t")
	}()
	s.warm()
	if err := s.exec(s.a, "LOAD DATA LOCAL INFILE 'unregistered.csv' INTO TABLE t"); err == nil || !strings.HasPrefix(err.Error(), "local file") {
		t.Errorf("an unregistered file gave %v", err)
	}
	s.warm()
}
