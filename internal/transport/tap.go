package transport

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/flight"
)

// maxKeptBuffer bounds what a connection keeps after an unusually large command or reply.
const maxKeptBuffer = 32 << 10

// A tap sits between the driver and its socket, above TLS. It puts the pool's commands in front of
// the driver's next write, and takes their replies off the front of the next read, so that the
// driver sees only its own command's. On a compressed connection it only passes bytes on.
//
// Only the connection's holder uses it, but for progress and waits.
type tap struct {
	net.Conn
	status       *uint16 // the driver's copy of the server's flags
	sendsEOF     bool    // a packet ends each list of definitions
	omitsColumns bool    // a result leaves out the columns that its prepare gave

	closes []byte // packets that have no reply, and wait for any write
	ahead  []byte // packets that go in front of the next command
	guard  []byte // statements that go in front of the next command's text
	behind []byte // a packet that goes after the next command
	out    []byte
	armed  bool // the next write starts a command
	silent bool // nothing may reach the server

	leads    []lead // the steps of ahead, and then those of guard
	written  bool
	resetAt  time.Time // when the last reset boarded
	answered int       // leads
	progress atomic.Uint32

	replies
}

// A lead is a step whose reply comes before the driver's.
type lead struct {
	*flight.Step
	place    byte // in its query, from 1; zero for a command that is no query
	followed bool // its query has another statement
	joined   bool // its query ends with the driver's text
	// blocks means that if it fails or is killed, the driver's command does not run.
	blocks bool
}

// begin readies the tap for a call to the driver.
func (t *tap) begin() {
	t.armed, t.shift, t.at = len(t.closes)+len(t.leads)+len(t.behind) > 0, 0, 0
	t.showProgress()
}

// finish forgets the leads, whether they were answered or never sent.
func (t *tap) finish() {
	t.armed, t.behind, t.stmt = false, t.behind[:0], nil
	if len(t.leads) > 0 {
		clear(t.leads)
		t.ahead, t.guard, t.leads = reuse(t.ahead), reuse(t.guard), t.leads[:0]
		t.answered, t.written = 0, false
	}
}

// showProgress goes by the first lead that can take long, or that the statement must not outlast.
func (t *tap) showProgress() {
	progress := Clear
	for i := t.answered; i < len(t.leads) && progress == Clear; i++ {
		if l := &t.leads[i]; l.blocks {
			progress = Guarded
		} else if l.Kind != check {
			progress = Unguarded
		}
	}
	if Progress(t.progress.Load()) != progress {
		t.progress.Store(uint32(progress))
	}
}

func reuse(b []byte) []byte {
	if cap(b) > maxKeptBuffer {
		return nil
	}
	return b[:0]
}

// Write gets one whole packet from the driver, or none from flush.
func (t *tap) Write(packet []byte) (int, error) {
	if t.silent {
		return len(packet), nil
	}
	if !t.armed {
		return t.Conn.Write(packet)
	}
	out, rest := append(append(t.out, t.closes...), t.ahead...), packet
	if len(t.guard) > 0 {
		out = append(append(appendHeader(out, payloadLength(packet)+len(t.guard)), comQuery), t.guard...)
		rest = packet[headerSize+1:]
	}
	if len(rest) <= maxKeptBuffer/2 || len(t.behind) > 0 {
		out, rest = append(append(out, rest...), t.behind...), nil
	}
	t.armed, t.written, t.closes, t.out = false, true, reuse(t.closes), reuse(out)
	for i := range t.leads {
		t.leads[i].Sent = true
	}
	n, err := t.Conn.Write(out)
	if err == nil && len(rest) > 0 {
		_, err = t.Conn.Write(rest)
	}
	if err != nil {
		return min(n, 1), err // zero tells the driver that the command can be sent again
	}
	return len(packet), nil
}

func (t *tap) Read(p []byte) (int, error) {
	if t.written && t.answered < len(t.leads) {
		if err := t.takeReplies(); err != nil {
			return 0, err
		}
	}
	return t.pass(p)
}
