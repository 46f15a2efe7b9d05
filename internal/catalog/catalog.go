// Package catalog creates, lists and drops the schemas of a fleet.
package catalog

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/lease"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/session"
)

func borrow(ctx context.Context, h *fleet.Host) (lease.Lease, error) {
	return lease.Take(fleet.WithRole(ctx, fleet.Primary), route.At(h, session.Catalog), session.PingIntent())
}

// Create makes a target's schema on the primary of its host.
func Create(ctx context.Context, target *route.Target) error {
	at, err := target.Place(ctx)
	if err != nil {
		return err
	}
	l, err := borrow(ctx, at.Host)
	if err != nil {
		return err
	}
	defer l.Release()
	name := at.Schema.Name
	if utf8.RuneCountInString(name) < len(name) { // in another character set it would be another name
		if _, err := l.Exec(ctx, &session.Statement{SQL: "SET character_set_client=utf8mb4"}); err != nil {
			return err
		}
	}
	_, err = l.Exec(ctx, &session.Statement{SQL: "CREATE DATABASE `" + strings.ReplaceAll(name, "`", "``") + "`"})
	return err
}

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

func schemasOn(ctx context.Context, h *fleet.Host) (names []string, err error) {
	l, err := borrow(ctx, h)
	if err != nil {
		return nil, err
	}
	defer l.Release()
	loan, _ := l.Loan()
	rows, err := l.Query(ctx, &session.Statement{SQL: loan.Session().Traits().ListSchemas()})
	if err != nil {
		return nil, err
	}
	row := make([]driver.Value, 1)
	for err = rows.Next(row); err == nil; err = rows.Next(row) {
		name, _ := row[0].([]byte)
		names = append(names, string(name))
	}
	if err != io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
		return nil, err
	}
	return names, nil
}
