package caelus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/server"
)

// Ping checks every host's primary, in parallel. The error names each one that failed.
func (p *Pool) Ping(ctx context.Context) error {
	hosts := p.table.Load().hosts
	errs := make([]error, len(hosts))
	var pings sync.WaitGroup
	for i, h := range hosts {
		pings.Go(func() { errs[i] = p.ping(ctx, h) })
	}
	pings.Wait()
	return errors.Join(errs...)
}

func (p *Pool) ping(ctx context.Context, h *server.Host) error {
	err := h.Ping(ctx)
	var refusal *mysql.MySQLError
	switch {
	case errors.Is(err, ErrClosed) && !p.closed.Load(): // an update has removed it
		return nil
	case errors.As(err, &refusal), err != nil && err == ctx.Err(): //nolint:errorlint // only the bare ones lack the host's name
		return fmt.Errorf("caelus: host %s: %w", h.Plan().Name, err)
	}
	return err
}

// pingStagger is how long one host may keep pingInTurn from trying the next.
const pingStagger = 50 * time.Millisecond

// pingAny succeeds if any host answers, also while an update replaces them.
func (p *Pool) pingAny(ctx context.Context) error {
	for {
		t := p.table.Load()
		if err := pingInTurn(ctx, t.hosts); !errors.Is(err, ErrClosed) || p.table.Load() == t {
			return err
		}
	}
}

// pingInTurn stops at the first answer. It does not ask all at once, since a health
// check should not keep a connection open to every host.
func pingInTurn(ctx context.Context, hosts []*server.Host) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan error, len(hosts))
	var errs []error
	for asked := 0; len(errs) < len(hosts); {
		var next <-chan time.Time
		if asked < len(hosts) {
			go func(h *server.Host) { answers <- h.Ping(ctx) }(hosts[asked])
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
