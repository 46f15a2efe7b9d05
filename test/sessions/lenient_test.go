package sessions

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const lenient = "pool_strict_sessions=false"

var assignments = []string{"CALL give(@out)", "SELECT id INTO @out FROM t WHERE id=42", "SELECT @out:=42"}

const give = "CREATE PROCEDURE give(OUT n INT) SET n=42"

func TestAVariableThatEndedWithItsCallIsNeverReadAsNull(t *testing.T) {
	t.Parallel()
	for _, assign := range assignments {
		f := open(t, 2)
		f.define(0, give)
		db := f.dbs[0]
		f.run(db, assign)
		f.run(db, assign)
		for _, read := range []string{"SELECT @out", "SELECT @OUT", "UPDATE t SET v=@out WHERE id=1", "SELECT @out:=@out+1", "DO @out:=1+@out"} {
			f.wantAdvice(f.try(db, read), assign)
		}
		f.wantAdvice(f.shard(0).QueryRow(t.Context(), "SELECT @out").Scan(new(int)), assign)

		// Whoever has a value of their own, or is in another schema, is not concerned.
		f.want(f.dbs[1], "", "SELECT @out")
		f.want(db, "", "SELECT @other")
		harness.Want(f.with("@out", 7), t, db, "7", "SELECT @out")
		conn := f.conn(0)
		f.run(conn, assign)
		f.want(conn, "42", "SELECT @out")
		harness.Check(t, conn.Close())
		f.want(db, "1", "SELECT @out:=@out+1 FROM (SELECT @out:=0) AS start")
	}
}

func TestAVariableIsNotReadAsNullWhateverElseItsTextDid(t *testing.T) {
	t.Parallel()
	f := open(t, 1, "multiStatements=true")
	f.define(0, give)
	for name, assign := range map[string]string{
		"@a":       "START TRANSACTION; CALL give(@a); COMMIT",
		"@b":       "SET time_zone='+00:00'; CALL give(@b)",
		"@`c-out`": "CALL give(@`c-out`)",
	} {
		f.run(f.dbs[0], assign)
		f.wantAdvice(f.try(f.dbs[0], "SELECT "+name), assign)
	}
	for _, whole := range []string{"DO 0; SET @id=1; UPDATE t SET v=v+1 WHERE id=@id", "DO 1; SET @id=1; UPDATE t SET v=v+1 WHERE id=@id"} {
		f.run(f.dbs[0], whole)
		f.run(f.dbs[0], whole)
	}
	f.wantCommitted(0, 1, 4)
}

func TestTextsThatOnlyShareAVariablesNameAreNotRefused(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	f.define(0, give+"; CREATE PROCEDURE give_too(OUT n INT) SET n=7")
	f.run(f.dbs[0], "CALL give(@status)")
	f.run(f.dbs[0], "CALL give_too(@status)")
	f.want(f.dbs[0], "1", "SELECT @rank:=IFNULL(@rank, 0)+1")
	f.want(f.dbs[0], "2", "SELECT @rank:=IFNULL(@rank, 0)+2")
}

func TestASetUpIsNotTakenForThatOfANamesakeOnAnotherHost(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 2)
	name, cfg := r.Schemas[0], harness.Config(r, 1, lenient)
	cfg.Hosts = append(cfg.Hosts, caelus.Host{Name: "db2", Addr: r.Server.Addr, Schemas: []string{name}})
	cfg.Shards = []string{"db1/" + name, "db2/" + name, r.Schemas[1]}
	pool, db := harness.Pool(t, cfg)
	in := func(shard int) context.Context { return caelus.WithShard(t.Context(), shard) }
	harness.Must(db.ExecContext(in(0), "SET @secret=1"))(t)
	harness.Must(harness.Must(pool.Shard(2))(t).Exec(t.Context(), "DO 1"))(t) // which takes the connection back
	harness.Must(db.ExecContext(in(1), "DO 1"))(t)
	_, err := db.ExecContext(in(0), "DO 1")
	harness.WantError(t, err, caelus.ErrSessionState)
}

func TestALenientHandleKeepsASetUpThatSharesItsText(t *testing.T) {
	t.Parallel()
	f := open(t, 1, lenient, "multiStatements=true")
	for _, setUp := range []string{"SET foreign_key_checks=0, autocommit=1", "SET foreign_key_checks=0; DELETE FROM t WHERE id=0"} {
		db := f.shard(0).OpenDB()
		f.run(db, setUp)
		f.want(db, "0", "SELECT @@foreign_key_checks+0")
		harness.Check(t, db.Close())
	}
}

func TestALenientHandleIsRefusedALastValueThatASwitchHasWiped(t *testing.T) {
	t.Parallel()
	f := open(t, 2, lenient)
	f.run(f.dbs[0], "DO LAST_INSERT_ID(7)")
	f.want(f.dbs[0], "7", "SELECT LAST_INSERT_ID()")
	f.run(f.dbs[1], bump, 1)
	harness.WantError(t, f.try(f.dbs[0], "SELECT LAST_INSERT_ID()"), caelus.ErrSessionState)
}

func TestALenientHandleKeepsWhatALoneCallSetsUp(t *testing.T) {
	t.Parallel()
	f := openOn(t, dbtest.New(t, 2), 3, lenient)
	f.define(0, give)
	for _, assign := range assignments {
		db := f.shard(0).OpenDB()
		f.run(db, assign)
		f.want(db, "42", "SELECT @out")
		harness.Check(t, db.Close())
	}

	in := func(shard int) context.Context { return caelus.WithShard(t.Context(), shard) }
	harness.Must(f.routed.ExecContext(in(0), "SET foreign_key_checks=0"))(t)
	harness.Must(f.routed.ExecContext(in(1), "SET @mine=1"))(t)
	for _, passing := range []string{"DO 0", "BEGIN", "USE information_schema", "SET autocommit=0"} {
		harness.Must(f.routed.ExecContext(in(0), passing))(t)
		harness.Must(f.routed.ExecContext(in(0), bump, 1))(t)
		const state = "SELECT CONCAT_WS(' ', @@foreign_key_checks+0, @mine)"
		harness.Want(in(0), t, f.routed, "0", state)
		harness.Want(in(1), t, f.routed, "1 1", state)
		f.want(f.dbs[0], "1", state)
	}
	f.wantCommitted(0, 1, 4)
}

func TestTheNextCallHearsThatThePoolHasTakenASetUpBack(t *testing.T) {
	t.Parallel()
	for name, need := range map[string]func(*fleet){
		"for another tenant": func(f *fleet) { f.want(f.dbs[1], "1", "SELECT @@foreign_key_checks+0") },
		"for a pause":        func(f *fleet) { harness.Must(f.shard(0).Pause(f.t.Context()))(f.t)() },
		"from a cut link": func(f *fleet) {
			f.Relay.CutAll()
			dbtest.Eventually(f.t, "the server has noticed", func() bool { return f.Threads() == 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, 2, lenient)
			f.run(f.dbs[0], "SET foreign_key_checks=0")
			need(f)
			err := f.try(f.dbs[0], bump, 1)
			if f.wantAdvice(err, name); err != nil && !strings.Contains(err.Error(), "foreign_key_checks") {
				t.Errorf("%v does not name the set-up", err)
			}
			f.run(f.dbs[0], bump, 1)
			f.wantCommitted(0, 1, 1)
		})
	}
}

func TestAnAssignmentThatWasTakenBackFailsOnlyItsReader(t *testing.T) {
	t.Parallel()
	f := open(t, 2, lenient)
	f.run(f.dbs[0], assignments[1])
	f.run(f.dbs[1], bump, 1)
	f.run(f.dbs[0], bump, 1)
	f.wantAdvice(f.try(f.dbs[0], "SELECT @out"), "taking it back")
}

func TestAConnThatWaitedHasItsVariablesOrFails(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	db := f.dbs[0]
	db.SetMaxOpenConns(1)
	db.SetConnMaxLifetime(time.Millisecond)
	// afterWait has database/sql open the caller's connection on its own goroutine.
	afterWait := func(call func()) {
		first, waits := f.conn(0), db.Stats().WaitCount
		done := make(chan struct{})
		go func() { defer close(done); call() }()
		dbtest.Eventually(t, "the call waits", func() bool { return db.Stats().WaitCount > waits })
		time.Sleep(2 * time.Millisecond)
		harness.Check(t, first.Close())
		<-done
	}
	ctx := f.with("@u", 1)
	afterWait(func() {
		conn, err := db.Conn(ctx)
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		var got sql.NullInt64
		if err := conn.QueryRowContext(t.Context(), "SELECT @u").Scan(&got); got.Int64 != 1 && !errors.Is(err, caelus.ErrSessionState) {
			t.Errorf("@u is %v, with error %v", got, err)
		}
		harness.Want(ctx, t, conn, "1", "SELECT @u")
	})
	afterWait(func() { harness.Want(ctx, t, db, "1", "SELECT @u") })
	afterWait(func() { f.want(db, "", "SELECT @u") })
}

func TestAConnThatAnotherWaiterGaveUpHasItsVariablesOrFails(t *testing.T) {
	t.Parallel()
	f := open(t, 1)
	db := f.dbs[0]
	db.SetMaxOpenConns(1)
	for round := range 1000 {
		db.SetConnMaxLifetime(time.Nanosecond)
		first, waits := harness.Must(db.Conn(t.Context()))(t), db.Stats().WaitCount
		ctx, cancel := context.WithCancel(t.Context())
		var waiter sync.WaitGroup
		waiter.Go(func() {
			if conn, err := db.Conn(ctx); err == nil {
				_ = conn.Close()
			}
		})
		for db.Stats().WaitCount == waits {
			runtime.Gosched()
		}
		harness.Check(t, first.Close())
		db.SetConnMaxLifetime(0)
		for began := time.Now(); time.Since(began) < time.Duration(round%100)*time.Microsecond/4; { //nolint:revive // a sleep is too coarse
		}
		cancel() // about when its new connection arrives
		waiter.Wait()

		conn := harness.Must(db.Conn(f.with("@who", 7)))(t)
		var who sql.NullInt64
		if err := conn.QueryRowContext(t.Context(), "SELECT @who").Scan(&who); !errors.Is(err, caelus.ErrSessionState) && who.Int64 != 7 {
			t.Fatalf("in round %d it read %v, with error %v", round, who, err)
		}
		harness.Check(t, conn.Close())
	}
}
