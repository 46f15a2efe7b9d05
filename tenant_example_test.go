package caelus_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelustest"
)

// throwawayPool returns a pool that admits any name, on a server of its own.
func throwawayPool(ctx context.Context) (pool *caelus.Pool, stop func()) {
	server, err := caelustest.Launch(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if pool, err = caelus.Open(ctx, server.Config()); err != nil {
		log.Fatal(err)
	}
	return pool, func() { _ = pool.Close(); server.Close() }
}

func ExampleShard_Drop() {
	ctx := context.Background()
	pool, stop := throwawayPool(ctx)
	defer stop()

	tenant, _ := pool.Schema("tenant_acme")
	fmt.Println(tenant.Create(ctx, caelus.Collation("utf8mb4_bin")))
	fmt.Println(pool.Schemas(ctx))
	fmt.Println(tenant.Drop(ctx))
	fmt.Println(pool.Schemas(ctx))
	// Output:
	// <nil>
	// [tenant_acme] <nil>
	// <nil>
	// [] <nil>
}

func ExampleOnProgress() {
	ctx := context.Background()
	pool, stop := throwawayPool(ctx)
	defer stop()

	migrate := func(_ context.Context, tenant *caelus.Shard) error {
		if tenant.Name() == "tenant_b" {
			return errors.New("the disk is full")
		}
		return nil
	}
	err := pool.ForEachSchema(ctx, []string{"tenant_a", "tenant_b", "tenant_c"}, migrate,
		caelus.OnProgress(func(p caelus.Progress) { fmt.Printf("%d of %d\n", p.Done, p.Total) }))

	var result *caelus.ForEachError
	if errors.As(err, &result) {
		fmt.Println(result)
		fmt.Println("try again:", result.Failed[0].Schema)
	}
	// Output:
	// 1 of 3
	// 2 of 3
	// 3 of 3
	// caelus: of 3 schemas, 2 succeeded, 1 failed, 0 interrupted, 0 not started
	// failed: schema "tenant_b": the disk is full
	// try again: tenant_b
}
