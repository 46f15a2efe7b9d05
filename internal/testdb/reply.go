package testdb

import (
	"encoding/binary"
	"slices"
)

// A reply is one that the server still owes.
type reply struct {
	action    Action
	onePacket bool // another command's follows it
	guard     bool // if it is an error, the rest of its query has no replies
	prepares  bool
}

func (l *link) expect(r reply, code byte, text []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.prepares = code == ComStmtPrepare; r.prepares {
		l.text = append(l.text[:0], text...)
	}
	l.due = append(l.due, r)
}

func (l *link) forwardReplies() {
	defer l.cut()
	buf := make([]byte, bufferSize)
	held := false
	for {
		n, err := l.server.Read(buf)
		for rest, first := buf[:n], true; first || len(rest) > 0; first = false {
			action, size := l.noteReply(rest)
			held = held || action.Fault == HoldReply
			if held && err != nil {
				<-l.ctx.Done()
			}
			if !l.pause(action.DelayReply) || err != nil || action.Fault == LoseReply {
				return
			}
			if !held && !l.deaf.Load() {
				if _, err := l.client.Write(rest[:size]); err != nil {
					return
				}
			}
			rest = rest[size:]
		}
	}
}

// noteReply takes the action due on the start of a reply, and learns a new statement's
// id. It returns how many of the bytes belong to that reply.
func (l *link) noteReply(start []byte) (action Action, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.due) == 0 {
		return Action{}, len(start)
	}
	r, taken, size := l.due[0], 1, len(start)
	if size > headerSize {
		if r.onePacket {
			size = min(size, headerSize+int(binary.LittleEndian.Uint32(start)&0xffffff))
		}
		for r.guard && start[headerSize] == 0xff && taken < len(l.due) && l.due[taken-1].guard {
			taken++
		}
	}
	if r.prepares && size >= headerSize+5 && start[headerSize] == 0 {
		l.statements[binary.LittleEndian.Uint32(start[headerSize+1:])] = l.text
		l.text = nil
	}
	l.due = slices.Delete(l.due, 0, taken)
	return r.action, size
}
