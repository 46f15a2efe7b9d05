// Package catalog creates, lists and drops the schemas of a fleet, with their roles.
package catalog

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/roles"
	"github.com/caelus/caelus/internal/route"
)

// needAdminRole refuses a host on which the account has no right to work on the catalog.
// A list would otherwise come back empty, and a migration would skip every tenant.
func needAdminRole(h *fleet.Host) error {
	if plan := h.Plan(); plan.SchemaRole != "" && plan.AdminRole == "" {
		return fmt.Errorf("caelus: host %s has schema_role, so creating, dropping and listing schemas needs admin_role", plan.Name)
	}
	return nil
}

// takeCatalog takes a connection to a host's primary, on which any admin_role is active.
func takeCatalog(ctx context.Context, h *fleet.Host) (lease.Lease, error) {
	if err := needAdminRole(h); err != nil {
		return lease.Lease{}, err
	}
	return lease.Take(fleet.WithRole(ctx, fleet.Primary), route.At(h, borrow.Catalog), borrow.PingIntent())
}

const useUTF8 = "SET character_set_client=utf8mb4, character_set_results=utf8mb4"

// change runs work on a connection whose statements can name the schema.
func change(ctx context.Context, at route.Place, work func(roles.Query) error) error {
	l, err := takeCatalog(ctx, at.Host)
	if err != nil {
		return err
	}
	defer l.Release()
	q := func(statement string) ([]string, error) { return firstColumn(ctx, l, statement) }
	plan := at.Host.Plan()
	names := at.Schema.Name + plan.SchemaRole + plan.AdminRole
	if utf8.RuneCountInString(names) < len(names) { // in another character set they would be other names
		if _, err := q(useUTF8); err != nil {
			return err
		}
	}
	return work(q)
}

func firstColumn(ctx context.Context, l lease.Lease, statement string) (column []string, err error) {
	rows, err := l.Query(ctx, &borrow.Statement{SQL: statement})
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	row := make([]driver.Value, len(rows.Columns()))
	for err = rows.Next(row); err == nil; err = rows.Next(row) {
		if text, ok := row[0].([]byte); ok {
			column = append(column, string(text))
		} else {
			column = append(column, fmt.Sprint(row[0]))
		}
	}
	if err != io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
		return nil, err
	}
	return column, nil
}
