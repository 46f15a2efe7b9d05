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
}

const ms = time.Millisecond

var sections = []section{acquire, {
	name: "Scale", rounds: 6, window: 150 * ms,
	targets: []target{
		{"", times(seconds, "4096x8", "4x8"), atMost(1.5)},
		{"", times(seconds, "4x256", "4x8"), atMost(1.5)},
	},
	tables: []table{{"Nanoseconds per acquire and release, by schemas x connections", []unit{nanoseconds}}},
}, {
	name: "Delay", onEachServer: true, rounds: 6, window: 170 * ms,
	targets: []target{
		{"5ms/work=reads", speedOver("interpolate"), atLeast(1.1)},
		{"5ms/work=tx", speedOver("interpolate"), atLeast(1.5)},
		{"5ms/work=hot", speedOver("interpolate"), atLeast(2.7)},
	},
	tables: endToEndTables,
}, {
	name: "Loopback", onEachServer: true, rounds: 6, window: 150 * ms,
	tables: endToEndTables,
}, {
	name: "Kept", onEachServer: true, rounds: 24, window: 250 * ms,
	targets: []target{
		{"schemas=1", speedOver("kept"), level},
		{"mariadb/schemas=4", speedOver("kept"), atLeast(0.9)},
		{"mysql/schemas=4", speedOver("kept"), atLeast(0.75)},
	},
	tables: endToEndTables[:1],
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
}, {
	name: "Worst", onEachServer: true, rounds: 6, window: 150 * ms,
	tables: []table{endToEndTables[0], endToEndTables[1], {"Round trips per operation / connections", []unit{trips, conns}}},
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

var endToEndTables = []table{
	{"Operations per second; in brackets, how many times as fast Caelus is", []unit{throughput}},
	{"p50 / p99 in ms", []unit{p50, p99}},
	{"Round trips / allocations per operation", []unit{trips, mallocs}},
}
