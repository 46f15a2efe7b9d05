package testdb

import (
	"bufio"
	"encoding/binary"
	"slices"
)

// A reply is one that the server still owes.
type reply struct {
	action   Action
	guard    bool   // it is one packet, after which its query goes on unless it is an error
	prepared []byte // the SQL, if it answers the protocol's prepare
}

func (l *link) expect(r reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.due = append(l.due, r)
}

// forwardReplies passes on what has arrived together in one write, unless an action comes between.
func (l *link) forwardReplies() {
	defer l.cut()
	in, out := bufio.NewReaderSize(l.server, bufferSize), bufio.NewWriterSize(l.client, bufferSize)
	var last reply
	var sequence byte // of the last packet; a reply starts them again from 1
	for left, held := 0, false; ; {
		if in.Buffered() < headerSize+5 && out.Flush() != nil {
			return
		}
		_, err := in.Peek(1)
		action := Action{}
		if err == nil && l.opaque.Load() {
			left = in.Buffered()
		} else if err == nil && left == 0 {
			var packet []byte
			if packet, left, err = peekStart(in); err == nil {
				if last.guard || packet[3] == 1 && sequence != 0 {
					last = l.nextReply(packet)
					action = last.action
				}
				sequence = packet[3]
			}
		}
		if action != (Action{}) && out.Flush() != nil {
			return
		}
		held = held || action.Fault == HoldReply
		if held && err != nil {
			<-l.ctx.Done()
		}
		if !l.pause(action.DelayReply) || err != nil || action.Fault == LoseReply {
			_ = out.Flush()
			return
		}
		chunk, _ := in.Peek(min(left, in.Buffered()))
		if !held && !l.deaf.Load() {
			_, _ = out.Write(chunk) // the next Flush reports an error
		}
		_, _ = in.Discard(len(chunk))
		left -= len(chunk)
	}
}

// peekStart returns the next packet's header with a few bytes of its payload, and its whole size.
func peekStart(in *bufio.Reader) (start []byte, size int, err error) {
	header, err := in.Peek(headerSize)
	if err != nil {
		return nil, 0, err
	}
	size = headerSize + int(binary.LittleEndian.Uint32(header)&0xffffff)
	start, err = in.Peek(min(size, headerSize+5))
	return start, size, err
}

// nextReply takes the reply that begins with a packet, and learns a new statement's id.
func (l *link) nextReply(start []byte) reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.due) == 0 || len(start) == headerSize {
		return reply{}
	}
	r, taken := l.due[0], 1
	if r.guard && start[headerSize] == 0xff {
		for r.guard = false; taken < len(l.due) && l.due[taken-1].guard; {
			taken++
		}
	}
	if r.prepared != nil && len(start) == headerSize+5 && start[headerSize] == 0 {
		l.statements[binary.LittleEndian.Uint32(start[headerSize+1:])] = r.prepared
	}
	l.due = slices.Delete(l.due, 0, taken)
	return r
}
