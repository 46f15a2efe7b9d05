package caelustest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelustest"
)

// In a test, caelustest.Start(t) takes the place of Launch and Close.
func ExampleServer_LoseNextReply() {
	server, err := caelustest.Launch(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	db, _ := sql.Open("caelus", server.DSN("orders_1"))
	defer db.Close()
	_, _ = db.Exec("CREATE TABLE orders (item TEXT)")

	server.LoseNextReply("COMMIT")
	tx, _ := db.Begin()
	_, _ = tx.Exec("INSERT INTO orders VALUES (?)", "tea")
	fmt.Println("outcome unknown:", errors.Is(tx.Commit(), caelus.ErrOutcomeUnknown))

	var orders int
	_ = db.QueryRow("SELECT COUNT(*) FROM orders").Scan(&orders)
	fmt.Println("orders:", orders)
	// Output:
	// outcome unknown: true
	// orders: 1
}

func ExampleServer_Config() {
	ctx := context.Background()
	server, err := caelustest.Launch(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	pool, _ := caelus.Open(ctx, server.Config("orders_0", "orders_1"))
	defer pool.Close()
	db := pool.OpenDB()
	defer db.Close()

	var schema string
	_ = db.QueryRowContext(caelus.WithIntKey(ctx, 7), "SELECT DATABASE()").Scan(&schema)
	fmt.Println(schema)
	// Output: orders_1
}
