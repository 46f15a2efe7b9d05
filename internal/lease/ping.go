package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/session"
	"github.com/caelus/caelus/internal/transport"
)

// PingHost checks a host's primary, on any connection.
func PingHost(ctx context.Context, h *fleet.Host) error {
	target := route.At(h, session.Schema{})
	loan, err := target.Borrow(ctx, session.Intent{}, fleet.Primary)
	if err != nil {
		return err
	}
	l := Lease{loan, target}
	defer l.Release()
	return l.Ping(ctx)
}

// PingAll checks every host's primary, in parallel. The error names each one that failed.
func PingAll(ctx context.Context, d *route.Directory) error {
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
	err := PingHost(ctx, h)
	var refusal *mysql.MySQLError
	switch {
	case errors.Is(err, session.ErrClosed) && !d.Closed(): // an update has removed it
		return nil
	case errors.As(err, &refusal), err != nil && err == ctx.Err(): //nolint:errorlint // only the bare ones lack the host's name
		return fmt.Errorf("caelus: host %s: %w", h.Plan().Name, err)
	}
	return err
}

// pingStagger is how long one host may keep pingInTurn from trying the next.
const pingStagger = 50 * time.Millisecond

// PingAny succeeds if any host answers, also while an update replaces them.
func PingAny(ctx context.Context, d *route.Directory) error {
	for {
		t := d.Table()
		if err := pingInTurn(ctx, t.Hosts); !errors.Is(err, session.ErrClosed) || d.Table() == t {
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
			go func(h *fleet.Host) { answers <- PingHost(ctx, h) }(hosts[asked])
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
