package caelus_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/caelus/caelus"
)

// offline opens a pool that is never dialled.
func offline(t *testing.T, shards int, change func(*caelus.Config)) *caelus.Pool {
	names := []string{fmt.Sprintf("s{0..%d}", shards-1)}
	cfg := caelus.Config{Settings: caelus.Settings{DSN: "app@/"}, Shards: names, Hosts: []caelus.Host{{Addr: "db.invalid", Schemas: names}}}
	change(&cfg)
	pool, err := caelus.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pool.Close() })
	return pool
}

func wantShard(ctx context.Context, t *testing.T, pool *caelus.Pool, want int) {
	t.Helper()
	route, _ := caelus.RouteFrom(ctx)
	if shard, err := pool.Locate(ctx); err != nil || shard.Index() != want || shard.Name() != fmt.Sprint("s", want) {
		t.Errorf("%v leads to %+v, %v; want shard %d", route, shard, err, want)
	}
}

// These numbers say where users' rows are stored. They can never change.
func TestTheKeyMappingsArePinned(t *testing.T) {
	ctx := t.Context()
	for _, shards := range []int{1, 7, 128, 1000} {
		pool := offline(t, shards, func(*caelus.Config) {})
		for key, crc := range map[string]uint32{
			"": 0, "123456789": 0xCBF43926, "MySQL": 3259397556, "mysql": 2501908538, "café": 0x98AD42B5, "\x00\xff": 0x6CDBFD72,
		} {
			wantShard(caelus.WithStringKey(ctx, key), t, pool, int(crc%uint32(shards)))
		}
	}
	pool := offline(t, 1000, func(*caelus.Config) {})
	for key, shard := range map[int64]int{0: 0, 999: 999, 1000: 0, 4294967297: 297, math.MaxInt64: 807} {
		wantShard(caelus.WithIntKey(ctx, key), t, pool, shard)
	}
	for _, key := range []int64{-1, -1000, math.MinInt64} {
		if _, err := pool.Locate(caelus.WithIntKey(ctx, key)); !errors.Is(err, caelus.ErrInvalidKey) {
			t.Errorf("key %d gave %v", key, err)
		}
	}
}

func TestAKeyFunctionReplacesTheMappingButStaysInRange(t *testing.T) {
	errNoRegion := errors.New("no region")
	pool := offline(t, 4, func(c *caelus.Config) {
		c.IntKeyShard = func(key int64, _ int) (int, error) { return int(-key), nil }
		c.StringKeyShard = func(key string, shards int) (int, error) {
			if key == "" {
				return 0, errNoRegion
			}
			return len(key) % shards, nil
		}
	})
	ctx := t.Context()
	wantShard(caelus.WithIntKey(ctx, -3), t, pool, 3)
	wantShard(caelus.WithStringKey(ctx, "eu-ann"), t, pool, 2)
	for want, ctx := range map[error]context.Context{caelus.ErrUnknownShard: caelus.WithIntKey(ctx, -4), errNoRegion: caelus.WithStringKey(ctx, "")} {
		if _, err := pool.Locate(ctx); !errors.Is(err, want) {
			t.Errorf("got %v; want %v", err, want)
		}
	}
}

func TestTheLastRouteWinsAndTheRoleIsKeptApart(t *testing.T) {
	bare := t.Context()
	replica := caelus.WithReplica(caelus.WithShard(bare, 7))
	derived, cancel := context.WithCancel(caelus.WithSchema(replica, "acme"))
	defer cancel()
	for want, ctx := range map[string]context.Context{
		"no route":                bare,
		"shard 7 (replica)":       replica,
		"shard 7":                 caelus.WithPrimary(replica),
		`schema "acme" (replica)`: derived,
		"key 42":                  caelus.WithIntKey(bare, 42),
		`key "a\nb"`:              caelus.WithStringKey(bare, "a\nb"),
	} {
		if route, ok := caelus.RouteFrom(ctx); route.String() != want || ok != (ctx != bare) {
			t.Errorf("got %v, %v; want %s", route, ok, want)
		}
	}
}
