package transport

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

// autocommitAfresh also commits a transaction that was begun with autocommit on.
const autocommitAfresh = "SET autocommit=0, autocommit=1"

// Options say what a connection is for. The zero Options are for the pool's own questions.
type Options struct {
	// As is a login to use in place of the plan's, if that is now another user's.
	As       *mysql.Config
	ReadOnly bool
	// Pooled is for a connection that will be lent out.
	Pooled bool
	// Trials is nil for a connection that needs no flights.
	Trials *Trials
	// Answered, if not nil, is set whenever the server answers a command.
	Answered *atomic.Bool
}

// Dial opens a connection to one of a host's addresses, with no schema and with
// autocommit on, within the DSN's timeout.
func Dial(ctx context.Context, plan *config.HostPlan, addr string, o Options) (c *Conn, err error) {
	defer func() { // a hook's panic must cost no more than this dial
		if v := recover(); v != nil {
			c, err = nil, fmt.Errorf("panic while connecting: %v", v)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, plan.DialTimeout)
	defer cancel()
	if c, err = dial(ctx, plan, addr, o); errors.Is(err, errTrialFailed) {
		c, err = dial(ctx, plan, addr, o)
	}
	// The error reaches callers, whose own context has not ended, and database/sql,
	// which acts on ErrBadConn. It must pass for neither.
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("no answer from %s within the dial timeout of %v", addr, plan.DialTimeout)
	case errors.Is(err, driver.ErrBadConn), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return nil, errors.New(err.Error())
	}
	return c, err
}

func dial(ctx context.Context, plan *config.HostPlan, addr string, o Options) (*Conn, error) {
	login, err := plan.Driver(ctx, addr)
	if err != nil {
		return nil, err
	}
	if o.As != nil && o.As.User != login.User {
		login = o.As
	}
	c := &Conn{Addr: login.Addr, Login: login, answered: o.Answered}
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	ready := false
	defer func() { // deferred because the hook may panic
		if !ready {
			c.Close()
		}
	}()
	if err := c.Within(ctx, func() error { return c.setUp(ctx, plan, o) }); err != nil {
		return nil, err
	}
	ready = true
	return c, nil
}

func (c *Conn) setUp(ctx context.Context, plan *config.HostPlan, o Options) (err error) {
	// The server's default, or its init_connect, may have left a transaction open.
	began := time.Now()
	if err := c.endTransaction(); err != nil {
		return err
	}
	c.Trip = time.Since(began)
	var hook sqlscan.SetUp
	if plan.OnConnect != nil {
		if hook, err = c.runHook(ctx, plan.OnConnect); err != nil {
			return err
		}
	}
	hints := dialect.Hints{Addr: c.Addr, Proxied: plan.BehindProxy == config.On, Direct: plan.BehindProxy == config.Off}
	if c.Facts, err = dialect.Learn(c, hints); err != nil || o.Trials == nil {
		return err
	}
	if o.Pooled {
		if err := c.readOrigin(hook); err != nil {
			return err
		}
		if err := c.checkRoles(plan); err != nil {
			return err
		}
	}
	if o.ReadOnly {
		if err := c.makeReadOnly(); err != nil {
			return err
		}
	}
	return c.allowFlights(ctx, plan, o.Trials, o.Pooled)
}

// ErrNoRoles is for a server on which schema_role cannot be enforced.
var ErrNoRoles = errors.New("schema_role cannot be enforced")

func (c *Conn) checkRoles(plan *config.HostPlan) error {
	if c.Origin.HasRoles {
		if err := c.Origin.AskRights(c, c.Product); err != nil && c.Unanswered(err) {
			return err
		}
	}
	switch {
	case plan.SchemaRole == "":
		return nil
	case c.Proxied:
		return fmt.Errorf("%w: %s may share its sessions, and so their roles, among clients", ErrNoRoles, cmp.Or(c.Proxy, "a proxy"))
	case !c.Origin.HasRoles:
		return fmt.Errorf("%w: version %s has no roles, which need MariaDB or MySQL 8", ErrNoRoles, c.Version)
	}
	return nil
}

// Unanswered reports whether err is something other than the server's refusal of a command.
func (c *Conn) Unanswered(err error) bool { return c.Lost(err) || c.Means(err, dialect.Interrupted) }

// endTransaction commits whatever is open, and turns autocommit on.
func (c *Conn) endTransaction() error {
	if err := c.Command(autocommitAfresh); err == nil || c.Lost(err) {
		return err
	}
	if err := c.Command("SET autocommit=0"); err != nil { // a proxy may take only one at a time
		return err
	}
	return c.Command("SET autocommit=1")
}
