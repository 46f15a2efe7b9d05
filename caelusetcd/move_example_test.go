package caelusetcd_test

import (
	"context"
	"log"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd"
)

func ExampleMove() {
	ctx := context.Background()
	client, err := clientv3.NewFromURL("127.0.0.1:2379")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	if err := caelusetcd.Move(ctx, client, "/shop", "tenant_7", "db2"); err != nil {
		log.Print(err)
		return
	}
	// Once the old copy is no longer wanted:
	if err := caelusetcd.DropOldCopy(ctx, client, "/shop", "tenant_7", "db1"); err != nil {
		log.Print(err)
	}
}

// Any process can finish the moves whose movers have gone.
func ExampleResumeMove() {
	ctx := context.Background()
	client, err := clientv3.NewFromURL("127.0.0.1:2379")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	moves, err := caelusetcd.Moves(ctx, client, "/shop")
	if err != nil {
		log.Print(err)
	}
	for _, m := range moves {
		if !m.Abandoned {
			continue
		}
		if err := caelusetcd.ResumeMove(ctx, client, "/shop", m.Schema); err != nil {
			log.Print(err)
		}
	}
}
