package compat

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/compat/orders"
	"github.com/caelus/caelus/test/harness"
)

type sqlcStore struct {
	db *sql.DB
	*orders.Queries
}

func TestSQLCKeepsEachCustomerOnItsShard(t *testing.T) {
	for name, open := range map[string]func(context.Context, orders.DBTX) (*orders.Queries, error){
		"New":     func(_ context.Context, db orders.DBTX) (*orders.Queries, error) { return orders.New(db), nil },
		"Prepare": orders.Prepare,
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, f *fleet, w way) {
				f.createOrders()
				stores := perShard(f, w, func(db *sql.DB) sqlcStore {
					return sqlcStore{db, harness.Must(open(t.Context(), db))(t)}
				})
				eachCustomer(t, w, stores, func(ctx context.Context, s sqlcStore, customer int64) error {
					for round := range rounds {
						if err := errors.Join(s.single(ctx, customer, round), s.pairs(ctx, customer, round)); err != nil {
							return err
						}
					}
					return nil
				})
				f.wantOrders(numbered("single", "pair-a", "pair-b"))
			})
		})
	}
}

// single finds its row by an id that every shard has.
func (s sqlcStore) single(ctx context.Context, customer int64, round int) error {
	item, note := fmt.Sprint("single", round), sql.NullString{String: fmt.Sprint("for ", customer), Valid: true}
	id, err := s.AddOrder(ctx, orders.AddOrderParams{CustomerID: customer, Item: item})
	if err != nil {
		return err
	}
	changed, err := s.SetNote(ctx, orders.SetNoteParams{Note: note, ID: id})
	if err != nil {
		return err
	}
	got, err := s.GetOrder(ctx, id)
	if err == nil && (changed != 1 || got.CustomerID != customer || got.Item != item || got.Note != note || got.PlacedAt.IsZero()) {
		return fmt.Errorf("after changing %d rows, order %d reads as %+v", changed, id, got)
	}
	return err
}

func (s sqlcStore) pairs(ctx context.Context, customer int64, round int) error {
	a, b := fmt.Sprint("pair-a", round), fmt.Sprint("pair-b", round)
	if err := PlaceOrders(context.Background(), s.db, s.Queries, customer, a, b); err != nil {
		return err
	}
	if err := PlaceOrders(context.Background(), s.db, s.Queries, customer, "rolled-back", a); harness.Number(err) != errDuplicate {
		return fmt.Errorf("a duplicate gave %w", err)
	}
	found, err := s.FindItems(ctx, orders.FindItemsParams{CustomerID: customer, Items: []string{a, b, "rolled-back"}})
	return errors.Join(err, sameItems(found, []string{a, b}))
}

func TestSQLCQueriesInATransactionCannotLeaveItsShard(t *testing.T) {
	f := newFleet(t)
	f.createOrders()
	q := harness.Must(orders.Prepare(t.Context(), f.routed))(t)
	defer q.Close()
	tx := harness.Must(f.routed.BeginTx(caelus.WithIntKey(t.Context(), 1), nil))(t)
	_, err := q.WithTx(tx).AddOrder(caelus.WithIntKey(t.Context(), 2), orders.AddOrderParams{CustomerID: 2, Item: "astray"})
	harness.WantError(t, err, caelus.ErrRouteConflict)
	harness.Check(t, tx.Commit())
	f.wantOrders(nil)
}
