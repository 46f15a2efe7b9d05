package interrupt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

// An order is a kill, or a look at a thread, that waits for the control connection.
// Whoever takes it from the orders answers it, exactly once.
type order struct {
	victim   *transport.Conn
	scope    Scope // empty for a look
	exact    bool  // see [dialect.Target]
	deadline time.Time
	thread   uint64 // the victim's, once it has been looked up

	done          chan struct{}
	sent, running bool
	err           error
}

// orders go together: those that gather during one trip share the next. One by one,
// the last of many would be late, and its thread would run on beside its replacement.
type orders struct {
	mu      sync.Mutex
	pending []*order
	serving bool
}

func (q *orders) take(pick func(*order) bool) (taken []*order) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = slices.DeleteFunc(q.pending, func(o *order) bool {
		if !pick(o) {
			return false
		}
		taken = append(taken, o)
		return true
	})
	return taken
}

// add reports whether the caller must start to serve.
func (q *orders) add(o *order) (start bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, o)
	start, q.serving = !q.serving, true
	return start
}

// oldest returns nil to dismiss whoever serves.
func (q *orders) oldest() *order {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.serving = len(q.pending) > 0; !q.serving {
		return nil
	}
	return q.pending[0]
}

// submit gives up unsent when needed ends. Once sent, it waits for the reply until
// ctx ends.
func (c *Control) submit(needed, ctx context.Context, o *order) (sent, running bool, err error) {
	if o.victim.Proxied || !o.victim.Run.Known() {
		return false, false, unreachable{errUnknownRun}
	}
	o.deadline, o.done = time.Now().Add(answerWithin), make(chan struct{})
	if deadline, ok := ctx.Deadline(); ok {
		o.deadline = deadline
	}
	misses := c.misses.Load()
	if c.orders.add(o) {
		go c.serve()
	}
	select {
	case <-o.done:
	case <-needed.Done():
		if c.orders.take(func(other *order) bool { return other == o }) != nil {
			if c.misses.Load() != misses { // so the address is not silent
				return false, false, errSearching
			}
			return false, false, needed.Err()
		}
	}
	select {
	case <-o.done:
		return o.sent, o.running, o.err
	case <-ctx.Done():
		return true, false, ctx.Err()
	}
}

func (c *Control) serve() {
	for first := c.orders.oldest(); first != nil; first = c.orders.oldest() {
		var batch []*order
		reached := false
		err := c.with(c.life, first.victim, canKill, func(control *transport.Conn) error {
			reached, batch = true, c.orders.take(func(o *order) bool { return canKill(control, o.victim) })
			return c.carryOut(control, batch)
		})
		if !reached {
			batch = c.orders.take(func(o *order) bool { return o == first || canKill(first.victim, o.victim) })
		}
		for _, o := range batch {
			if !reached {
				o.err = unreachable{err}
			}
			close(o.done)
		}
	}
}

// carryOut returns an error only if the control connection may be lost.
func (c *Control) carryOut(control *transport.Conn, batch []*order) error {
	var deadline time.Time
	for _, o := range batch {
		if o.deadline.After(deadline) {
			deadline = o.deadline
		}
	}
	if batch == nil {
		return nil
	}
	ctx, cancel := context.WithDeadline(c.life, deadline)
	defer cancel()
	err := c.within(ctx, control, func(control *transport.Conn) error {
		byScope := map[Scope][]*order{}
		for _, o := range batch {
			o.thread, o.err = control.ThreadOf(control, &o.victim.Facts)
			if o.err == nil {
				byScope[o.scope] = append(byScope[o.scope], o)
			}
		}
		c.kill(control, byScope[Query])
		c.kill(control, byScope[Connection])
		look(control, byScope[""])
		return nil
	})
	for _, o := range batch {
		if err == nil && o.err != nil && control.Lost(o.err) {
			err = o.err
		}
	}
	return err
}

// kill sends kills of one scope in one flight where it can. Each gets its own reply.
func (c *Control) kill(control *transport.Conn, kills []*order) {
	if kills == nil {
		return
	}
	if err := c.checkKills(control, kills[0].scope); err != nil {
		for _, o := range kills {
			o.err = unreachable{err}
		}
		return
	}
	targets := make([]dialect.Target, len(kills))
	for i, o := range kills {
		targets[i] = dialect.Target{Thread: o.thread, Exact: o.exact}
	}
	for i, err := range control.Kill(control.Each, string(kills[0].scope), targets) {
		spared := errors.Is(err, dialect.ErrSpared)
		if err != nil && !spared && dialect.Number(err) == 0 {
			err = fmt.Errorf("no reply to a kill: %w", err)
		}
		if !spared {
			c.kills.Add(1)
		}
		kills[i].sent, kills[i].err = !spared, err
	}
}

func look(control *transport.Conn, looks []*order) {
	if looks == nil {
		return
	}
	ids := make([]string, len(looks))
	for i, o := range looks {
		ids[i] = strconv.FormatUint(o.thread, 10)
	}
	rows, err := control.Select("SELECT id AS id FROM information_schema.processlist WHERE id IN (" + strings.Join(ids, ",") + ") LIMIT " + strconv.Itoa(len(ids)))
	for i, o := range looks {
		o.running, o.err = slices.ContainsFunc(rows, func(row dialect.Row) bool { return row["id"] == ids[i] }), err
	}
}

// unreachable is the error of an order for which no control connection could be had.
type unreachable struct{ error }

func (e unreachable) Unwrap() error { return e.error }
