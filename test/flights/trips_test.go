package flights

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// A turnCounter counts a socket's round trips, which the relay cannot see under TLS.
type turnCounter struct {
	net.Conn
	wrote bool
	trips *atomic.Int32
}

func (c *turnCounter) Write(p []byte) (int, error) {
	c.wrote = true
	return c.Conn.Write(p)
}

func (c *turnCounter) Read(p []byte) (int, error) {
	if c.wrote {
		c.trips.Add(1)
	}
	c.wrote = false
	return c.Conn.Read(p)
}

// countedScene has a dialer that counts trips.
func countedScene(t *testing.T, r *dbtest.Rig, encrypted bool, change func(*caelus.Config)) (*scene, *atomic.Int32) {
	trips, cfg := new(atomic.Int32), h.Config(r, 1)
	cfg.DSN, cfg.MySQL, cfg.Hosts[0].Addr = "", mysql.NewConfig(), r.Server.Addr
	login := cfg.MySQL
	login.User, login.Passwd = r.User, r.Password
	if encrypted {
		login.TLS = &tls.Config{RootCAs: r.Server.RootCAs}
	}
	login.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &turnCounter{Conn: conn, trips: trips}, err
	}
	if change != nil {
		change(&cfg)
	}
	return sceneWith(t, r, cfg), trips
}

func (s *scene) turn(i int) context.Context { return caelus.WithShard(s.t.Context(), i%2) }

func newText(i int) string { return fmt.Sprintf("%s AND v>-%d", bump, i+1) }

// MySQL prepares a statement again for some of these, which spends an id.
var mixedArguments = []any{7, 7.5, "7", uint64(1 << 63), true, nil, []byte("7"), time.Unix(1e9, 0), "7.50", "seven"}

var mixedTexts = []string{
	"SELECT COUNT(*) FROM t WHERE id=?", "SELECT COUNT(*) FROM t WHERE who=?", "SELECT v+? FROM t LIMIT 1", "UPDATE t SET who=? WHERE id=2",
}

var workloads = []struct {
	name     string
	change   func(*caelus.Config)
	learning int // rounds
	most     float64
	round    func(s *scene, i int) error
}{
	{name: "a new text in another schema", most: 1.05, round: func(s *scene, i int) error { return s.exec(s.turn(i), newText(i), 1) }},
	{name: "a new text in the same schema", most: 1.05, round: func(s *scene, i int) error { return s.exec(s.a, newText(i), 1) }},
	{
		name: "an interpolated text", change: func(cfg *caelus.Config) { cfg.MySQL.InterpolateParams = true }, most: 1.05,
		round: func(s *scene, i int) error { return s.exec(s.turn(i), bump, 1) },
	},
	{
		name: "a reset before each statement", change: func(cfg *caelus.Config) { cfg.ResetSessions = caelus.ResetAlways }, most: 1.05,
		round: func(s *scene, _ int) error { return s.exec(s.a, bump, 1) },
	},
	{name: "a CALL in another schema", most: 2.05, round: func(s *scene, i int) error { return s.exec(s.turn(i), "CALL p(?)", 1) }},
	{name: "a batch", most: 1.05, round: func(s *scene, i int) error { return sendInBatch(s.turn(i), s, newText(i), 1) }},
	{name: "a transaction of three", most: 4.05, round: func(s *scene, i int) error {
		tx := h.Must(s.db.BeginTx(s.turn(i), nil))(s.t)
		for j := range 3 {
			h.Must(tx.Exec(newText(3*i+j), 1))(s.t)
		}
		return tx.Commit()
	}},
	{name: "ten runs of a kept CALL", most: 12.05, round: func(s *scene, i int) error {
		conn := h.Must(s.db.Conn(s.turn(i)))(s.t)
		defer conn.Close()
		if i%4 < 2 { // after which it is not cached
			h.Must(conn.ExecContext(s.turn(i), "CALL p(1)"))(s.t)
		}
		stmt := h.Must(conn.PrepareContext(s.turn(i), "CALL p(?)"))(s.t)
		for range 10 {
			h.Must(stmt.ExecContext(s.turn(i), 1))(s.t)
		}
		return stmt.Close()
	}},
	{name: "texts that a tracer has marked", learning: 120, most: 1.05, round: func(s *scene, i int) error {
		text := mixedTexts[i/len(mixedArguments)%len(mixedTexts)] + fmt.Sprintf(" /*traceparent='%d'*/", i)
		return s.exec(s.turn(i/3), text, mixedArguments[i%len(mixedArguments)])
	}},
	{name: "a marked text with a backslash", learning: 1, most: 1.05, round: func(s *scene, i int) error {
		return s.exec(s.turn(i), fmt.Sprintf(`/* %d */ SELECT id FROM t WHERE who LIKE 'a\_' OR id=?`, i), 1)
	}},
	{name: "arguments of all types", learning: 120, most: 1.05, round: func(s *scene, i int) error {
		return s.exec(s.turn(i/3), mixedTexts[i/len(mixedArguments)%len(mixedTexts)], mixedArguments[i%len(mixedArguments)])
	}},
}

func TestWorkTakesNoMoreTripsThanItMust(t *testing.T) {
	t.Parallel()
	const rounds = 80
	r := dbtest.NewOn(t, dbtest.Start(t, testdb.Options{TLS: true}), 2)
	for _, schema := range r.Schemas {
		r.Exec("CREATE PROCEDURE " + schema + ".p(x INT) UPDATE t SET v=v+1 WHERE id=x")
	}
	for _, w := range workloads {
		for _, encrypted := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, TLS %v", w.name, encrypted), func(t *testing.T) {
				if encrypted && r.Server.IsMySQL57() {
					t.Skip("this build's TLS is too old for Go")
				}
				s, trips := countedScene(t, r, encrypted, w.change)
				for i := range w.learning + rounds {
					if i == w.learning {
						trips.Store(0)
					}
					h.Check(t, w.round(s, i))
				}
				got := float64(trips.Load()) / rounds
				t.Logf("%.2f trips a round", got)
				if got > w.most || got < 1 {
					t.Errorf("want at most %.2f", w.most)
				}
			})
		}
	}
}
