package main

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus"
)

// An order's ID is unique within its customer's shard.
type order struct {
	ID       int64     `json:"id"`
	Item     string    `json:"item"`
	Quantity int       `json:"quantity"`
	PlacedAt time.Time `json:"placed_at"`
}

var errKeyReused = errors.New("this Idempotency-Key was already used for a different order")

// A store is plain database/sql code: the route comes with each call's context.
// Only work on every shard needs the pool itself.
type store struct {
	pool *caelus.Pool
	db   *sql.DB
}

// maxText is the width of the text columns. They are binary so that "a" and "A" differ.
const maxText = 64

var tables = []string{
	`CREATE TABLE IF NOT EXISTS orders (
		id          BIGINT        NOT NULL AUTO_INCREMENT PRIMARY KEY,
		customer_id BIGINT        NOT NULL,
		request_key VARBINARY(64) NOT NULL,
		item        VARBINARY(64) NOT NULL,
		quantity    INT           NOT NULL,
		placed_at   DATETIME      NOT NULL,
		UNIQUE KEY (customer_id, request_key),
		KEY (customer_id, id))`,
	`CREATE TABLE IF NOT EXISTS sales (
		item     VARBINARY(64) NOT NULL PRIMARY KEY,
		quantity BIGINT        NOT NULL)`,
}

func (s *store) createTables(ctx context.Context) error {
	ctx = caelus.WithQueryTimeout(ctx, 0) // the file's limit is meant for requests
	return s.pool.ForEachShard(ctx, func(ctx context.Context, shard *caelus.Shard) error {
		for _, table := range tables {
			if _, err := shard.Exec(ctx, table); err != nil {
				return err
			}
		}
		return nil
	})
}

// place stores an order and adds it to the shard's sales, once for each key. That
// makes it safe to repeat after [caelus.ErrOutcomeUnknown]: if the first commit
// went through, the second call only returns its order.
//
// The batch is one transaction in one round trip, so the row of a popular item is
// never locked while a packet crosses the network.
func (s *store) place(ctx context.Context, customer int64, key, item string, quantity int) (o order, created bool, err error) {
	const byKey = "SELECT id, item, quantity, placed_at FROM orders WHERE customer_id = ? AND request_key = ?"
	var checkout caelus.Batch
	checkout.Exec(`INSERT INTO orders (customer_id, request_key, item, quantity, placed_at)
		VALUES (?, ?, ?, ?, UTC_TIMESTAMP()) ON DUPLICATE KEY UPDATE id = id`, customer, key, item, quantity).Affects(1)
	checkout.Exec("INSERT INTO sales VALUES (?, ?) ON DUPLICATE KEY UPDATE quantity = quantity + ?", item, quantity, quantity)
	checkout.QueryRow(byKey, customer, key).Scan(&o.ID, &o.Item, &o.Quantity, &o.PlacedAt)
	err = checkout.Run(ctx, s.db)
	if !errors.Is(err, caelus.ErrRowsAffected) {
		return o, err == nil, err
	}

	// The key already has an order, so the batch changed nothing.
	err = s.db.QueryRowContext(ctx, byKey, customer, key).Scan(&o.ID, &o.Item, &o.Quantity, &o.PlacedAt)
	if err == nil && (o.Item != item || o.Quantity != quantity) {
		err = errKeyReused
	}
	return o, false, err
}

// latest returns a customer's last hundred orders, the newest first.
func (s *store) latest(ctx context.Context, customer int64) ([]order, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT id, item, quantity, placed_at FROM orders WHERE customer_id = ? ORDER BY id DESC LIMIT 100", customer)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	orders := []order{}
	for rows.Next() {
		var o order
		if err := rows.Scan(&o.ID, &o.Item, &o.Quantity, &o.PlacedAt); err != nil {
			return nil, err
		}
		orders = append(orders, o)
	}
	return orders, rows.Err()
}

// sold adds up an item's sales over all shards. It fails if any of them does,
// since a partial sum would pass for a whole one.
func (s *store) sold(ctx context.Context, item string) (int64, error) {
	var total atomic.Int64 // the shards are read concurrently
	err := s.pool.ForEachShard(ctx, func(ctx context.Context, shard *caelus.Shard) error {
		var quantity int64
		err := shard.QueryRow(ctx, "SELECT COALESCE(SUM(quantity), 0) FROM sales WHERE item = ?", item).Scan(&quantity)
		total.Add(quantity)
		return err
	})
	return total.Load(), err
}
