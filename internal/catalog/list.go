package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/caelus/caelus/internal/fleet"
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
	l, err := borrow(ctx, h)
	if err != nil {
		return nil, err
	}
	defer l.Release()
	loan, _ := l.Loan()
	return firstColumn(ctx, l, loan.Session().Traits().ListSchemas())
}
