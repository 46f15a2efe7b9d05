package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/roles"
	"github.com/caelus/caelus/internal/route"
)

// List returns the schemas that exist where the table places them, sorted.
func List(ctx context.Context, t *route.Table) ([]string, error) {
	found, errs := make([][]string, len(t.Hosts)), make([]error, len(t.Hosts))
	var lists sync.WaitGroup
	for i, h := range t.Hosts {
		lists.Go(func() {
			names, err := schemasOn(ctx, h)
			if err == nil {
				found[i], err = t.PlacedOn(ctx, i, names)
			}
			if err == nil && len(found[i]) == 0 && h.Plan().AdminRole != "" {
				err = checkSight(ctx, h)
			}
			if err != nil {
				errs[i] = fmt.Errorf("caelus: listing the schemas of host %s: %w", h.Plan().Name, err)
			}
		})
	}
	lists.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	all := slices.Concat(found...)
	slices.Sort(all)
	return slices.Compact(all), nil
}

func schemasOn(ctx context.Context, h *fleet.Host) ([]string, error) {
	l, err := takeCatalog(ctx, h)
	if err != nil {
		return nil, err
	}
	defer l.Release()
	loan, _ := l.Loan()
	return firstColumn(ctx, l, loan.Session().Traits().ListSchemas())
}

// checkSight tells a host that has no tenants from one whose admin_role cannot see them.
func checkSight(ctx context.Context, h *fleet.Host) error {
	l, err := takeCatalog(ctx, h)
	if err != nil {
		return err
	}
	defer l.Release()
	q := func(statement string) ([]string, error) { return firstColumn(ctx, l, statement) }
	for _, pattern := range h.Plan().Patterns {
		denied, err := roles.Denied(q, strings.Replace(pattern, "*", "any", 1))
		if err != nil {
			return err
		}
		if denied {
			return fmt.Errorf("admin_role %q may not see the schemas %s; run caelus check", h.Plan().AdminRole, pattern)
		}
	}
	return nil
}
