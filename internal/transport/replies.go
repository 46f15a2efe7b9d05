package transport

import (
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	// readAhead is the room for the leading replies and what arrives with them.
	readAhead = 4 << 10
	// maxLeadPacket is more than any of their packets has.
	maxLeadPacket = 1 << 20
)

var (
	errDropped   = errors.New("the server answered the pool's commands, and not the statement behind them in the same text")
	errOutOfStep = errors.New("the server's reply does not fit the command that was sent ahead")
)

// replies is the reading half of a tap.
type replies struct {
	buffer []byte
	unread []byte // in buffer
	made   []byte // what the driver reads first, which the server did not send so
	stmt   *Stmt  // the one that is being run, while the driver may lack its columns

	// Of the packets that the driver reads:
	shift   byte // their sequence numbers are this much higher than it expects
	follows bool // the start of the last is wanted
	single  bool // it must not read past the end of one, since another command's reply follows
	head    [headerSize + 24]byte
	at      int // in the present one

	midQuery bool          // the next reply is to one of several statements in a query
	waits    atomic.Uint32 // odd during a wait for it

	recording bool
	recorded  []byte
}

// takeReplies gives each lead its reply. An error in a joined guard ends the whole
// text, so it is also left for the driver, as the reply to its command.
func (t *tap) takeReplies() error {
	for t.answered < len(t.leads) {
		l := &t.leads[t.answered]
		t.midQuery = l.followed || l.place > 1 // MariaDB holds back the replies so far
		payload, err := t.peek()
		t.midQuery = false
		if err != nil {
			return err
		}
		refusal, isError := parseError(payload)
		switch {
		case l.place > 1 && !l.joined && t.unread[headerSize-1] == 1:
			// This begins the next command's reply: a kill came between two statements of the guard.
			t.refuse(l, &mysql.MySQLError{Number: 1317, SQLState: [5]byte{'7', '0', '1', '0', '0'}, Message: "Query execution was interrupted"})
		case isError:
			t.refuse(l, refusal)
			if !l.joined {
				t.skip(payload)
			}
		default:
			if err := t.accept(l, payload); err != nil {
				return err
			}
		}
		t.showProgress()
	}
	return nil
}

// refuse also passes the rest of the lead's query, which has no replies.
func (t *tap) refuse(l *lead, refusal error) {
	l.Err, l.Answered = refusal, true
	t.answered++
	for t.answered < len(t.leads) && t.leads[t.answered].place > 1 {
		t.answered++
	}
}

func (t *tap) accept(l *lead, payload []byte) error {
	if payload[0] != okPacket && payload[0] != eofPacket {
		return errOutOfStep
	}
	t.skip(payload)
	if l.Kind == reset {
		l.Took = time.Since(t.resetAt)
	}
	if l.Kind == prepare {
		if err := t.takeDefinitions(payload); err != nil {
			return err
		}
	}
	l.Answered, t.midQuery = true, l.joined && len(t.unread) == 0
	t.answered++
	if l.place == 0 {
		return nil
	}
	status, _ := parseEnd(payload, false)
	*t.status, l.InTransaction = status&^moreResults, status&inTransaction != 0
	if l.followed && status&moreResults == 0 {
		return errDropped
	}
	if l.joined {
		t.shift++
	}
	return nil
}

// takeDefinitions reads the rest of the reply to the prepare of t.stmt.
func (t *tap) takeDefinitions(first []byte) error {
	id, columns, params, ok := parsePrepareOK(first)
	if !ok {
		return errOutOfStep
	}
	s := t.stmt
	s.given, s.Params = id, make([]Param, 0, params)
	err := t.eachDefinition(params, func(definition []byte) { s.Params = append(s.Params, parseParam(definition)) })
	if err != nil {
		return err
	}
	return t.eachDefinition(columns, func(definition []byte) {
		if t.omitsColumns {
			s.columnCount++
			s.columns = appendPacket(s.columns, byte(1+s.columnCount), definition)
		}
	})
}

func (t *tap) eachDefinition(n int, take func([]byte)) error {
	packets := n
	if n > 0 && t.sendsEOF {
		packets++
	}
	for i := range packets {
		payload, err := t.peek()
		if err != nil {
			return err
		}
		t.skip(payload)
		if i < n {
			take(payload)
		}
	}
	return nil
}

// peek reads until a whole packet is unread, and returns its payload, which is not empty.
func (t *tap) peek() ([]byte, error) {
	for {
		payload, _, ok := cutPacket(t.unread)
		if ok && len(payload) > 0 {
			return payload, nil
		}
		if ok || len(t.unread) >= maxLeadPacket {
			return nil, errOutOfStep
		}
		if err := t.fill(); err != nil {
			return nil, err
		}
	}
}

func (t *tap) skip(payload []byte) { t.unread = t.unread[headerSize+len(payload):] }

func (t *tap) fill() error {
	if len(t.unread) == len(t.buffer) {
		t.buffer = make([]byte, max(readAhead, 2*len(t.buffer)))
	}
	kept := copy(t.buffer, t.unread)
	n, err := t.receive(t.buffer[kept:])
	t.unread = t.buffer[:kept+n]
	if n > 0 {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (t *tap) receive(p []byte) (int, error) {
	if !t.midQuery {
		return t.Conn.Read(p)
	}
	t.midQuery = false
	t.waits.Add(1)
	defer t.waits.Add(1)
	return t.Conn.Read(p)
}

// pass gives the driver the reply to its own command.
func (t *tap) pass(p []byte) (n int, err error) {
	if t.stmt != nil && t.stmt.unseen {
		if err := t.restoreColumns(); err != nil {
			return 0, err
		}
	}
	if len(t.made) > 0 {
		n = copy(p, t.made)
		t.made = t.made[n:]
		return n, nil
	}
	if t.single {
		if p, err = t.withinPacket(p); err != nil {
			return 0, err
		}
	}
	if len(t.unread) > 0 {
		n = copy(p, t.unread)
		t.unread = t.unread[n:]
	} else {
		n, err = t.receive(p)
	}
	if t.shift != 0 || t.follows || t.single {
		t.follow(p[:n])
	}
	if t.recording {
		t.recorded = append(t.recorded, p[:n]...)
	}
	return n, err
}

// restoreColumns puts the columns back into a result that leaves them out. The server
// takes them as known from the reply to the prepare, which the driver never saw.
//
// SQL's PREPARE gives none, so the first run of its statement does. Only a result that MariaDB
// replays from its query cache, as it was sent to another client, can be without them.
func (t *tap) restoreColumns() error {
	s := t.stmt
	payload, err := t.peek()
	if err != nil {
		return err
	}
	count, rest := cutNumber(payload)
	omitted := count > 0 && len(rest) == 1 && rest[0] == 0
	s.replayed = omitted && count != uint64(s.columnCount)
	if omitted && !s.replayed {
		t.skip(payload)
		rest[0] = 1 // the definitions follow
		t.made, t.shift = append(appendPacket(nil, 1, payload), s.columns...), -byte(s.columnCount)
	}
	s.columns, s.unseen = nil, false
	return nil
}

// withinPacket shortens p to what is left of the present packet.
func (t *tap) withinPacket(p []byte) ([]byte, error) {
	for len(t.unread) == 0 || t.at == 0 && len(t.unread) < headerSize {
		if err := t.fill(); err != nil {
			return nil, err
		}
	}
	left := headerSize - t.at
	if t.at == 0 {
		left += payloadLength(t.unread)
	} else if t.at >= headerSize {
		left += payloadLength(t.head[:])
	}
	return p[:min(len(p), left)], nil
}

// follow keeps the start of each packet in the next bytes of a reply, and corrects its sequence number.
func (t *tap) follow(p []byte) {
	for len(p) > 0 {
		step := 1
		if t.at == headerSize-1 {
			p[0] -= t.shift
		} else if t.at >= headerSize {
			step = min(len(p), headerSize+payloadLength(t.head[:])-t.at)
		}
		if t.at < len(t.head) {
			copy(t.head[t.at:], p[:step])
		}
		p, t.at = p[step:], t.at+step
		if t.at >= headerSize && t.at == headerSize+payloadLength(t.head[:]) {
			t.at = 0
		}
	}
}

// warnings returns the count in the packet that ended a reply which was followed.
func (t *tap) warnings() uint16 {
	_, warnings := parseEnd(t.head[headerSize:min(len(t.head), headerSize+payloadLength(t.head[:]))], t.sendsEOF)
	return warnings
}

// answerPrepare has the driver read a reply to a prepare that the server never gets.
func (t *tap) answerPrepare(id uint32, params int) {
	var ok [12]byte
	binary.LittleEndian.PutUint32(ok[1:], id)
	binary.LittleEndian.PutUint16(ok[7:], uint16(params))
	if params > 0 && t.sendsEOF {
		params++
	}
	made := appendPacket(t.recorded[:0], 1, ok[:])
	for i := range params { // the driver skips them unread
		made = appendPacket(made, byte(2+i), ok[:1])
	}
	t.made, t.recorded = made, reuse(made)
}
