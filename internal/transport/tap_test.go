package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
)

// A script is a socket that gives its bytes a few at a time, and keeps what is written.
type script struct {
	net.Conn
	rest   []byte
	chunk  int
	writes [][]byte
}

func (s *script) Write(p []byte) (int, error) {
	s.writes = append(s.writes, slices.Clone(p))
	return len(p), nil
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), s.chunk)], s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func scripted(replies []byte, chunk int) (*Conn, *script) {
	socket := &script{rest: replies, chunk: chunk}
	return &Conn{tap: tap{Conn: socket, status: new(uint16), omitsColumns: true}, multi: multiOn}, socket
}

func packet(sequence byte, payload ...byte) []byte { return appendPacket(nil, sequence, payload) }

var (
	ok       = []byte{okPacket, 0, 0, autocommit, 0, 0, 0}
	okMore   = []byte{okPacket, 0, 0, autocommit | moreResults, 0, 0, 0}
	noSchema = append([]byte{errPacket, 0x19, 0x04}, "#42000no"...)
	noID     = append([]byte{errPacket, 0xdb, 0x04}, "#HY000no"...)
	column   = bytes.Repeat([]byte{3}, 20)
)

// prepared is the reply to a prepare that got id 7, with one parameter.
func prepared(columns int) []byte {
	reply := slices.Concat(packet(1, okPacket, 7, 0, 0, 0, byte(columns), byte(columns>>8), 1, 0, 0, 0, 0), packet(2, column...))
	for i := range columns {
		reply = append(reply, packet(byte(3+i), column...)...)
	}
	return reply
}

// plan returns a flight of that form. All but the Predicted and the Cached have a reset and a USE.
func plan(form flight.Form) *flight.Flight {
	due := flight.Due{Reset: true, Restore: "autocommit=1", Schema: "a"}
	st := flight.Statement{SQL: "DO ?", Binary: form != flight.Text, Joinable: true, Cached: form == flight.Cached, ID: 7}
	if form == flight.Predicted || form == flight.Cached {
		due = flight.Due{}
	}
	if form == flight.Awaited {
		st.ID = 0
	}
	f := new(flight.Flight)
	f.Plan(&due, &st, flight.Link{Flies: true, Forgets: true, UTF8: true, MaxQuery: maxQuery})
	return f
}

// fly sends a command in a flight, and returns what the driver would read.
func (c *Conn) fly(f *flight.Flight) (seen []byte, err error) {
	c.Board(f)
	c.tap.stmt = &Stmt{unseen: f.Form == flight.Predicted}
	c.tap.begin()
	if _, err = c.tap.Write(appendCommand(nil, comQuery, "DO 1")); err != nil {
		return nil, err
	}
	return io.ReadAll(&c.tap)
}

// fates has a letter for each step that was sent: done, failed or unanswered.
func fates(f *flight.Flight) (letters string) {
	for _, s := range slices.Concat([]flight.Step{f.Reset}, f.Guard, []flight.Step{f.Prepare, f.Check}) {
		switch {
		case s.Done():
			letters += "d"
		case s.Answered:
			letters += "f"
		case s.Sent:
			letters += "u"
		}
	}
	return letters
}

var exchanges = map[string]struct {
	form          flight.Form
	replies, want [][]byte
	fates         string
}{
	"a text succeeds": {
		flight.Text, [][]byte{packet(1, ok...), packet(1, okMore...), packet(2, okMore...), packet(3, 1), packet(4, ok...)},
		[][]byte{packet(1, 1), packet(2, ok...)}, "ddd",
	},
	"a text's reset fails": {
		flight.Text, [][]byte{packet(1, noSchema...), packet(1, okMore...), packet(2, okMore...), packet(3, ok...)},
		[][]byte{packet(1, ok...)}, "fdd",
	},
	"a text's guard fails at once": {
		flight.Text, [][]byte{packet(1, ok...), packet(1, noSchema...)}, [][]byte{packet(1, noSchema...)}, "dfu",
	},
	"a text's guard fails later": {
		flight.Text, [][]byte{packet(1, ok...), packet(1, okMore...), packet(2, noSchema...)}, [][]byte{packet(1, noSchema...)}, "ddf",
	},
	"a named statement succeeds": {
		flight.Named, [][]byte{packet(1, ok...), packet(1, okMore...), packet(2, okMore...), packet(3, ok...), packet(1, ok...), packet(1, 1)},
		[][]byte{packet(1, 1)}, "ddddd",
	},
	"a named statement's guard fails": {
		flight.Named, [][]byte{packet(1, ok...), packet(1, okMore...), packet(2, noSchema...), packet(1, noID...), packet(1, noID...)},
		[][]byte{packet(1, noID...)}, "ddfuf",
	},
	"a kill comes between a guard's statements": {
		flight.Named, [][]byte{packet(1, ok...), packet(1, okMore...), packet(1, noID...), packet(1, noID...)},
		[][]byte{packet(1, noID...)}, "ddfuf",
	},
	"an awaited prepare's guard fails": {
		flight.Awaited, [][]byte{packet(1, ok...), packet(1, noSchema...), prepared(0)}, [][]byte{prepared(0)}, "dfu",
	},
	"a cached statement is gone": {
		flight.Cached, [][]byte{packet(1, noID...), packet(1, noID...)}, [][]byte{packet(1, noID...)}, "f",
	},
	"a predicted statement's prepare fails": {
		flight.Predicted, [][]byte{packet(1, noSchema...), packet(1, noID...)}, [][]byte{packet(1, noID...)}, "f",
	},
	"a result has its columns": {
		flight.Predicted, [][]byte{prepared(1), packet(1, 1, 1), packet(2, 9), packet(3, ok...)},
		[][]byte{packet(1, 1, 1), packet(2, 9), packet(3, ok...)}, "d",
	},
	"a result leaves its columns out": {
		flight.Predicted, [][]byte{prepared(2), packet(1, 2, 0), packet(2, ok...)},
		[][]byte{packet(1, 2, 1), packet(2, column...), packet(3, column...), packet(4, ok...)}, "d",
	},
}

func TestTheDriverSeesOnlyItsOwnReplyWithItsOwnNumbers(t *testing.T) {
	for name, e := range exchanges {
		for chunk := 1; chunk < 80; chunk++ {
			c, socket := scripted(slices.Concat(e.replies...), chunk)
			f := plan(e.form)
			seen, err := c.fly(f)
			if err != nil || !bytes.Equal(seen, slices.Concat(e.want...)) || fates(f) != e.fates || len(socket.writes) != 1 {
				t.Fatalf("%s, %d bytes at a time: read %x, %v, after %d writes, with steps %q", name, chunk, seen, err, len(socket.writes), fates(f))
			}
		}
	}
}

func TestAKillBetweenAGuardsStatementsReadsAsAnInterruption(t *testing.T) {
	c, _ := scripted(slices.Concat(exchanges["a kill comes between a guard's statements"].replies...), readAhead)
	f := plan(flight.Named)
	if _, err := c.fly(f); err != nil || !dialect.Means(f.Guard[1].Err, dialect.Interrupted) {
		t.Errorf("the read gave %v, and the step %v", err, f.Guard[1].Err)
	}
}

func TestColumnsThatOutgrowTheBufferAndTheSequenceAreRestored(t *testing.T) {
	for _, columns := range []int{251, 255, 256, 1000} {
		count := []byte{0xfc, byte(columns), byte(columns >> 8)}
		want := packet(1, append(count, 1)...)
		for i := range columns {
			want = append(want, packet(byte(2+i), column...)...)
		}
		want = append(want, packet(byte(2+columns), ok...)...)
		c, _ := scripted(slices.Concat(prepared(columns), packet(1, append(count, 0)...), packet(2, ok...)), 1500)
		if seen, err := c.fly(plan(flight.Predicted)); err != nil || !bytes.Equal(seen, want) {
			t.Errorf("%d columns gave %d bytes, %v; want %d", columns, len(seen), err, len(want))
		}
	}
}

func TestRepliesThatDoNotFitFailTheRead(t *testing.T) {
	for name, c := range map[string]struct {
		replies []byte
		want    error
	}{
		"rows answer the reset": {packet(1, 1), errOutOfStep},
		"a packet is empty":     {packet(1), errOutOfStep},
		"a packet is too long":  {packet(1, make([]byte, 2*maxLeadPacket)...), errOutOfStep},
		"the text is dropped":   {slices.Concat(packet(1, ok...), packet(1, okMore...), packet(2, ok...)), errDropped},
		"the server hangs up":   {packet(1, ok...), io.ErrUnexpectedEOF},
	} {
		conn, _ := scripted(c.replies, readAhead)
		if seen, err := conn.fly(plan(flight.Text)); !errors.Is(err, c.want) || len(seen) > 0 {
			t.Errorf("%s: read %x, %v; want %v", name, seen, err, c.want)
		}
	}
}

func TestClosesGoBeforeTheGuardAndNotBeforeAReset(t *testing.T) {
	for _, resets := range []bool{false, true} {
		c, socket := scripted(nil, 1)
		c.flies = true
		c.CloseID(6)
		f := plan(flight.Named)
		f.Resets = resets
		_, _ = c.fly(f) // there are no replies
		want := appendForStatement(nil, comStmtClose, 6)
		if resets {
			want = appendCommand(nil, comReset, "")
		}
		want = slices.Concat(want,
			appendCommand(nil, comQuery, "SET autocommit=1,@caelus_sql=X'444f203f';USE `a`;PREPARE caelus_statement FROM @caelus_sql"),
			appendForStatement(nil, comStmtReset, 7), appendCommand(nil, comQuery, "DO 1"))
		if len(socket.writes) != 1 || !bytes.Equal(socket.writes[0], want) {
			t.Errorf("wrote %q; want %q", socket.writes, want)
		}
	}
}

func TestProgressSaysWhetherAKilledStepWouldStopTheStatement(t *testing.T) {
	replies := exchanges["a named statement succeeds"].replies
	for answered, want := range []Progress{Unguarded, Guarded, Guarded, Guarded, Clear, Clear} {
		c, _ := scripted(slices.Concat(replies[:answered]...), 1)
		_, _ = c.fly(plan(flight.Named)) // it ends where the replies do
		if got := c.Progress(); got != want {
			t.Errorf("after %d replies the progress is %d; want %d", answered, got, want)
		}
	}
}

// A brokenSocket takes so many bytes.
type brokenSocket struct {
	net.Conn
	room int
}

func (s *brokenSocket) Write(p []byte) (int, error) {
	n := min(len(p), s.room)
	if s.room -= n; n < len(p) {
		return n, io.ErrClosedPipe
	}
	return n, nil
}

func TestAFlightCountsAsSentOnceAnyByteIsWritten(t *testing.T) {
	for _, room := range []int{0, 1, 100, maxKeptBuffer} {
		c, _ := scripted(nil, 1)
		c.tap.Conn = &brokenSocket{room: room}
		c.Board(plan(flight.Text))
		c.tap.begin()
		n, err := c.tap.Write(appendCommand(nil, comQuery, strings.Repeat(" ", maxKeptBuffer)))
		if err == nil || (n == 0) != (room == 0) {
			t.Errorf("with room for %d bytes the driver is told of %d, and %v", room, n, err)
		}
	}
}

func TestABatchsReaderLeavesTheReplyBehindItsOwn(t *testing.T) {
	own, behind := slices.Concat(packet(1, okMore...), packet(2, ok...)), packet(1, noID...)
	for chunk := 1; chunk < 40; chunk++ {
		c, _ := scripted(slices.Concat(own, behind), chunk)
		c.tap.single = true
		var seen []byte
		for room := make([]byte, readAhead); len(seen) < len(own); {
			n, err := c.tap.Read(room)
			if err != nil {
				t.Fatal(err)
			}
			seen = append(seen, room[:n]...)
		}
		if !bytes.Equal(seen, own) {
			t.Errorf("%d bytes at a time: read %x; want %x", chunk, seen, own)
		}
	}
}

func FuzzRepliesReadTheSameHoweverTheyArrive(f *testing.F) {
	for _, e := range exchanges {
		f.Add(slices.Concat(e.replies...), uint8(e.form), uint8(3), false, false)
	}
	f.Fuzz(func(t *testing.T, replies []byte, form, chunk uint8, sendsEOF, follows bool) {
		read := func(chunk int) (seen []byte, steps string, failed bool) {
			c, _ := scripted(slices.Clone(replies), chunk)
			c.tap.sendsEOF, c.tap.follows = sendsEOF, follows
			f := plan(flight.Form(form) % (flight.Awaited + 1))
			seen, err := c.fly(f)
			c.Warned()
			return seen, fates(f), err != nil
		}
		whole, steps, failed := read(len(replies) + 1)
		split, splitSteps, splitFailed := read(int(chunk) + 1)
		if !bytes.Equal(whole, split) || failed != splitFailed || steps != splitSteps {
			t.Errorf("at once: %x, with %q; in pieces: %x, with %q", whole, steps, split, splitSteps)
		}
		if len(whole) > 0 && strings.Contains(steps, "u") && !strings.Contains(steps, "fu") {
			t.Errorf("the driver read %x while the steps were %q", whole, steps)
		}
	})
}

func FuzzAPreparesReplyGivesAsManyParametersAsItSays(f *testing.F) {
	f.Add(prepared(1))
	f.Fuzz(func(t *testing.T, reply []byte) {
		if _, params, ok := parsePrepared(reply); ok && len(params) != int(reply[headerSize+7])|int(reply[headerSize+8])<<8 {
			t.Errorf("%x gave %d parameters", reply, len(params))
		}
	})
}
