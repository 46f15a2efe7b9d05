package caelusetcd

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// Publish makes a YAML file the configuration of the members under a prefix.
func Publish(ctx context.Context, client *clientv3.Client, prefix string, file []byte, options ...Option) error {
	s := store.New(client, prefix)
	if _, err := gather(options).filePlan("the file", file); err != nil {
		return err
	}
	if _, err := s.Put(ctx, s.ConfigKey(), string(file)); err != nil {
		return fmt.Errorf("caelusetcd: publish: %w", err)
	}
	return nil
}
