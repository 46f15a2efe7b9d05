package compat

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"

	"github.com/caelus/caelus"
)

// SQLX wraps a routed, shard or drop-in handle.
func SQLX(db *sql.DB) *sqlx.DB { return sqlx.NewDb(db, "mysql") }

// ItemsOf lists what a customer has ordered.
func ItemsOf(ctx context.Context, db *sqlx.DB, customer int64) (items []string, err error) {
	ctx = caelus.WithIntKey(ctx, customer)
	err = db.SelectContext(ctx, &items, "SELECT item FROM orders WHERE customer_id = ? ORDER BY id", customer)
	return items, err
}
