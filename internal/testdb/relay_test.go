package testdb_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func connect(t *testing.T, r *dbtest.Rig, params ...string) *sql.Conn {
	t.Helper()
	conn, err := open(t, r.DSN(r.Schemas[0], params...)).Conn(t.Context())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestTheRelayRecordsCommandsAndCountsThoseWithAReply(t *testing.T) {
	r := dbtest.New(t, 1)
	conn := connect(t, r)
	r.Relay.ResetCounts()
	r.Relay.Record()
	var want []testdb.Command
	for _, query := range []string{"DO ? + 100", "DO ?"} {
		_, err := conn.ExecContext(t.Context(), query, 1)
		must(t, err)
		for _, code := range []byte{testdb.ComStmtPrepare, testdb.ComStmtExecute, testdb.ComStmtClose} {
			want = append(want, testdb.Command{Conn: 1, Code: code, Text: query})
		}
	}
	_, err := conn.ExecContext(t.Context(), "DO 1")
	must(t, err)
	want = append(want, testdb.Command{Conn: 1, Code: testdb.ComQuery, Text: "DO 1"})
	if got := r.Relay.Commands(); !slices.Equal(got, want) {
		t.Errorf("recorded %v, want %v", got, want)
	}
	if got := r.Relay.Trips(); got != 5 {
		t.Errorf("Trips() = %d, want 5", got)
	}
}

func TestTheRelayCountsConnections(t *testing.T) {
	r := dbtest.New(t, 1)
	expect := func(want string) {
		t.Helper()
		if got := fmt.Sprint(r.Relay.Dials(), r.Relay.Live(), r.Relay.Peak()); got != want {
			t.Errorf("dials, live, peak = %s, want %s", got, want)
		}
	}
	for range 3 {
		connect(t, r)
	}
	expect("3 3 3")
	r.Relay.CutAll()
	dbtest.Eventually(t, "the server sees the cut", func() bool { return r.Threads() == 0 })
	connect(t, r)
	expect("4 1 3")
	r.Relay.ResetCounts()
	expect("0 1 1")
}

func TestLargeAndCompressedTrafficPassesUnchanged(t *testing.T) {
	r := dbtest.New(t, 1)
	big := strings.Repeat("0123456789", 300_000)
	for _, param := range []string{"interpolateParams=true", "interpolateParams=false", "compress=true"} {
		if got := text(t, open(t, r.DSN("", param)), "SELECT ?", big); got != big {
			t.Errorf("%s: %d bytes came back changed", param, len(got))
		}
	}
}

func TestAFileOfManyPacketsIsOneTrip(t *testing.T) {
	r := dbtest.New(t, 1)
	r.SetGlobal("local_infile", "ON")
	r.Exec("CREATE TABLE " + r.Schemas[0] + ".lines_in (s TEXT)")
	mysql.RegisterReaderHandler(r.User, func() io.Reader {
		return strings.NewReader(strings.Repeat(strings.Repeat("x", 999)+"\n", 1000))
	})
	conn := connect(t, r, "maxAllowedPacket=1024")
	r.Relay.ResetCounts()
	_, err := conn.ExecContext(t.Context(), "LOAD DATA LOCAL INFILE 'Reader::"+r.User+"' INTO TABLE lines_in")
	must(t, err)
	if got := r.Relay.Trips(); got != 1 {
		t.Errorf("Trips() = %d, want 1", got)
	}
}

func TestEachActionDecidesWhatTheServerRunsAndTheClientHears(t *testing.T) {
	const short, long = 300 * time.Millisecond, time.Minute
	for name, tc := range map[string]struct {
		action   testdb.Action
		patience time.Duration
		err      error
		applied  int
	}{
		"pass":          {testdb.Action{}, long, nil, 1},
		"drop command":  {testdb.Action{Fault: testdb.DropCommand}, long, mysql.ErrInvalidConn, 0},
		"lose reply":    {testdb.Action{Fault: testdb.LoseReply}, long, mysql.ErrInvalidConn, 1},
		"hold reply":    {testdb.Action{Fault: testdb.HoldReply}, short, context.DeadlineExceeded, 1},
		"delay reply":   {testdb.Action{DelayReply: time.Hour}, short, context.DeadlineExceeded, 1},
		"delay command": {testdb.Action{Delay: time.Hour}, short, context.DeadlineExceeded, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := dbtest.New(t, 1)
			stmt, err := connect(t, r).PrepareContext(t.Context(), "UPDATE t SET v = v + 1 WHERE id = ?")
			must(t, err)
			defer stmt.Close()
			r.Relay.Intercept(func(c testdb.Command) testdb.Action {
				if c.Runs() && strings.HasPrefix(c.Text, "UPDATE") {
					return tc.action
				}
				return testdb.Action{}
			})
			if _, err := stmt.ExecContext(within(t, tc.patience), 1); !errors.Is(err, tc.err) {
				t.Errorf("got %v, want %v", err, tc.err)
			}
			dbtest.Eventually(t, fmt.Sprint("v is ", tc.applied), func() bool {
				return r.Int("SELECT v FROM "+r.Schemas[0]+".t WHERE id = 1") == tc.applied
			})
		})
	}
}

func TestDelaysHoldBackTripsAndGreetings(t *testing.T) {
	r := dbtest.New(t, 1)
	conn := connect(t, r)
	r.Relay.SetGreetingDelay(time.Hour)
	if err := open(t, r.DSN("")).PingContext(within(t, 100*time.Millisecond)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a dial: %v", err)
	}
	must(t, conn.PingContext(t.Context()))
	r.Relay.SetDelay(time.Hour)
	if err := conn.PingContext(within(t, 100*time.Millisecond)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a trip: %v", err)
	}
}

func TestAStalledRelayIsSilentUntilResumed(t *testing.T) {
	r := dbtest.New(t, 1)
	conn := connect(t, r)
	r.Relay.Stall()
	answered := make(chan error, 1)
	go func() { answered <- conn.PingContext(t.Context()) }()
	if err := open(t, r.DSN("")).PingContext(within(t, 200*time.Millisecond)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a new connection: %v", err)
	}
	if len(answered) > 0 {
		t.Error("an old connection was answered")
	}
	r.Relay.Resume()
	must(t, <-answered)
}

func TestRefusingAndRetargetingAffectOnlyNewConnections(t *testing.T) {
	r := dbtest.New(t, 1)
	old := connect(t, r)
	r.Relay.Refuse(true)
	if err := open(t, r.DSN("")).Ping(); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("while refusing: %v", err)
	}
	r.Relay.Refuse(false)
	detour := dbtest.NewRelay(t, r.Server.Addr)
	r.Relay.SetTarget(detour.Addr)
	connect(t, r)
	must(t, old.PingContext(t.Context()))
	if detour.Dials() != 1 || detour.Trips() != 0 {
		t.Errorf("the new target saw %d dials and %d trips, want 1 and 0", detour.Dials(), detour.Trips())
	}
}

func TestTheRelayAllocatesNothingPerCommand(t *testing.T) {
	r := dbtest.New(t, 0)
	allocations := func(addr string) float64 {
		db := open(t, r.DSNAt(addr, ""))
		return testing.AllocsPerRun(500, func() {
			_, err := db.Exec("DO ?", 1)
			must(t, err)
		})
	}
	if direct, relayed := allocations(r.Server.Addr), allocations(r.Relay.Addr); relayed > direct {
		t.Errorf("%v allocations a statement through the relay, %v without it", relayed, direct)
	}
}
