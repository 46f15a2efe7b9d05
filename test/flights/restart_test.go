package flights

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	h "github.com/caelus/caelus/test/harness"
)

// A renumbered socket lowers every statement id by an offset. Unlike a mimic.HotRestart it also
// reaches the statements that SQL's PREPARE makes, so the pool predicts ids over it.
type renumbered struct {
	net.Conn
	offset, newest *atomic.Uint32 // as the server numbers them
	unread         bytes.Buffer
}

const header = 4

func packetSize(packet []byte) int { return header + int(binary.LittleEndian.Uint32(packet)&0xffffff) }

func (c *renumbered) Write(p []byte) (int, error) {
	out := bytes.Clone(p)
	for rest := out; len(rest) > 0; rest = rest[packetSize(rest):] {
		if rest[3] == 0 && testdb.ComStmtExecute <= rest[header] && rest[header] <= testdb.ComStmtReset {
			id := binary.LittleEndian.Uint32(rest[header+1:]) + c.offset.Load()
			binary.LittleEndian.PutUint32(rest[header+1:], id)
		}
	}
	return c.Conn.Write(out)
}

func (c *renumbered) Read(p []byte) (int, error) {
	if c.unread.Len() > 0 {
		return c.unread.Read(p)
	}
	_, err := io.CopyN(&c.unread, c.Conn, header)
	if err == nil {
		_, err = io.CopyN(&c.unread, c.Conn, int64(packetSize(c.unread.Bytes())-header))
	}
	if err != nil {
		return 0, err
	}
	if packet := c.unread.Bytes(); len(packet) == header+12 && packet[3] == 1 && packet[header] == 0 { // no OK here has a prepare's size
		c.newest.Store(binary.LittleEndian.Uint32(packet[header+1:]))
		binary.LittleEndian.PutUint32(packet[header+1:], c.newest.Load()-c.offset.Load())
	}
	return c.unread.Read(p)
}

func TestNoStatementRunsAsAnotherAfterARestartBehindTheSocket(t *testing.T) {
	t.Parallel()
	const fresh = bump + " AND 1"
	for name, first := range map[string]struct {
		shard int
		text  string
	}{"a cached statement comes first": {1, bump}, "a predicted one does": {1, fresh}, "a named one does": {0, fresh}} {
		recovers := func(t *testing.T, s *scene, restart func()) {
			s.warm()
			h.Check(t, s.exec(s.b, bump, 100))
			restart()
			h.Check(t, s.exec(caelus.WithShard(t.Context(), first.shard), first.text, 1))
			for i := range 12 { // the new ids pass the old ones
				h.Check(t, s.exec(s.turn(i/2), newText(i), 2))
				h.Check(t, s.exec(s.b, bump, 3))
				h.Want(s.b, t, s.db, s.Schemas[1], h.ReadWho, 1)
			}
			s.wantValues(1, 1-first.shard, first.shard)
			s.wantValues(2, 6, 6)
			s.wantValues(3, 0, 12)
		}
		t.Run(name, func(t *testing.T) {
			var offset, newest atomic.Uint32
			var dials atomic.Int32
			s, _ := countedScene(t, dbtest.New(t, 2), false, func(cfg *caelus.Config) {
				cfg.StatementCache, cfg.ResetSessions = 32, caelus.ResetSeen
				cfg.MySQL.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
					dials.Add(1)
					conn, err := new(net.Dialer).DialContext(ctx, network, addr)
					return &renumbered{Conn: conn, offset: &offset, newest: &newest}, err
				}
			})
			recovers(t, s, func() {
				h.Check(t, s.exec(s.b, "SELECT ?", 1)) // whose reply shows the newest id
				offset.Store(newest.Load())
			})
			if dials.Load() != 1 {
				t.Errorf("dialled %d times", dials.Load())
			}
		})
		t.Run(name+", and no id is predicted", func(t *testing.T) {
			r := dbtest.New(t, 2)
			proxy := mimic.NewHotRestart(t, r.Server.Addr)
			r.Relay.SetTarget(proxy.Addr)
			recovers(t, sceneOn(t, r, "pool_statement_cache=32", "pool_reset_sessions=seen"), proxy.Restart)
		})
	}
}
