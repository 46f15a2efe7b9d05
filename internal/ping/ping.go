// Package ping checks a fleet's hosts.
package ping

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/transport"
)

// Host checks a host's primary, on any connection.
func Host(ctx context.Context, h *fleet.Host) error {
	l, err := lease.TakeWith(fleet.WithRole(ctx, fleet.Primary), route.At(h, borrow.Schema{}), borrow.Intent{}, nil)
	if err != nil {
		return err
	}
	defer l.Release()
	return l.Ping(ctx)
}

// All checks every host's primary, in parallel. The error names each one that failed.
func All(ctx context.Context, d *route.Directory) error {
	return errors.Join(pingEach(ctx, d, d.Table().Hosts)...)
}

// CheckRoles fails if a host that has schema_role cannot enforce it. One that does not answer now is checked at each dial.
func CheckRoles(ctx context.Context, d *route.Directory) error {
	hosts := slices.DeleteFunc(slices.Clone(d.Table().Hosts), func(h *fleet.Host) bool { return h.Plan().SchemaRole == "" })
	return errors.Join(slices.DeleteFunc(pingEach(ctx, d, hosts), func(err error) bool { return !errors.Is(err, transport.ErrNoRoles) })...)
}

func pingEach(ctx context.Context, d *route.Directory, hosts []*fleet.Host) []error {
	errs := make([]error, len(hosts))
	var pings sync.WaitGroup
	for i, h := range hosts {
		pings.Go(func() { errs[i] = pingAndName(ctx, d, h) })
	}
	pings.Wait()
	return errs
}

func pingAndName(ctx context.Context, d *route.Directory, h *fleet.Host) error {
	err := Host(ctx, h)
	var refusal *mysql.MySQLError
	switch {
	case errors.Is(err, outcome.ErrClosed) && !d.Closed(): // an update has removed it
		return nil
	case errors.As(err, &refusal), err != nil && err == ctx.Err(): //nolint:errorlint // only the bare ones lack the host's name
		return fmt.Errorf("caelus: host %s: %w", h.Plan().Name, err)
	}
	return err
}

// pingStagger is how long one host may keep pingInTurn from trying the next.
const pingStagger = 50 * time.Millisecond

// Any succeeds if any host answers, also while an update replaces them.
func Any(ctx context.Context, d *route.Directory) error {
	for {
		t := d.Table()
		if err := pingInTurn(ctx, t.Hosts); !errors.Is(err, outcome.ErrClosed) || d.Table() == t {
			return err
		}
	}
}

// pingInTurn stops at the first answer. It does not ask all at once, since a health
// check should not keep a connection open to every host.
func pingInTurn(ctx context.Context, hosts []*fleet.Host) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan error, len(hosts))
	var errs []error
	for asked := 0; len(errs) < len(hosts); {
		var next <-chan time.Time
		if asked < len(hosts) {
			go func(h *fleet.Host) { answers <- Host(ctx, h) }(hosts[asked])
			asked, next = asked+1, time.After(pingStagger)
		}
		select {
		case err := <-answers:
			if err == nil {
				return nil
			}
			errs = append(errs, err)
		case <-next:
		}
	}
	if len(errs) == 1 {
		return errs[0] // as it is, since it may be the server's
	}
	return errors.Join(errs...)
}
