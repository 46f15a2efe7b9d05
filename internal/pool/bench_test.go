package pool

import "testing"

func BenchmarkAcquireRelease(b *testing.B) {
	r := newRig(b, limits(32))
	defer r.drain()
	releaseAll(r.takeMany(32))
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			r.Release(r.TryAcquire(Preference{}))
		}
	})
}
