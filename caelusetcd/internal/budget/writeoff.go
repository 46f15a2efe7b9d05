package budget

import (
	"context"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// A writeOff lowers a vanished member's charges.
type writeOff struct {
	id    string
	grant *Grant // nil if none is left, and the member is forgotten
}

// reap lowers the charges of vanished members to what their servers show.
func (l *leader) reap(ctx context.Context) error {
	l.reaper.review(time.Now(), l.revision, l.records, l.alive)
	var due []writeOff
	for id, r := range l.records {
		if l.alive[id] || r.askRevision == 0 {
			continue
		}
		if grant, changed := l.remainder(id, r); changed {
			due = append(due, writeOff{id, grant})
		}
	}
	for batch := range slices.Chunk(due, mostOps/4) {
		if err := l.writeOff(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// remainder returns a grant for the connections that a vanished member may still have, or nil for none.
func (l *leader) remainder(id string, r *Record) (grant *Grant, changed bool) {
	rest := Record{Ask: r.Ask, Grant: Grant{Answers: r.Grant.Answers, Seats: map[SeatID]SeatGrant{}}}
	maps.Copy(rest.Grant.Seats, r.Grant.Seats)
	charged := 0
	for seat := range r.Ask.Seats {
		if left, known := l.reaper.left(seatKey{id, seat}); known && left < r.Charge(seat) {
			rest.Grant.Seats[seat], changed = SeatGrant{Reset: l.revision, Peak: left}, true
		}
		charged += rest.Charge(seat)
	}
	if charged == 0 {
		return nil, true
	}
	return &rest.Grant, changed
}

// writeOff skips each member that has come back or written since the leader last heard.
func (l *leader) writeOff(ctx context.Context, batch []writeOff) error {
	s := l.store
	var ops []clientv3.Op
	for _, w := range batch {
		stillGone := []clientv3.Cmp{
			clientv3.Compare(clientv3.Version(s.MemberKey(w.id)), "=", 0),
			clientv3.Compare(clientv3.ModRevision(s.AskKey(w.id)), "=", l.records[w.id].askRevision),
		}
		then := farewell(s, w.id)
		if w.grant != nil {
			then = []clientv3.Op{clientv3.OpPut(s.GrantKey(w.id), store.Encode(*w.grant))}
		}
		ops = append(ops, clientv3.OpTxn(stillGone, then, nil))
	}
	reply, err := l.commit(ctx, ops)
	if err != nil {
		return err
	}
	for i, w := range batch {
		if !reply.Responses[i].GetResponseTxn().Succeeded {
			continue
		}
		if w.grant == nil {
			delete(l.records, w.id)
		} else {
			l.records[w.id].Grant = *w.grant
		}
	}
	return nil
}

// farewell removes a member that has no connections.
func farewell(s store.Store, id string) []clientv3.Op {
	return []clientv3.Op{clientv3.OpDelete(s.AskKey(id)), clientv3.OpDelete(s.GrantKey(id))}
}
