package compat

import (
	"context"
	"database/sql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/compat/orders"
)

//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate -f orders/sqlc.yaml

// PlaceOrders stores all of a customer's items, or none. One q, from
// orders.New(db) or orders.Prepare(ctx, db), serves every shard.
func PlaceOrders(ctx context.Context, db *sql.DB, q *orders.Queries, customer int64, items ...string) error {
	tx, err := db.BeginTx(caelus.WithIntKey(ctx, customer), nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, item := range items {
		if _, err := q.WithTx(tx).AddOrder(ctx, orders.AddOrderParams{CustomerID: customer, Item: item}); err != nil {
			return err
		}
	}
	return tx.Commit()
}
