package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/move"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/roles"
	"github.com/caelus/caelus/internal/route"
)

var errNoSchemaToDrop = &mysql.MySQLError{Number: 1008}

// Drop stops a target's leases, whose locks would block it, and drops its schema and its role.
// The role goes last, so that a tenant whose schema the server keeps can go on using it.
func Drop(ctx context.Context, target *route.Target) error {
	at, err := target.Place(ctx)
	if err != nil {
		return err
	}
	// A call that is bound to fail must not stop anyone's work.
	if err := errors.Join(ctx.Err(), needAdminRole(at.Host)); err != nil {
		return err
	}
	resume, err := target.Interrupt(ctx)
	if err != nil {
		return err
	}
	defer resume()
	at, err = target.Place(ctx) // it may have moved before the pause began
	if err != nil {
		return err
	}
	for _, server := range target.Directory().Fleet.Members() {
		server.RecycleSchema(at.Schema)
	}
	return change(ctx, at, func(q roles.Query) error {
		// Dropping an old copy would lift its fence, and report a deletion while the data lives on.
		moving, err := move.Involves(q, at.Schema.Name)
		if err != nil {
			return err
		}
		if moving {
			return fmt.Errorf("caelus: schema %q was not dropped: it is being moved, or has left host %s; finish the move, and drop it where it lives",
				at.Schema.Name, at.Host.Plan().Name)
		}
		if err := refuseReferenced(q, at.Schema.Name); err != nil {
			return fmt.Errorf("caelus: schema %q was not dropped: %w", at.Schema.Name, err)
		}
		return dropWithRole(q, at)
	})
}

func dropWithRole(q roles.Query, at route.Place) error {
	_, absent := q("DROP DATABASE " + roles.Quote(at.Schema.Name))
	if absent != nil && !errors.Is(absent, errNoSchemaToDrop) {
		return absent
	}
	// A role alone is what an earlier attempt left.
	hadRole, err := roles.Drop(q, at.Host.Plan(), at.Schema.Name)
	if err != nil || hadRole || absent == nil {
		return err
	}
	return fmt.Errorf("%w %q: %w", placement.ErrUnknownSchema, at.Schema.Name, absent)
}
