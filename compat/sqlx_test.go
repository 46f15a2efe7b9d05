package compat

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

type sqlxOrder struct {
	ID       int64
	Customer int64 `db:"customer_id"`
	Item     string
	Note     *string
	PlacedAt time.Time `db:"placed_at"`
}

const namedInsert = "INSERT INTO orders (customer_id, item) VALUES (:customer_id, :item)"

type sqlxStore struct {
	*sqlx.DB
	insert *sqlx.NamedStmt
}

func TestSQLXKeepsEachCustomerOnItsShard(t *testing.T) {
	eachWay(t, func(t *testing.T, f *fleet, w way) {
		f.createOrders()
		stores := perShard(f, w, func(db *sql.DB) sqlxStore {
			x := SQLX(db)
			return sqlxStore{x, harness.Must(x.PrepareNamed(namedInsert))(t)}
		})
		want := numbered("prepared", "batch-a", "batch-b", "committed")
		eachCustomer(t, w, stores, func(ctx context.Context, s sqlxStore, customer int64) error {
			for round := range rounds {
				if err := s.round(ctx, customer, round); err != nil {
					return err
				}
			}
			items, err := ItemsOf(t.Context(), s.DB, customer)
			return errors.Join(err, sameItems(items, want))
		})
		f.wantOrders(want)
	})
}

func (s sqlxStore) round(ctx context.Context, customer int64, round int) error {
	order := func(name string) sqlxOrder { return sqlxOrder{Customer: customer, Item: fmt.Sprint(name, round)} }
	result, err := s.insert.ExecContext(ctx, order("prepared"))
	if err != nil {
		return err
	}
	id, _ := result.LastInsertId()
	if _, err := s.NamedExecContext(ctx, namedInsert, []sqlxOrder{order("batch-a"), order("batch-b")}); err != nil {
		return err
	}
	if err := s.inTx(ctx, order("committed"), (*sqlx.Tx).Commit); err != nil {
		return err
	}
	if err := s.inTx(ctx, order("rolled-back"), (*sqlx.Tx).Rollback); err != nil {
		return err
	}

	// Every shard has a row with this id.
	query, args, err := sqlx.In("SELECT * FROM orders WHERE id IN (?)", []int64{id, -1})
	if err != nil {
		return err
	}
	var got sqlxOrder
	if err := s.GetContext(ctx, &got, s.Rebind(query), args...); err != nil {
		return err
	}
	if got.Customer != customer || got.Item != order("prepared").Item || got.Note != nil || got.PlacedAt.IsZero() {
		return fmt.Errorf("order %d reads as %+v", id, got)
	}
	return nil
}

func (s sqlxStore) inTx(ctx context.Context, order sqlxOrder, end func(*sqlx.Tx) error) error {
	tx, err := s.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	// No context: the transaction has the route.
	if _, err := tx.NamedStmt(s.insert).Exec(order); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return end(tx)
}

func TestSQLXCallsWithoutAContextHaveNoRoute(t *testing.T) {
	f := newFleet(t)
	db := SQLX(f.routed)
	var who string
	harness.WantError(t, db.Get(&who, harness.ReadWho, 1), caelus.ErrNoRoute)
	_, err := db.Beginx()
	harness.WantError(t, err, caelus.ErrNoRoute)
}

func TestSQLXConnectsByTheDriversName(t *testing.T) {
	f := newFleet(t)
	f.createOrders()
	db := harness.Must(sqlx.Connect("caelus", f.dropInDSN(2)))(t)
	defer db.Close()
	harness.Must(db.NamedExec(namedInsert, sqlxOrder{Customer: 2, Item: "named"}))(t)
	harness.Must(db.Exec(db.Rebind("INSERT INTO orders (customer_id, item) VALUES (?, ?)"), 2, "rebound"))(t)
	f.wantColumn(2, "SELECT item FROM %s.orders ORDER BY id", "named", "rebound")
}
