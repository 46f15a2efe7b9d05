package pool

import (
	"context"
	"testing"
)

func BenchmarkAcquireRelease(b *testing.B) {
	r := newRig(b, limits(32))
	defer r.drain()
	releaseAll(r.takeMany(32))
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			r.Release(r.TryAcquire(Want{}))
		}
	})
}

// BenchmarkPark is the cost of parking a waiter and waking it, which is what
// spinBelow has to exceed.
func BenchmarkPark(b *testing.B) {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	ping, pong := &waiter[*fake]{ready: make(chan struct{}, 1)}, &waiter[*fake]{ready: make(chan struct{}, 1)}
	go func() {
		for ping.await(ctx) {
			pong.wake()
		}
	}()
	for b.Loop() {
		ping.wake()
		pong.await(ctx)
	}
}
