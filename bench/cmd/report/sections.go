package main

import "time"

// A section is one benchmark function, with its share of the run's time and what is reported of it.
type section struct {
	name         string
	onEachServer bool
	rounds       int
	window       time.Duration
	targets      []target
	tables       []table

	// oneProcess has all rounds share their pools, for cases that take seconds to open and warm.
	oneProcess bool
	// baseline is the contender that the others' speed is set against. With none, Caelus is set against each.
	baseline string
}

const ms = time.Millisecond

var sections = []section{{
	name: "Service", onEachServer: true, oneProcess: true, rounds: 12, window: 250 * ms,
	targets: []target{
		{"workers=32/prepare=server/delay=1ms", speedOver("per-tenant"), atLeast(1.2)},
		{"workers=32/prepare=server/delay=5ms", speedOver("per-tenant"), atLeast(1.6)},
		{"workers=32/prepare=server", value(trips), atMost(6.3)},
		{"workers=32/prepare=server", times(conns, "per-tenant", "caelus"), atLeast(30)},
	},
	tables: []table{
		{"Requests per second; in brackets, how many times as fast Caelus is", []unit{throughput}},
		{"Round trips per request / connections / dials per 1,000 requests", []unit{trips, conns, dials}},
		{"p50 / p99 in ms / allocations per request", []unit{p50, p99, mallocs}},
	},
}, {
	name: "Tenants", onEachServer: true, oneProcess: true, rounds: 16, window: 120 * ms,
	targets: []target{
		{"prepare=server/delay=5ms", speedOver("per-tenant"), atLeast(1.7)},
		{"mariadb/prepare=server/delay=1ms", speedOver("per-tenant"), atLeast(1.25)},
		{"mysql/prepare=server/delay=1ms", speedOver("per-tenant"), atLeast(1.05)},
		{"mariadb/prepare=server/delay=0s", speedOver("per-tenant"), atLeast(1)},
		{"mysql/prepare=server/delay=0s", speedOver("per-tenant"), atLeast(0.75)},
		{"delay=5ms", value(trips), atMost(1.05)},
	},
	tables: []table{speedTable, costTable},
}, {
	name: "Checkout", onEachServer: true, oneProcess: true, rounds: 6, window: 250 * ms,
	targets: []target{
		{"", value(trips), atMost(1.05)},
		{"items=different/delay=5ms", speedOverStock, atLeast(3.5)},
		{"items=one/delay=1ms", speedOverStock, atLeast(4.5)},
		{"items=one/delay=5ms", speedOverStock, atLeast(15)},
	},
	tables: []table{speedTable, {"Round trips per checkout", []unit{trips}}},
}, {
	name: "Audited", onEachServer: true, oneProcess: true, rounds: 6, window: 200 * ms,
	targets: []target{
		{"delay=5ms", speedOver("interpolate"), atLeast(1.5)},
		{"delay=5ms", value(trips), atMost(2.1)},
		{"delay=5ms", value(dials), atMost(0)},
	},
	tables: []table{speedTable, costTable},
}, {
	name: "Resets", onEachServer: true, oneProcess: true, rounds: 6, window: 120 * ms, baseline: "default",
	tables: []table{{"Operations per second; in brackets, the speed over `default`", []unit{throughput}}, costTable},
}, overload, acquire, {
	name: "Scale", rounds: 6, window: 150 * ms,
	targets: []target{
		{"", times(seconds, "4096x8", "4x8"), atMost(1.5)},
		{"", times(seconds, "4x256", "4x8"), atMost(1.5)},
	},
	tables: []table{{"Nanoseconds per acquire and release, by schemas x connections", []unit{nanoseconds}}},
}, {
	name: "Delay", onEachServer: true, rounds: 6, window: 170 * ms,
	targets: []target{
		{"work=reads", speedOver("interpolate"), atLeast(1.1)},
		{"work=tx", speedOver("interpolate"), atLeast(1.5)},
		{"work=hot", speedOver("interpolate"), atLeast(2.7)},
	},
	tables: endToEndTables,
}, {
	name: "Loopback", onEachServer: true, rounds: 6, window: 150 * ms,
	tables: endToEndTables,
}, {
	name: "Kept", onEachServer: true, rounds: 10, window: 200 * ms,
	targets: []target{
		{"schemas=1", speedOver("kept"), level},
		{"mariadb/schemas=4", speedOver("kept"), atLeast(0.855)},
		{"mysql/schemas=4", speedOver("kept"), atLeast(0.7125)},
	},
	tables: []table{speedTable},
}, {
	name: "Trips", onEachServer: true, rounds: 3, window: 200 * ms,
	targets: []target{
		{"=0%", value(trips), atMost(1.05)},
		{"=10%", value(trips), atMost(1.22)},
		{"=50%", value(trips), atMost(1.70)},
		{"=100%", value(trips), atMost(2.05)},
	},
	tables: []table{{"Round trips per operation", []unit{trips}}},
}, {
	name: "Allocs", rounds: 1, window: 200 * ms,
	targets: []target{
		{"query", excess(allocs, "caelus", "kept"), atMost(2)},
		{"query", excess(allocs, "caelus-kept", "kept"), atMost(2)},
		{"exec", excess(allocs, "caelus", "kept"), atMost(3)},
		{"exec", excess(allocs, "caelus-kept", "kept"), atMost(3)},
		{"", excess(allocs, "native", "kept"), below(0)},
	},
	tables: []table{{"Allocations / bytes per call", []unit{allocs, allocated}}},
}, {
	name: "Footprint", rounds: 1, window: 2500 * ms,
	targets: []target{
		{"caelus", excess(conns, "40", "4"), atMost(0)},
		{"caelus", excess(goroutines, "40", "4"), atMost(0)},
		{"caelus", heapPerSchema, atMost(256)},
		{"caelus", times(idleCPU, "40", "4"), atMost(2)},
	},
	tables: []table{{"Connections / goroutines / heap in MB / idle CPU in ms per second, by schemas on each host",
		[]unit{conns, goroutines, heap, idleCPU}}},
}, { // last, since its roles stay on the server
	name: "Roles", onEachServer: true, oneProcess: true, rounds: 10, window: 200 * ms,
	targets: []target{{"", speedOver("no-roles"), atLeast(0.9)}},
	tables:  []table{speedTable, costTable},
}}

var acquire = section{
	name: "Acquire", rounds: 6, window: 150 * ms,
	targets: []target{
		{"workers=1/", speedOver("vitess"), atLeast(3)},
		{"workers=1/", speedOver("puddle"), atLeast(3.5)},
		{"workers=1/", speedOver("hikari"), atLeast(2)},
		{"workers=8/", speedOver("vitess"), atLeast(10)},
		{"workers=8/conns=32", speedOver("channel"), atLeast(2)},
		{"yield=yes", speedOver("vitess"), above(1)},
		{"yield=yes", speedOver("puddle"), above(1)},
		{"yield=yes", times(p999, "caelus", "puddle"), atMost(1)},
		{"", value(fewMallocs), below(0.005)},
	},
	tables: []table{
		{"Nanoseconds per acquire and release; in brackets, how many times as fast Caelus is", []unit{nanoseconds}},
		{"Allocations per acquire and release", []unit{fewMallocs}},
		{"p99.9 wait in ms", []unit{p999}},
	},
}

var (
	speedTable     = table{"Operations per second; in brackets, how many times as fast Caelus is", []unit{throughput}}
	costTable      = table{"Round trips per operation / connections / dials per 1,000 operations", []unit{trips, conns, dials}}
	endToEndTables = []table{speedTable, {"Round trips / allocations per operation / p99 in ms", []unit{trips, mallocs, p99}}}
)
