package budget

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

const (
	// A leader asks for leastPatience, patiencePerMember for each member, and more when its rounds are slow.
	leastPatience     = 250 * time.Millisecond
	patiencePerMember = 2 * time.Millisecond
	mostPatience      = 10 * time.Second
)

// An exchange is a member's dealings with etcd between two breaks in its link.
type exchange struct {
	*Participant
	lease   clientv3.LeaseID
	from    int64 // the revision at which it began
	workers sync.WaitGroup

	leader *mvccpb.KeyValue // as last read; nil for none
	// silentSince is when the member began to wait for an answer, or last saw that the leader had written.
	silentSince time.Time
	patience    time.Duration // the last leader's
	resigned    context.CancelFunc
}

// Sync reads and obeys the member's grant, whose key must be in etcd under that lease.
// The function that it returns goes on from there, until its context ends or the link breaks.
func (p *Participant) Sync(ctx context.Context, lease clientv3.LeaseID) (serve func(context.Context), err error) {
	s := p.store
	reply, err := s.Txn(ctx).Then(clientv3.OpGet(s.GrantKey(p.id)), clientv3.OpGet(s.AskKey(p.id)), clientv3.OpGet(s.LeaderKey())).Commit()
	if err != nil {
		return nil, fmt.Errorf("read the share: %w", err)
	}
	if err := p.obeyRecord(store.Found(reply, 0)); err != nil {
		return nil, err
	}
	p.noteAsk(store.Found(reply, 1))
	x := &exchange{Participant: p, lease: lease, from: reply.Header.Revision, patience: leastPatience, resigned: func() {}}
	x.noteLeader(store.Found(reply, 2))
	return x.serve, nil
}

func (p *Participant) obeyRecord(kv *mvccpb.KeyValue) error {
	if kv == nil || kv.Version == 0 {
		p.obey(Grant{}, 0)
		return nil
	}
	grant, err := store.Decode[Grant](kv.Value)
	if err != nil {
		return fmt.Errorf("read the share: %w", err)
	}
	p.obey(grant, kv.ModRevision)
	return nil
}

// noteAsk takes the member's ask as etcd has it.
func (p *Participant) noteAsk(kv *mvccpb.KeyValue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if revision := kv.GetModRevision(); revision != p.askRev {
		p.askRev, p.uncertain = revision, true
	}
	signal(p.stirred)
}

func (x *exchange) serve(ctx context.Context) {
	ctx, broken := context.WithCancel(ctx)
	defer x.workers.Wait()
	defer broken()
	vacant := make(chan struct{}, 1)
	x.workers.Go(func() {
		defer broken()
		x.store.Changes(ctx, x.store.GrantKey(x.id), x.from, func(events []*clientv3.Event) {
			if x.obeyRecord(events[len(events)-1].Kv) != nil {
				broken()
			}
		})
	})
	x.workers.Go(func() {
		defer broken()
		x.store.Changes(ctx, x.store.LeaderKey(), x.from, func([]*clientv3.Event) { signal(vacant) }, clientv3.WithFilterPut())
	})
	if x.leader == nil || x.leader.Lease == int64(x.lease) {
		signal(vacant)
	}
	x.converse(ctx, vacant)
}

// converse writes the member's asks and sees that somebody answers them, until a request fails.
func (x *exchange) converse(ctx context.Context, vacant <-chan struct{}) {
	var overdue, succeed <-chan time.Time
	for err := error(nil); err == nil; {
		if overdue == nil && !x.answered() && x.seated() {
			overdue = time.After(time.Until(x.silentSince.Add(x.patience)))
		}
		select {
		case <-ctx.Done():
			return
		case <-x.drafted:
			if x.answered() {
				overdue, x.silentSince = nil, time.Now()
			}
			err = x.ask(ctx)
		case <-vacant:
			succeed = time.After(rand.N(x.patience))
		case <-succeed:
			err = x.fillVacancy(ctx)
		case <-overdue:
			overdue = nil
			err = x.replaceSilentLeader(ctx)
		}
	}
}

func (x *exchange) noteLeader(kv *mvccpb.KeyValue) {
	if kv.GetModRevision() != x.leader.GetModRevision() {
		x.silentSince = time.Now()
	}
	x.leader = kv
	if t, err := store.Decode[term](kv.GetValue()); err == nil {
		x.patience = max(t.Patience, leastPatience)
	}
}

// ask writes the draft. The condition keeps a write that timed out from landing after a later one.
func (x *exchange) ask(ctx context.Context) error {
	x.mu.Lock()
	draft, revision, news := x.draft, x.askRev, x.hasNews()
	x.mu.Unlock()
	if !news {
		return nil
	}
	key := x.store.AskKey(x.id)
	reply, err := x.store.Commit(ctx, clientv3.OpTxn(
		[]clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", revision)},
		[]clientv3.Op{clientv3.OpPut(key, store.Encode(draft)), clientv3.OpGet(x.store.LeaderKey())}, nil))
	if err != nil {
		return err
	}
	if !reply.Succeeded {
		return errors.New("the ask in etcd is not the member's last")
	}
	x.mu.Lock()
	x.written, x.askRev, x.uncertain = draft, reply.Header.Revision, false
	x.mu.Unlock()
	signal(x.stirred)
	x.noteLeader(store.Found(reply, 1))
	if x.leader == nil {
		return x.seize(ctx)
	}
	return nil
}

func (x *exchange) readLeader(ctx context.Context) error {
	reply, err := x.store.Commit(ctx, clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpGet(x.store.LeaderKey())}, nil))
	if err == nil {
		x.noteLeader(store.Found(reply, 0))
	}
	return err
}

// fillVacancy takes the lead if nobody has it. The member's own key counts as vacant, as after a break in its link.
func (x *exchange) fillVacancy(ctx context.Context) error {
	if !x.seated() {
		return nil
	}
	if err := x.readLeader(ctx); err != nil {
		return err
	}
	if x.leader == nil || x.leader.Lease == int64(x.lease) && x.leader.ModRevision <= x.from {
		return x.seize(ctx)
	}
	return nil
}

func (x *exchange) replaceSilentLeader(ctx context.Context) error {
	if x.answered() || !x.seated() {
		return nil
	}
	if err := x.readLeader(ctx); err != nil {
		return err
	}
	if x.answered() || x.leader != nil && time.Since(x.silentSince) < x.patience {
		return nil
	}
	return x.seize(ctx)
}

// seize makes this member the leader, unless the key has changed since it was read.
func (x *exchange) seize(ctx context.Context) error {
	if !x.seated() {
		return nil
	}
	key := x.store.LeaderKey()
	// The patience doubles until a leader has finished a round, so that members do not keep deposing slow ones.
	t := term{x.id, min(2*x.patience, mostPatience)}
	reply, err := x.store.Commit(ctx, clientv3.OpTxn(
		[]clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", x.leader.GetModRevision())},
		[]clientv3.Op{clientv3.OpPut(key, store.Encode(t), clientv3.WithLease(x.lease)), clientv3.OpGet(key)},
		[]clientv3.Op{clientv3.OpGet(key)}))
	if err != nil {
		return err
	}
	x.noteLeader(store.Found(reply, len(reply.Responses)-1))
	if !reply.Succeeded {
		return nil
	}
	x.resigned()
	ctx, x.resigned = context.WithCancel(ctx)
	x.workers.Go(func() { lead(ctx, x.Participant, x.lease, reply.Header.Revision) })
	return nil
}
