package testdb

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	headerSize = 4 // three bytes of length and a sequence number
	bufferSize = 64 << 10

	// Capabilities after which a client's packets can no longer be read.
	clientCompress = 0x0020
	clientTLS      = 0x0800
)

// A link is one client's connection through a relay.
type link struct {
	relay          *Relay
	number         int
	client, server net.Conn
	ctx            context.Context // done once the link is cut
	cancel         context.CancelFunc

	opaque atomic.Bool // its packets cannot be read
	newest []byte      // the SQL of the last prepare
	behind bool        // the last command had more of its write behind it

	deaf atomic.Bool // the client gets no more replies

	mu         sync.Mutex // guards the rest, which requests and replies share
	due        []reply
	statements map[uint32][]byte // the SQL of each prepared statement
}

func newLink(r *Relay, number int, client net.Conn) *link {
	l := &link{relay: r, number: number, client: client, statements: map[uint32][]byte{}}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *link) cut() {
	l.relay.forget(l)
	l.cancel()
	_ = l.client.Close()
}

func (l *link) serve(target string) {
	defer l.cut()
	if !l.pause(time.Duration(l.relay.greetingDelay.Load())) {
		return
	}
	server, err := new(net.Dialer).DialContext(l.ctx, "tcp", target)
	if err != nil {
		return
	}
	l.server = server
	context.AfterFunc(l.ctx, func() { _ = server.Close() })
	go l.forwardReplies()
	l.forwardRequests()
}

// pause waits for d and then for the end of any stall. It reports whether the link is still whole.
func (l *link) pause(d time.Duration) bool {
	if d > 0 && d <= 10*time.Millisecond {
		time.Sleep(d) // too short to be worth allocating a timer
	} else if d > 0 {
		select {
		case <-time.After(d):
		case <-l.ctx.Done():
		}
	}
	if resumed := l.relay.resumed.Load(); resumed != nil {
		select {
		case <-*resumed:
		case <-l.ctx.Done():
		}
	}
	return l.ctx.Err() == nil
}

func (l *link) forwardRequests() {
	defer l.pause(0) // a silent host does not hear of a close
	in := bufio.NewReaderSize(l.client, bufferSize)
	var sequence byte
	for first := true; ; first = false {
		packet, size, err := peekPacket(in)
		if err != nil {
			return
		}
		if first && isOpaque(packet) {
			l.opaque.Store(true)
			l.forwardUnread(in)
			return
		}
		// A command restarts the sequence, but so does the 256th packet of a file.
		isCommand := packet[3] == 0 && sequence != 255 && size > headerSize
		sequence = packet[3]
		var replacement []byte
		admitted := true
		if isCommand {
			replacement, admitted = l.admit(packet[headerSize], packet[headerSize+1:], in.Buffered() > size)
		}
		if !admitted || !l.forwardOrReplace(in, size, replacement) {
			return
		}
		if l.deaf.Load() && in.Buffered() == 0 {
			// The server hangs up once it has run all that came before the end of its input.
			_ = l.server.(*net.TCPConn).CloseWrite()
			<-l.ctx.Done()
			return
		}
	}
}

// peekPacket returns as much of the next packet as the buffer holds, and its whole size.
func peekPacket(in *bufio.Reader) (packet []byte, size int, err error) {
	header, err := in.Peek(headerSize)
	if err != nil {
		return nil, 0, err
	}
	size = headerSize + int(binary.LittleEndian.Uint32(header)&0xffffff)
	packet, err = in.Peek(min(size, bufferSize))
	return packet, size, err
}

func isOpaque(handshake []byte) bool {
	return len(handshake) >= headerSize+2 && binary.LittleEndian.Uint16(handshake[headerSize:])&(clientTLS|clientCompress) != 0
}

// forwardUnread passes on whatever arrives, without looking for commands.
func (l *link) forwardUnread(in *bufio.Reader) {
	for {
		if _, err := in.Peek(1); err != nil || !l.forward(in, in.Buffered()) {
			return
		}
	}
}

// forward passes the next n bytes to the server.
func (l *link) forward(in *bufio.Reader, n int) bool {
	for n > 0 {
		chunk, err := in.Peek(min(n, bufferSize))
		if err != nil || !l.pause(0) {
			return false
		}
		if _, err := l.server.Write(chunk); err != nil {
			return false
		}
		_, _ = in.Discard(len(chunk))
		n -= len(chunk)
	}
	return true
}

// forwardOrReplace passes on the next packet, or a query in its place.
func (l *link) forwardOrReplace(in *bufio.Reader, size int, query []byte) bool {
	if query == nil {
		return l.forward(in, size)
	}
	if _, err := in.Discard(size); err != nil {
		return false
	}
	packet := append(binary.LittleEndian.AppendUint32(nil, uint32(1+len(query))), ComQuery)
	_, err := l.server.Write(append(packet, query...))
	return err == nil
}

// guardStep matches one of the statements that the pool puts in front of a text.
var guardStep = regexp.MustCompile("^(USE `(?:[^`]|``)*`|SET (?:autocommit=|TRANSACTION |ROLE |profiling|sql_warnings=IF|@)[^;]*|" +
	`START TRANSACTION[^;]*|ROLLBACK AND NO CHAIN NO RELEASE|DO 0|DO \(SELECT 1 FROM [^;]*);\S`)

// textInGuard finds the statement that a guard's last step prepares.
var textInGuard = regexp.MustCompile(`@caelus_sql=X'(\w*)'`)

const preparesInGuard = "PREPARE caelus_statement FROM "

// admit applies the relay's decision on a command, and reports whether to forward it.
// more says that the same write holds another.
func (l *link) admit(code byte, body []byte, more bool) (replacement []byte, ok bool) {
	steps := make([][]byte, 0, 8)
	for code == ComQuery && bytes.IndexByte(body, ';') >= 0 {
		match := guardStep.FindSubmatch(body)
		if match == nil {
			break
		}
		steps, body = append(steps, match[1]), body[len(match[1])+1:]
		if text := textInGuard.FindSubmatch(match[1]); text != nil {
			l.newest, _ = hex.AppendDecode(nil, text[1])
		}
	}
	steps = append(steps, l.textOf(code, body))
	replaced := false
	for i, text := range steps {
		c := Command{Conn: l.number, Code: code, Behind: l.behind, Guard: i < len(steps)-1}
		expected := reply{guard: c.Guard}
		if code == ComStmtPrepare {
			if !bytes.Equal(l.newest, text) {
				l.newest = slices.Clone(text)
			}
			expected.prepared = l.newest
		} else if source, names := bytes.CutPrefix(text, []byte(preparesInGuard)); names && !bytes.Contains(source, []byte(";")) && len(source) > 1 {
			if source[0] == '\'' {
				l.newest = bytes.ReplaceAll(source[1:len(source)-1], []byte("''"), []byte("'"))
			}
			c.Code, text = ComStmtPrepare, l.newest
		}
		action := l.relay.observe(c, text)
		if !l.pause(action.Delay) || action.Fault == DropCommand {
			return nil, false
		}
		if action.Fault == LoseReplies {
			l.deaf.Store(true)
		}
		if c.hasReply() {
			l.behind = more || c.Guard
			expected.action = action
			l.expect(expected)
		}
		if action.Replace != "" {
			steps[i], replaced = []byte(action.Replace), true
		}
	}
	if replaced {
		replacement = bytes.Join(steps, []byte(";"))
	}
	return replacement, true
}

func (l *link) textOf(code byte, body []byte) []byte {
	switch code {
	case ComQuery, ComStmtPrepare:
		return body
	case ComInitDB:
		return slices.Concat([]byte("USE `"), bytes.ReplaceAll(body, []byte("`"), []byte("``")), []byte("`"))
	case ComSetOption:
		if bytes.HasPrefix(body, []byte{0}) {
			return []byte(MultiOn)
		}
		return []byte(MultiOff)
	case ComStmtExecute, ComStmtLongData, ComStmtClose, ComStmtReset:
		if len(body) >= 4 {
			return l.statementText(binary.LittleEndian.Uint32(body), code == ComStmtClose)
		}
	}
	return nil
}

func (l *link) statementText(id uint32, closing bool) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	text, known := l.statements[id]
	if closing {
		delete(l.statements, id)
	}
	if !known { // the pool has predicted its id
		return l.newest
	}
	return text
}
