package moves

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

var steps = []string{"fencing", "copying", "comparing", "opening"}

var change = regexp.MustCompile(`^(CREATE|ALTER|DROP|RENAME|INSERT) `)

func TestAForgottenProcessGetsErrorsAndLosesNothing(t *testing.T) {
	s := newScene(t)
	mover, forgotten := s.process(), s.process()
	var next, acknowledged, refused atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	for _, process := range []*caelus.Shard{mover, mover, forgotten, forgotten} {
		load.Go(func() {
			for ; !stop.Load(); time.Sleep(time.Millisecond) {
				_, err := process.Exec(t.Context(), "INSERT INTO log VALUES (?)", next.Add(1))
				if err == nil {
					acknowledged.Add(1)
					continue
				}
				refused.Add(1)
				if process == mover {
					t.Error(err)
				}
			}
		})
	}
	dbtest.Eventually(t, "some writes", func() bool { return acknowledged.Load() > 50 })
	err := mover.Move(t.Context(), "db2", nil)
	stop.Store(true)
	load.Wait()
	h.Check(t, err)
	h.Want(t.Context(), t, s.db2.Admin, "1", "SELECT COUNT(*) = ? FROM "+s.schema+".log WHERE id > 0", acknowledged.Load())
	if refused.Load() == 0 {
		t.Error("the forgotten process never met the fence")
	}
}

func TestMigrationsCannotReviveTheOldCopy(t *testing.T) {
	s := newScene(t)
	s.createEverything()
	mover, stale := s.process(), s.process()
	migrate := func() {
		for _, migration := range []string{
			"CREATE DATABASE IF NOT EXISTS " + s.schema, "CREATE TABLE IF NOT EXISTS log (id INT)", "DROP TABLE IF EXISTS log", "CREATE TABLE log (id INT)",
			"CREATE OR REPLACE TABLE log (id INT)", "ALTER TABLE log ADD n INT", "TRUNCATE log", "CREATE SEQUENCE IF NOT EXISTS numbers",
			"DROP VIEW log", "CREATE TABLE log (id INT)", "/* 0042 */ create table added (id INT)", "ALTER SEQUENCE numbers RESTART",
		} {
			_, _ = stale.Exec(t.Context(), migration) // some find nothing to do
		}
		_ = stale.Create(t.Context())
		for _, call := range []string{"INSERT INTO log VALUES (1)", "INSERT INTO added VALUES (1)", "SELECT * FROM log", "SELECT * FROM a_outer", "CALL add_one()", "SELECT NEXTVAL(numbers)"} {
			if _, err := stale.Exec(t.Context(), call); err == nil {
				t.Errorf("the old copy took %s", call)
			}
		}
	}
	h.Check(t, mover.Move(t.Context(), "db2", at("copying", migrate)))
	migrate()
	h.Check(t, mover.DropOldCopy(t.Context(), "db1"))
	migrate()
	s.want(s.db1, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'", "_caelus_move")
}

func TestAStaleDropInCannotAddATable(t *testing.T) {
	s := newScene(t)
	db := h.Open(t, "caelus", s.user+":"+password+"@tcp("+s.db1.Addr+")/"+s.schema+"?multiStatements=true")
	h.Must(db.Exec("DO 1; CREATE TABLE early (id INT)"))(t)
	h.Check(t, s.process().Move(t.Context(), "db2", nil))
	_, several := db.Exec("DO 1; CREATE TABLE added (id INT)")
	_, prepared := db.Exec("CREATE TABLE added SELECT ? AS id", 1)
	for _, err := range []error{several, prepared} {
		if h.Number(err) != 1356 {
			t.Errorf("a new table gave %v", err)
		}
	}
}

func TestATableMadeBehindTheFenceIsNeverDropped(t *testing.T) {
	s := newScene(t)
	mover := s.process()
	create := func() error {
		_, err := s.db1.Admin.Exec("CREATE TABLE " + s.schema + ".late (id INT)")
		return err
	}
	var createErr error
	err := mover.Move(t.Context(), "db2", at("comparing", func() { createErr = create() }))
	if s.db1.IsMySQL() && !s.db1.IsMySQL57() {
		if err != nil || h.Number(createErr) != 3989 || h.Number(create()) != 3989 {
			t.Errorf("the move gave %v, and the table %v", err, createErr)
		}
		return
	}
	wantErrorWith(t, err, "`late`")
	s.wantUntouched()
	s.exec(s.db1, "DROP TABLE late")
	h.Check(t, mover.Move(t.Context(), "db2", nil))
	h.Check(t, create())
	wantErrorWith(t, mover.DropOldCopy(t.Context(), "db1"), "`late`")
}

func TestTheFenceWaitsForAnOpenTransaction(t *testing.T) {
	s := newScene(t)
	tx := h.Must(s.process().Begin(t.Context()))(t)
	h.Must(tx.Exec(t.Context(), "INSERT INTO log VALUES (1)"))(t)
	moved, mover := make(chan error, 1), s.process()
	go func() { moved <- mover.Move(t.Context(), "db2", nil) }()
	dbtest.Eventually(t, "the fence to wait", func() bool {
		return s.text(s.db1, "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'RENAME%'") == "1"
	})
	h.Check(t, tx.Commit(t.Context()))
	h.Check(t, <-moved)
	s.want(s.db2, "SELECT MAX(id) FROM log", "1")
}

func TestTheTargetAnswersNothingUntilItOpens(t *testing.T) {
	s := newScene(t)
	mover := s.process()
	s.cfg.Hosts[1].Schemas = []string{s.schema}
	early := s.process()
	h.Check(t, mover.Move(t.Context(), "db2", at("opening", func() {
		if _, err := early.Exec(t.Context(), "CREATE TABLE added (id INT)"); h.Number(err) != 1356 {
			t.Errorf("a new table gave %v", err)
		}
		for _, call := range []string{"INSERT INTO " + s.schema + ".log VALUES (1)", "SELECT * FROM " + s.schema + ".log"} {
			if _, err := s.db2.Admin.Exec(call); h.Number(err) != 1356 {
				t.Errorf("%s gave %v", call, err)
			}
		}
	})))
}

func TestACancelledMoveIsUndone(t *testing.T) {
	for _, step := range steps {
		s := newScene(t)
		ctx, cancel := context.WithCancel(t.Context())
		h.WantError(t, s.process().Move(ctx, "db2", at(step, cancel)), context.Canceled)
		s.wantUntouched()
	}
}

// freeze starts a move that stops as a step begins, with its sessions open.
func (s *scene) freeze(step string) (wake func() error) {
	frozen, woken, ended, mover := make(chan struct{}), make(chan struct{}), make(chan error, 1), s.process()
	go func() { ended <- mover.Move(s.Context(), "db2", at(step, func() { close(frozen); <-woken })) }()
	select {
	case <-frozen:
	case err := <-ended:
		s.Fatal(err)
	}
	return func() error { close(woken); return <-ended }
}

func TestAFrozenMoverCannotWakeAndDoHarm(t *testing.T) {
	for _, step := range steps {
		t.Run("finished after "+step, func(t *testing.T) {
			s := newScene(t)
			wake, successor := s.freeze(step), s.process()
			h.Check(t, successor.Move(t.Context(), "db2", nil))
			h.Must(successor.Exec(t.Context(), "INSERT INTO log VALUES (1)"))(t)
			h.Check(t, wake()) // it finds the move finished
			s.want(s.db2, "SELECT COUNT(*) FROM log", "3")
			if _, err := s.process().Exec(t.Context(), "DELETE FROM log"); err == nil {
				t.Error("the old copy is live")
			}
			h.WantError(t, s.process().UndoMove(t.Context()), caelus.ErrMovePastUndo)
		})
	}
	for _, step := range steps[1:] {
		t.Run("undone after "+step, func(t *testing.T) {
			s := newScene(t)
			wake := s.freeze(step)
			h.Check(t, s.process().UndoMove(t.Context()))
			s.wantUntouched()
			wantErrorWith(t, wake(), "undone")
			s.wantUntouched()
		})
	}
}

func TestAFrozenCopyFunctionCannotChangeWhatWasCompared(t *testing.T) {
	s := newScene(t)
	var name string
	options := at("opening", func() {
		if _, err := s.db2.Admin.Exec("DELETE FROM " + s.schema + "." + name); err == nil {
			t.Error("the copy could still be changed")
		}
	})
	options.Copy = func(ctx context.Context, tables caelus.MoveTables) error {
		name = tables.Names[0]
		return copyLog(ctx, tables)
	}
	h.Check(t, s.process().Move(t.Context(), "db2", options))
	s.want(s.db2, "SELECT COUNT(*) FROM log", "2")
}

// The connection is cut at each of a move's statements in turn, and the mover gets no other.
func TestAMoveCutShortAtAnyStatementCanBeFinishedOrUndone(t *testing.T) {
	h.Slow(t)
	t.Run("finished", func(t *testing.T) { cutEverywhere(t, false) })
	t.Run("undone", func(t *testing.T) { cutEverywhere(t, true) })
}

func cutEverywhere(t *testing.T, undo bool) {
	for cutAt := int64(1); ; cutAt++ {
		s := newScene(t)
		s.withOwnDialer()
		s.exec(s.db1, "CREATE VIEW v AS SELECT id FROM log; CREATE EVENT e ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1")
		successor := s.process()
		if !s.moveUntilCut(cutAt) {
			if cutAt < 20 {
				t.Errorf("a move made only %d changes", cutAt)
			}
			return
		}
		home := s.db2
		err := caelus.ErrMovePastUndo
		if undo {
			err = successor.UndoMove(t.Context())
		}
		if errors.Is(err, caelus.ErrMovePastUndo) {
			h.Check(t, successor.Move(t.Context(), "db2", nil))
		} else {
			h.Check(t, err)
			s.wantUntouched()
			home = s.db1
		}
		s.want(home, "SHOW TABLES", "log\nv")
		s.want(home, "SELECT COUNT(*), (SELECT status FROM information_schema.events WHERE event_schema = DATABASE()) FROM v", "2 ENABLED")
	}
}

func (s *scene) moveUntilCut(cutAt int64) (wasCut bool) {
	var changes atomic.Int64
	cfg := s.cfg
	cfg.Hosts = slices.Clone(cfg.Hosts)
	for i := range cfg.Hosts {
		relay := h.Must(testdb.NewRelay(cfg.Hosts[i].Addr))(s)
		defer relay.Close()
		cfg.Hosts[i].Addr = relay.Addr
		relay.Intercept(func(c testdb.Command) testdb.Action {
			if changes.Load() >= cutAt || change.MatchString(c.Text) && changes.Add(1) >= cutAt {
				return testdb.Action{Fault: testdb.DropCommand}
			}
			return testdb.Action{}
		})
	}
	pool := h.Must(caelus.Open(s.Context(), cfg))(s)
	defer pool.Close()
	return h.Must(pool.Schema(s.schema))(s).Move(s.Context(), "db2", nil) != nil
}

func TestTheFenceOutlastsARestart(t *testing.T) {
	h.Slow(t)
	s := newSceneOn(t, dbtest.Start(t, testdb.Options{}), h.Must(secondServer())(t))
	mover := s.process()
	h.WantError(t, mover.Move(t.Context(), "db2", at("copying", s.db1.Crash)), caelus.ErrMoveUnfinished)
	h.Check(t, s.db1.Restart(t.Context()))
	if _, err := s.process().Exec(t.Context(), "INSERT INTO log VALUES (1)"); h.Number(err) != 1356 {
		t.Errorf("a write gave %v", err)
	}
	h.Check(t, mover.Move(t.Context(), "db2", nil))
	s.want(s.db2, "SELECT COUNT(*) FROM log", "2")
}

func TestOnlyAnOldCopyCanBeDropped(t *testing.T) {
	s := newScene(t)
	wantErrorWith(t, s.process().DropOldCopy(t.Context(), "db1"), "lives on host db1")
	wake := s.freeze("comparing")
	s.cfg.Hosts[1].Schemas = []string{s.schema}
	early := s.process()
	wantErrorWith(t, early.DropOldCopy(t.Context(), "db1"), "a mover is at work")
	h.Check(t, wake())
	h.Must(s.db2.Admin.Exec("DROP DATABASE " + s.schema))(t)
	wantErrorWith(t, early.DropOldCopy(t.Context(), "db1"), "missing or fenced")
}

func TestAMoveOutlastsUpdatesThatHaveNotHeardOfIt(t *testing.T) {
	s := newScene(t)
	s.cfg.Shards = []string{s.schema}
	pool, db := h.Pool(t, s.cfg)
	h.Check(t, h.Must(pool.Shard(0))(t).Move(t.Context(), "db2", nil))
	read := func() error {
		return db.QueryRowContext(caelus.WithShard(t.Context(), 0), "SELECT COUNT(*) FROM log").Scan(new(int))
	}
	h.Check(t, pool.Update(s.cfg))
	h.Check(t, read())
	s.cfg.Hosts[1].Schemas = []string{s.schema}
	h.Check(t, pool.Update(s.cfg))
	h.Check(t, read())
	s.cfg.Hosts[1].Schemas = []string{"other_*"}
	h.Check(t, pool.Update(s.cfg))
	if err := read(); h.Number(err) != 1356 {
		t.Errorf("once the configuration had taken the schema back, a read gave %v", err)
	}
}

// newSceneWithReplica gives db2 a replica that has stopped applying its changes.
func newSceneWithReplica(t *testing.T) (*scene, *testdb.Server) {
	h.Slow(t)
	db2, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{Binlog: true})
	h.Check(t, replica.ReplicateFrom(t.Context(), db2))
	s := newSceneOn(t, dbtest.Shared(t), db2)
	h.Check(t, replica.CatchUp(t.Context(), db2))
	h.Check(t, replica.StopReplication(t.Context()))
	s.cfg.Hosts[1].Replicas = []string{replica.Addr}
	return s, replica
}

func TestReplicaReadsAvoidAReplicaThatLacksTheTenant(t *testing.T) {
	s, _ := newSceneWithReplica(t)
	tenant := s.process()
	h.Check(t, tenant.Move(t.Context(), "db2", nil))
	// For the first five seconds the pool does not even try the replica.
	for began := time.Now(); time.Since(began) < 6*time.Second; time.Sleep(50 * time.Millisecond) {
		h.Check(t, tenant.QueryRow(caelus.WithReplica(t.Context()), "SELECT id FROM log").Scan(new(int)))
	}
}

func TestWithWritesFollowsTheTenant(t *testing.T) {
	s, replica := newSceneWithReplica(t)
	s.cfg.ReplicaFallback = caelus.Off
	pool, db := h.Pool(t, s.cfg)
	ctx := caelus.WithWrites(caelus.WithSchema(t.Context(), s.schema), new(caelus.Writes))
	h.Must(db.ExecContext(ctx, "INSERT INTO log VALUES (1)"))(t)
	h.Check(t, h.Must(pool.Schema(s.schema))(t).Move(t.Context(), "db2", nil))
	for range 3 {
		h.Want(caelus.WithReplica(ctx), t, db, "1", "SELECT MAX(id) FROM log")
	}

	h.Check(t, replica.StartReplication(t.Context()))
	dbtest.Eventually(t, "a read on the replica", func() bool {
		var readOnly bool
		h.Check(t, db.QueryRowContext(caelus.WithReplica(ctx), "SELECT @@read_only FROM log WHERE id = 1").Scan(&readOnly))
		return readOnly
	})
}
