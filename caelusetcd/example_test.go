package caelusetcd_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
)

func ExampleJoin() {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"etcd1:2379", "etcd2:2379", "etcd3:2379"},
		// With these the client leaves a node that has fallen silent.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	member, err := caelusetcd.Join(context.Background(), client, "/shop")
	if err != nil {
		log.Print(err)
		return
	}
	defer member.Close()

	db := member.Pool().OpenDB()
	defer db.Close()
	_, err = db.ExecContext(caelus.WithSchema(context.Background(), "tenant_7"), "DELETE FROM carts WHERE expired")
	fmt.Println(err)
}

func ExampleWithConfig() {
	var client *clientv3.Client // as for Join
	member, err := caelusetcd.Join(context.Background(), client, "/shop",
		caelusetcd.WithName(os.Getenv("POD_NAME")),
		caelusetcd.WithConfig(func(cfg *caelus.Config) { cfg.Logger = slog.With("part", "database") }),
	)
	if err != nil {
		log.Print(err)
		return
	}
	defer member.Close()
}

func ExamplePublish() {
	var client *clientv3.Client // as for Join
	file := []byte(`
dsn: app:${DB_PASSWORD}@/
total_conns: 400
hosts:
  - {name: db1, addr: db1.internal, schemas: tenant_*}
`)
	if err := caelusetcd.Publish(context.Background(), client, "/shop", file); err != nil {
		log.Print(err)
	}
}

func ExampleCheck() {
	var client *clientv3.Client // as for Join
	file, err := os.ReadFile("caelus.yaml")
	if err == nil {
		err = caelusetcd.Check(context.Background(), client, "/shop", file)
	}
	if errors.Is(err, caelusetcd.ErrRelocation) {
		fmt.Println("this change needs a move:", err)
	}
}
