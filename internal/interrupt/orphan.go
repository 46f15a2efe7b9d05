package interrupt

import (
	"context"
	"errors"
	"slices"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

// An Orphan is a write whose connection was lost before its reply. The server does not
// notice that while the write waits or works, so it may yet commit. It is left to run, as
// the stock driver leaves it, until someone needs its schema to be quiet.
type Orphan struct {
	control  *Control
	conn     *transport.Conn // only its exported fields, so that the buffers can be freed
	schema   string
	killable bool

	turn chan struct{} // holding its one place guards the fields below
	// suspects are the threads that have been busy in the schema at every look. They stand in
	// for the orphan's own where that is unknown, and are nil before the first look.
	suspects []uint64
	ended    bool
}

// Orphan records that the current call's statement or COMMIT may write, and lost its
// connection before the reply. It comes before End.
func (w *Watch) Orphan() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.orphan()
}

// orphan is called with mu held, during a call.
func (w *Watch) orphan() {
	if t, ok := w.victim.(target); ok && !w.orphaned {
		w.orphaned = true
		t.control.orphaned(t.conn, w.killable)
	}
}

// OnOrphan has adopt told of each orphan, while its lease lasts. schemaOf names that lease's
// schema. It must be called before the Control is used.
func (c *Control) OnOrphan(schemaOf func(*transport.Conn) string, adopt func(*Orphan)) {
	c.orphaned = func(conn *transport.Conn, killable bool) {
		adopt(&Orphan{
			control: c, conn: &transport.Conn{Facts: conn.Facts, Addr: conn.Addr, Login: conn.Login},
			schema: schemaOf(conn), killable: killable, turn: make(chan struct{}, 1),
		})
	}
}

// Schema returns the schema in which the write ran.
func (o *Orphan) Schema() string { return o.schema }

// Addr returns the address to which the write was sent.
func (o *Orphan) Addr() string { return o.conn.Addr }

// Stop kills the write where that is safe, and reports whether it has ended. It fails if the server cannot be asked.
func (o *Orphan) Stop(ctx context.Context) (ended bool, err error) { return o.check(ctx, o.killable) }

// Ended is Stop, but it leaves a write that is still running alone.
func (o *Orphan) Ended(ctx context.Context) (bool, error) { return o.check(ctx, false) }

func (o *Orphan) check(ctx context.Context, kill bool) (bool, error) {
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if o.ended {
		return true, nil
	}
	c := o.control
	if c.closing.Err() != nil { // the server has been removed from the pool
		c = NewControl(c.dial, c.lostHope)
		defer c.Close()
	}
	sameServer := func(control, victim *transport.Conn) bool {
		return control.Run.SameServer(victim.Run) && control.Login.User == victim.Login.User
	}
	err := c.with(ctx, o.conn, sameServer, func(control *transport.Conn) error {
		return c.within(ctx, control, func(control *transport.Conn) (err error) {
			o.ended, err = o.ask(c, control, kill)
			return err
		})
	})
	return o.ended, err
}

func (o *Orphan) ask(c *Control, control *transport.Conn, kill bool) (ended bool, err error) {
	if control.CanKill(&o.conn.Facts) {
		err := c.checkKills(control, Connection)
		if err == nil {
			return o.askByID(control, kill)
		}
		if !errors.Is(err, errForeignIDs) {
			return false, err
		}
	}
	if !control.Proxied && !o.conn.Proxied && control.Run.After(o.conn.Run) {
		return true, nil // the server has restarted
	}
	busy, err := control.BusyIn(control, o.schema)
	if err != nil {
		return false, err
	}
	if o.suspects == nil {
		o.suspects = busy
	}
	o.suspects = slices.DeleteFunc(o.suspects, func(id uint64) bool { return !slices.Contains(busy, id) })
	return len(o.suspects) == 0, nil
}

// askByID believes only a kill that finds no thread, since the process list hides one that runs as another definer.
func (o *Orphan) askByID(control *transport.Conn, kill bool) (ended bool, err error) {
	thread, err := control.ThreadOf(control, &o.conn.Facts)
	if errors.Is(err, dialect.ErrNoRow) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	if !kill {
		busy, err := dialect.IsBusy(control, thread)
		if busy || err != nil {
			return false, err
		}
	}
	err = control.Kill(control.Each, string(Connection), []dialect.Target{{Thread: thread}})[0]
	if errors.Is(err, dialect.ErrSpared) {
		return false, nil
	}
	o.control.kills.Add(1)
	if dialect.Means(err, dialect.NoThread|dialect.KillDenied) {
		return dialect.Means(err, dialect.NoThread), nil
	}
	return false, err
}
