package mimic

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"sync"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
)

// A HotRestart is a server that can restart behind its open sockets, as Aurora does:
// it forgets their statements, and numbers new ones from 1 again. It passes the rest on.
type HotRestart struct {
	Addr string

	mu  sync.Mutex
	ids []uint32 // the real server's, for this one's 1, 2 and so on
}

// NewHotRestart stands before the server at target until the test ends. It is for one client at a time.
func NewHotRestart(t testing.TB, target string) *HotRestart {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	h := &HotRestart{Addr: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go h.forward(client, server, h.command)
			go h.forward(server, client, h.reply)
		}
	}()
	return h
}

// Restart forgets every statement.
func (h *HotRestart) Restart() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ids = nil
}

func (h *HotRestart) forward(from, to net.Conn, rewrite func(sequence byte, payload []byte)) {
	defer to.Close()
	for {
		header := make([]byte, 4)
		if _, err := io.ReadFull(from, header); err != nil {
			return
		}
		payload := make([]byte, binary.LittleEndian.Uint32(header)&0xffffff)
		if _, err := io.ReadFull(from, payload); err != nil {
			return
		}
		h.mu.Lock()
		rewrite(header[3], payload)
		h.mu.Unlock()
		if _, err := to.Write(append(header, payload...)); err != nil {
			return
		}
	}
}

func (h *HotRestart) command(sequence byte, payload []byte) {
	if sequence != 0 || len(payload) < 5 || payload[0] < testdb.ComStmtExecute || payload[0] > testdb.ComStmtReset {
		return
	}
	backend := uint32(math.MaxUint32 - 1) // which the server does not know
	if id := int(binary.LittleEndian.Uint32(payload[1:])); 0 < id && id <= len(h.ids) {
		backend = h.ids[id-1]
	}
	binary.LittleEndian.PutUint32(payload[1:], backend)
}

// reply knows the answer to a prepare by its size, which no OK in these tests has.
func (h *HotRestart) reply(sequence byte, payload []byte) {
	if sequence == 1 && len(payload) == 12 && payload[0] == 0 {
		h.ids = append(h.ids, binary.LittleEndian.Uint32(payload[1:]))
		binary.LittleEndian.PutUint32(payload[1:], uint32(len(h.ids)))
	}
}
