package catalog

import (
	"context"
	"slices"

	"github.com/caelus/caelus/internal/roles"
	"github.com/caelus/caelus/internal/route"
)

// Options are a new schema's defaults. With neither, its character set is utf8mb4.
type Options struct{ CharacterSet, Collation string }

// Create makes a target's schema and its role on the primary of its host. The schema comes
// last, so one that exists is complete, and an attempt that failed can be repeated.
func Create(ctx context.Context, target *route.Target, options Options) error {
	at, err := target.Place(ctx)
	if err != nil {
		return err
	}
	return change(ctx, at, func(q roles.Query) error {
		clauses, err := options.clauses(q)
		if err != nil {
			return err
		}
		if err := roles.Make(q, at.Host.Plan(), at.Schema.Name); err != nil {
			return err
		}
		_, err = q("CREATE DATABASE " + roles.Quote(at.Schema.Name) + clauses)
		return err
	})
}

func (o Options) clauses(q roles.Query) (clauses string, err error) {
	if o == (Options{}) {
		// Naming the server's own character set would replace the server's collation with the set's default one.
		current, err := q("SELECT @@character_set_server LIMIT 1")
		if err != nil || slices.Contains(current, "utf8mb4") {
			return "", err
		}
		o.CharacterSet = "utf8mb4"
	}
	if o.CharacterSet != "" {
		clauses += " CHARACTER SET " + roles.Quote(o.CharacterSet)
	}
	if o.Collation != "" {
		clauses += " COLLATE " + roles.Quote(o.Collation)
	}
	return clauses, nil
}
