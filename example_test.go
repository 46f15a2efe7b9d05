package caelus_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelustest"
)

// Changing the driver's name is enough. Handles whose DSNs differ only in their
// schema share one pool.
func Example_dropIn() {
	db, err := sql.Open("caelus", "app:pw@tcp(db1:3306)/orders_7?parseTime=true&pool_max_conns=8")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	var total int
	err = db.QueryRow("SELECT total FROM orders WHERE id = ?", 42).Scan(&total)
	fmt.Println(total, err)
}

func ExamplePool_OpenDB() {
	ctx := context.Background()
	cfg, err := caelus.LoadConfig("caelus.yaml")
	if err != nil {
		log.Fatal(err)
	}
	pool, err := caelus.Open(ctx, cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	db := pool.OpenDB()
	defer db.Close()

	const userID = 1042
	var orders int
	err = db.QueryRowContext(caelus.WithIntKey(ctx, userID), "SELECT COUNT(*) FROM orders WHERE user_id = ?", userID).Scan(&orders)
	fmt.Println(orders, err)
}

func exampleConfig() caelus.Config {
	return caelus.Config{
		Settings: caelus.Settings{DSN: "app:pw@/?parseTime=true", MaxConns: 8, QueryTimeout: 5 * time.Second},
		Shards:   []string{"orders_{0..7}"},
		Hosts: []caelus.Host{
			{Name: "db1", Addr: "db1.example:3306", Schemas: []string{"orders_{0..3}"}},
			{Name: "db2", Addr: "db2.example:3306", Schemas: []string{"orders_{4..7}", "tenant_*"}},
		},
	}
}

func examplePool() *caelus.Pool {
	pool, err := caelus.Open(context.Background(), exampleConfig())
	if err != nil {
		log.Fatal(err)
	}
	return pool
}

func ExamplePool_Locate() {
	pool := examplePool()
	defer pool.Close()

	ctx := caelus.WithIntKey(context.Background(), 1042)
	route, _ := caelus.RouteFrom(ctx)
	if shard, err := pool.Locate(ctx); err == nil {
		fmt.Println(route, "is in", shard.Name())
	}
	// Output: key 1042 is in orders_2
}

func ExampleShard_Acquire() {
	ctx, pool := context.Background(), examplePool()
	defer pool.Close()

	shard, err := pool.Schema("tenant_acme")
	if err != nil {
		log.Print(err)
		return
	}
	conn, err := shard.Acquire(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Release()

	// The variable lasts until Release, and reaches no other borrower.
	if _, err = conn.Exec(ctx, "SET foreign_key_checks = 0"); err == nil {
		_, err = conn.Exec(ctx, "DELETE FROM carts WHERE updated < ?", time.Now().AddDate(0, -1, 0))
	}
	fmt.Println(err)
}

func ExampleShard_Begin() {
	ctx, pool := context.Background(), examplePool()
	defer pool.Close()

	ship := func(shard *caelus.Shard, order int) error {
		tx, err := shard.Begin(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		if _, err := tx.Exec(ctx, "UPDATE orders SET state = 'shipped' WHERE id = ?", order); err != nil {
			return err
		}
		return tx.Commit(ctx)
	}
	if shard, err := pool.Shard(7); err == nil {
		fmt.Println(ship(shard, 42))
	}
}

func ExamplePool_ForEachShard() {
	pool := examplePool()
	defer pool.Close()

	var total atomic.Int64
	err := pool.ForEachShard(caelus.WithReplica(context.Background()), func(ctx context.Context, shard *caelus.Shard) error {
		var n int64
		err := shard.QueryRow(ctx, "SELECT COUNT(*) FROM orders").Scan(&n)
		total.Add(n)
		return err
	})
	fmt.Println(total.Load(), err)
}

func ExamplePool_Update() {
	pool := examplePool()
	defer pool.Close()

	moved := exampleConfig()
	moved.Hosts[0].Schemas = []string{"orders_{0..4}"}
	moved.Hosts[1].Schemas = []string{"orders_{5..7}", "tenant_*"}
	fmt.Println(pool.Update(moved))

	moved.Shards = []string{"orders_{0..3}"}
	fmt.Println(pool.Update(moved))
	// Output:
	// <nil>
	// caelus: the update would move keys: it has 4 shards in place of 8; pass AllowReshard if that is meant
}

func ExampleWithVars() {
	pool := examplePool()
	defer pool.Close()
	db := pool.OpenDB()
	defer db.Close()

	ctx := caelus.WithVars(caelus.WithIntKey(context.Background(), 1042), map[string]any{"@user_id": 42, "autocommit": 0})
	_, err := db.ExecContext(ctx, "DELETE FROM carts")
	fmt.Println(err)
	// Output: caelus: WithVars: "autocommit": the pool owns this variable; use a transaction
}

func ExampleWithWrites() {
	pool := examplePool()
	defer pool.Close()
	db := pool.OpenDB()
	defer db.Close()

	var seen caelus.Writes
	ctx := caelus.WithWrites(caelus.WithIntKey(context.Background(), 1042), &seen)
	_, err := db.ExecContext(ctx, "UPDATE orders SET state = 'paid' WHERE id = ?", 7)
	if err == nil {
		var state string // "paid", however far behind the replicas are
		err = db.QueryRowContext(caelus.WithReplica(ctx), "SELECT state FROM orders WHERE id = ?", 7).Scan(&state)
	}
	fmt.Println(err)
}

func ExampleShard_Pause() {
	ctx, pool := context.Background(), examplePool()
	defer pool.Close()
	tenant, err := pool.Schema("tenant_acme")
	if err != nil {
		log.Print(err)
		return
	}
	resume, err := tenant.Pause(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	defer resume()
	fmt.Println("paused:", pool.Stats().Paused)

	// Restore the tenant from a backup here. This pool's calls to it wait until resume.

	// Output: paused: [tenant_acme]
}

// throwawayShop returns a handle on a server of its own, with one tea in stock.
func throwawayShop(ctx context.Context) (server *caelustest.Server, db *sql.DB, stop func()) {
	server, err := caelustest.Launch(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if db, err = sql.Open("caelus", server.DSN("shop")); err != nil {
		log.Fatal(err)
	}
	_, err = server.Admin.ExecContext(ctx, `CREATE TABLE shop.orders (id SERIAL, item TEXT);
		CREATE TABLE shop.stock (item VARCHAR(20) PRIMARY KEY, n INT); INSERT INTO shop.stock VALUES ('tea', 1)`)
	if err != nil {
		log.Fatal(err)
	}
	return server, db, func() { _ = db.Close(); server.Close() }
}

func ExampleBatch() {
	ctx := context.Background()
	_, db, stop := throwawayShop(ctx)
	defer stop()

	for range 2 {
		var b caelus.Batch
		var left int
		b.Exec("UPDATE stock SET n = n - 1 WHERE item = ? AND n > 0", "tea").Affects(1)
		order := b.Exec("INSERT INTO orders (item) VALUES (?)", "tea")
		row := b.QueryRow("SELECT n FROM stock WHERE item = ?", "tea").Scan(&left)

		if err := b.Run(ctx, db); err != nil {
			fmt.Println("sold out:", errors.Is(err, caelus.ErrRowsAffected))
			continue
		}
		// The order is committed, even if the query found no row.
		id, _ := order.LastInsertId()
		fmt.Println("order:", id, "left:", left, row.Err())
	}
	// Output:
	// order: 1 left: 0 <nil>
	// sold out: true
}

func ExampleInTx() {
	ctx := context.Background()
	_, db, stop := throwawayShop(ctx)
	defer stop()

	// After a deadlock the function runs again, so it starts from what it reads.
	var n int
	err := caelus.InTx(ctx, db, nil, func(tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, "SELECT n FROM stock WHERE item = ? FOR UPDATE", "tea").Scan(&n); err != nil {
			return err
		}
		n = max(2*n, 10)
		_, err := tx.ExecContext(ctx, "UPDATE stock SET n = ? WHERE item = ?", n, "tea")
		return err
	})
	fmt.Println(n, err)
	// Output: 10 <nil>
}

func ExampleSafeToRetry() {
	ctx := context.Background()
	server, db, stop := throwawayShop(ctx)
	defer stop()
	mayRetryAdding := func(item string) bool {
		_, err := db.ExecContext(ctx, "INSERT INTO stock VALUES (?, 0)", item)
		return caelus.SafeToRetry(err)
	}

	server.Down()
	fmt.Println("the server is down:", mayRetryAdding("jam"))
	server.Up()
	for db.PingContext(ctx) != nil { // the pool pauses between failed dials
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Println("a duplicate key:", mayRetryAdding("tea"))
	server.LoseNextReply("INSERT")
	fmt.Println("a lost reply:", mayRetryAdding("jam"))
	// Output:
	// the server is down: true
	// a duplicate key: false
	// a lost reply: false
}
