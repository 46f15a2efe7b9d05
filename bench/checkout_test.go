package bench

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

// A checkout takes one of an item if there is any, and stores an order with its lines.
const (
	takeSQL  = "UPDATE stock SET n=n-? WHERE item=? AND n>=?"
	orderSQL = "INSERT INTO orders (item, customer) VALUES (?, ?)"
	lineSQL  = "INSERT INTO order_lines (order_id, position, label) VALUES (LAST_INSERT_ID(), ?, ?)"

	linesInOrder = 3
	customer     = "a customer's name"

	shopSQL = `USE %s; DROP TABLE IF EXISTS stock, orders, order_lines;
CREATE TABLE stock (item INT PRIMARY KEY, n INT NOT NULL);
CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, item INT, customer VARCHAR(64));
CREATE TABLE order_lines (order_id INT, position INT, label VARCHAR(64), PRIMARY KEY (order_id, position));
INSERT INTO stock SELECT id, %d FROM t`
)

var errSoldOut = errors.New("sold out")

type checkout func(ctx context.Context, db *sql.DB, item int) error

// BenchmarkCheckout sets a Batch beside the same transaction statement by statement, and as a hand-made text.
func BenchmarkCheckout(b *testing.B) {
	const plenty = 1 << 30
	for _, c := range []struct {
		name           string
		schemas, stock int
		item           func(*worker) int
	}{
		{"different", 4, plenty, func(w *worker) int { return w.id }},
		{"one", 1, plenty, func(*worker) int { return 0 }},
		{"sold-out", 4, 3, func(w *worker) int { return w.id }},
	} {
		var stocked bool
		with := func(f form, buy checkout) contender {
			return contender{f.name, func(t testing.TB, l *link) operation {
				clients := f.open(t, l, size{schemas: c.schemas, conns: workers, perSchema: workers})
				if !stocked {
					stocked = true
					openShops(t, clients, c.stock)
				}
				return func(w *worker) error {
					ctx, cancel := callContext(true)
					defer cancel()
					if err := buy(ctx, w.pick(clients).db, c.item(w)); !errors.Is(err, errSoldOut) || c.stock == plenty {
						return err
					}
					return nil
				}
			}}
		}
		contest{workers: workers, warmUp: 8, settle: 100 * time.Millisecond, delays: []time.Duration{near, far}}.run(b, "items="+c.name,
			with(dropIn, asBatch), with(form{name: "caelus-tx", layout: shared}, asTransaction),
			with(stock, asTransaction), with(interpolate, asTransaction),
			with(form{name: "one-text", layout: perSchema, params: interpolating + "&multiStatements=true"}, asOneText))
	}
}

// openShops stocks each item, and checks the books when the contest ends.
func openShops(t testing.TB, clients []client, stock int) {
	owner := openOwner(t)
	for _, c := range clients {
		harness.Must(owner.Exec(fmt.Sprintf(shopSQL, c.schema, stock)))(t)
	}
	t.Cleanup(func() {
		defer owner.Close()
		for _, c := range clients {
			var sold, least, orders, lines int
			harness.Check(t, owner.QueryRow(fmt.Sprintf("SELECT SUM(%[2]d-n), MIN(n), (SELECT COUNT(*) FROM %[1]s.orders), "+
				"(SELECT COUNT(*) FROM %[1]s.order_lines) FROM %[1]s.stock", c.schema, stock)).Scan(&sold, &least, &orders, &lines))
			if sold == 0 || least < 0 || orders != sold || lines != linesInOrder*sold {
				t.Errorf("%s has sold %d, with %d orders and %d lines, and its lowest stock is %d", c.schema, sold, orders, lines, least)
			}
		}
	})
}

func asBatch(ctx context.Context, db *sql.DB, item int) error {
	var b caelus.Batch
	b.Exec(takeSQL, 1, item, 1).Affects(1)
	b.Exec(orderSQL, item, customer)
	for i := range linesInOrder {
		b.Exec(lineSQL, i, "a line")
	}
	err := b.Run(ctx, db)
	if errors.Is(err, caelus.ErrRowsAffected) {
		return errSoldOut
	}
	return err
}

func asTransaction(ctx context.Context, db *sql.DB, item int) error {
	c := client{db: db}
	return c.inTransaction(ctx, func(tx *sql.Tx) error {
		taken, err := tx.ExecContext(ctx, takeSQL, 1, item, 1)
		if err != nil {
			return err
		}
		if n, _ := taken.RowsAffected(); n != 1 { // the driver's results give no errors
			return errSoldOut
		}
		_, err = tx.ExecContext(ctx, orderSQL, item, customer)
		for i := 0; i < linesInOrder && err == nil; i++ {
			_, err = tx.ExecContext(ctx, lineSQL, i, "a line")
		}
		return err
	})
}

var oneText = "START TRANSACTION;" + takeSQL + ";SET sql_warnings=IF(ROW_COUNT()=1,@@sql_warnings,2);" + orderSQL +
	strings.Repeat(";"+lineSQL, linesInOrder) + ";COMMIT"

// asOneText is what a careful team could write for the stock driver. It needs a connection of its own, to roll back on.
func asOneText(ctx context.Context, db *sql.DB, item int) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	args := []any{1, item, 1, item, customer}
	for i := range linesInOrder {
		args = append(args, i, "a line")
	}
	if _, err = conn.ExecContext(ctx, oneText, args...); err == nil {
		return nil
	}
	if harness.Number(err) == 1231 {
		err = errSoldOut
	}
	_, rollbackErr := conn.ExecContext(ctx, "ROLLBACK")
	return errors.Join(err, rollbackErr)
}
