// The test adds the manual's functions to the end of this program, and runs it.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/caelusprom"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func main() {
	account, addr := os.Args[1], os.Args[2]
	ctx := caelus.WithSchema(context.Background(), "tenant_acme")
	pool := must(caelus.Open(ctx, caelus.Config{
		Settings: caelus.Settings{DSN: account + "@/"},
		Shards:   []string{"tenant_acme"},
		Hosts:    []caelus.Host{{Addr: addr, Schemas: []string{"tenant_*"}}},
	}))
	defer pool.Close()
	observe(pool, http.NewServeMux())
	check(must(pool.Locate(ctx)).Create(ctx))
	db := pool.OpenDB()
	must(db.ExecContext(ctx, "CREATE TABLE stock (item VARCHAR(20) PRIMARY KEY, n INT) SELECT 'tea' AS item, 0 AS n"))
	must(db.ExecContext(ctx, "CREATE TABLE orders (id SERIAL, item TEXT)"))

	fmt.Println("sold out:", errors.Is(buy(ctx, db, "tea"), caelus.ErrRowsAffected))
	check(restock(ctx, db, "tea"))
	check(buy(ctx, db, "tea"))
	var seen string
	check(db.QueryRowContext(ctx, "SELECT n FROM stock").Scan(&seen))
	fmt.Println("in stock:", seen)

	fmt.Println("orders:", must(count(ctx, db, must(save(ctx, db, "jam")))))
	fmt.Println("in all shards:", must(totalOrders(ctx, pool)))

	check(db.QueryRowContext(asUser(ctx, 42, "+02:00"), "SELECT CONCAT(@user_id, ' ', @@time_zone)").Scan(&seen))
	fmt.Println("the request sees:", seen)
}
