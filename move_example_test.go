package caelus_test

import (
	"context"
	"log"

	"github.com/caelus/caelus"
)

func ExampleShard_Move() {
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

	tenant, err := pool.Schema("tenant_acme")
	if err == nil {
		err = tenant.Move(ctx, "db2", &caelus.MoveOptions{Progress: func(p caelus.MoveProgress) {
			log.Printf("%s: %d of %d rows", p.Step, p.Rows, p.TotalRows)
		}})
	}
	if err != nil {
		log.Print(err)
		return
	}
	// Now list tenant_acme under db2 in caelus.yaml, for the other processes and the next start.
	// Once the old copy is no longer wanted:
	if err := tenant.DropOldCopy(ctx, "db1"); err != nil {
		log.Print(err)
	}
}
