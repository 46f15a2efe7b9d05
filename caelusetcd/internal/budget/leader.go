package budget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

const (
	// recheckEvery is how often the leader looks again at what changes with time alone, if its rounds are quick.
	recheckEvery = 100 * time.Millisecond
	// mostOps and mostBytes keep a transaction within etcd's default limits.
	mostOps, mostBytes = 100, 1 << 20
)

var errDeposed = errors.New("another member leads now")

// A leader reads every ask and writes every grant. Only its own goroutine touches it.
type leader struct {
	*Participant
	lease clientv3.LeaseID
	// revision is that of its last write, which is also its key's.
	revision int64
	// pace is about the longest of its recent rounds.
	pace time.Duration

	records map[string]*Record
	alive   map[string]bool
	ledger  ledger
	reaper  reaper
}

// lead returns when ctx ends or another member has taken over. After any other failure it reads everything again.
func lead(ctx context.Context, p *Participant, lease clientv3.LeaseID, revision int64) {
	for {
		l := &leader{Participant: p, lease: lease, revision: revision, ledger: newLedger()}
		err := l.run(ctx)
		if errors.Is(err, errDeposed) || !store.Pause(ctx, store.RetryAfter) {
			return
		}
		p.logger().Debug("caelusetcd: the budget's leader starts again", "error", err)
		revision = l.revision
	}
}

func (l *leader) run(ctx context.Context) error {
	from, err := l.load(ctx)
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, broken := context.WithCancel(ctx)
	defer broken()
	changes := make(chan []*clientv3.Event, 256)
	for _, prefix := range []string{l.store.AskKey(""), l.store.MemberKey("")} {
		workers.Go(func() {
			defer broken()
			l.store.Changes(ctx, prefix, from, func(events []*clientv3.Event) {
				select {
				case changes <- events:
				case <-ctx.Done():
				}
			})
		})
	}
	l.reaper = newReaper(ctx, l.Participant, &workers)
	for {
		began := time.Now()
		if err := l.round(ctx); err != nil {
			return err
		}
		l.pace = max(time.Since(began), l.pace/2)
		// Resting for as long as it worked, a leader takes at most half a processor.
		store.Pause(ctx, min(time.Since(began), recheckEvery))
		if err := l.awaitNews(ctx, changes); err != nil {
			return err
		}
	}
}

// load returns the revision at which it has read all.
func (l *leader) load(ctx context.Context) (int64, error) {
	s := l.store
	reply, err := s.Commit(ctx, clientv3.OpTxn(nil, []clientv3.Op{
		clientv3.OpGet(s.LeaderKey()),
		clientv3.OpGet(s.BudgetKey(), clientv3.WithPrefix()),
		clientv3.OpGet(s.MemberKey(""), clientv3.WithPrefix(), clientv3.WithKeysOnly()),
	}, nil))
	if err != nil {
		return 0, err
	}
	key := store.Found(reply, 0)
	if key.GetLease() != int64(l.lease) {
		return 0, errDeposed
	}
	l.revision = key.ModRevision
	if l.records, err = decodeRecords(s, reply.Responses[1].GetResponseRange().Kvs); err != nil {
		l.logger().Error("caelusetcd: cannot divide the budget", "error", err)
		return 0, errDeposed
	}
	for _, r := range l.records {
		l.ledger.noteAll(r.Ask)
	}
	l.alive = map[string]bool{}
	for _, kv := range reply.Responses[2].GetResponseRange().Kvs {
		l.alive[strings.TrimPrefix(string(kv.Key), s.MemberKey(""))] = true
	}
	return reply.Header.Revision, nil
}

func (l *leader) awaitNews(ctx context.Context, changes chan []*clientv3.Event) error {
	var recheck <-chan time.Time
	if len(l.ledger.due) > 0 {
		recheck = time.After(min(max(10*l.pace, recheckEvery), time.Second))
	}
	var events []*clientv3.Event
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-recheck:
	case events = <-changes:
	}
	for range len(changes) {
		events = append(events, <-changes...)
	}
	for _, event := range events {
		if err := l.note(event); err != nil {
			return err
		}
	}
	return nil
}

func (l *leader) note(event *clientv3.Event) (err error) {
	deleted := event.Type == clientv3.EventTypeDelete
	id, isAsk := strings.CutPrefix(string(event.Kv.Key), l.store.AskKey(""))
	if !isAsk {
		l.notePresence(strings.TrimPrefix(id, l.store.MemberKey("")), !deleted)
		return nil
	}
	if deleted && l.records[id] == nil {
		return nil
	}
	r := recordOf(l.records, id)
	was := r.Ask
	if deleted {
		r.Ask, r.askRevision = Ask{}, 0
	} else {
		err = r.setAsk(event.Kv)
	}
	l.ledger.noteChange(was, r.Ask, r.Grant)
	return err
}

func (l *leader) notePresence(id string, alive bool) {
	if r := l.records[id]; r != nil && alive != l.alive[id] {
		l.ledger.noteAll(r.Ask)
	}
	l.alive[id] = true
	if !alive {
		delete(l.alive, id)
	}
}

// round writes what has changed.
func (l *leader) round(ctx context.Context) error {
	if !l.seated() {
		return l.resign(ctx)
	}
	if err := l.reap(ctx); err != nil {
		return err
	}
	var ops []clientv3.Op
	for id, r := range l.records {
		if r.askRevision == 0 { // it has left
			delete(l.records, id)
			ops = append(ops, clientv3.OpDelete(l.store.GrantKey(id)))
		}
	}
	for id, grant := range l.ledger.divide(time.Now(), l.revision, l.records, l.alive, &l.reaper) {
		l.records[id].Grant = grant
		ops = append(ops, clientv3.OpPut(l.store.GrantKey(id), store.Encode(grant)))
	}
	for len(ops) > 0 {
		n := fitting(ops)
		if _, err := l.commit(ctx, ops[:n]); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}

func fitting(ops []clientv3.Op) (n int) {
	for size := 0; n < min(len(ops), mostOps); n++ {
		size += len(ops[n].ValueBytes())
		if size > mostBytes && n > 0 {
			break
		}
	}
	return n
}

// commit writes only if nobody else has led since the leader's last write. After an error its records are void.
func (l *leader) commit(ctx context.Context, ops []clientv3.Op) (*clientv3.TxnResponse, error) {
	key := l.store.LeaderKey()
	renew := clientv3.OpPut(key, store.Encode(term{l.id, l.patience()}), clientv3.WithLease(l.lease))
	reply, err := l.store.Commit(ctx, clientv3.OpTxn(l.stillLeads(), append(slices.Clip(ops), renew), nil))
	if err != nil {
		return nil, err
	}
	if !reply.Succeeded {
		return nil, errDeposed
	}
	l.revision = reply.Header.Revision
	return reply, nil
}

func (l *leader) patience() time.Duration {
	return min(leastPatience+time.Duration(len(l.records))*patiencePerMember+2*l.pace, mostPatience)
}

func (l *leader) stillLeads() []clientv3.Cmp {
	return []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(l.store.LeaderKey()), "=", l.revision)}
}

// resign leaves the lead to a member that can reach the servers.
func (l *leader) resign(ctx context.Context) error {
	_, err := l.store.Commit(ctx, clientv3.OpTxn(l.stillLeads(), []clientv3.Op{clientv3.OpDelete(l.store.LeaderKey())}, nil))
	return cmp.Or(err, errDeposed)
}
