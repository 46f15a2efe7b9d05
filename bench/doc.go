// Package bench measures Caelus beside its peers. It holds only benchmarks; the
// command in cmd/report runs them, and README.md gives the method.
//
// A benchmark's name is its case followed by its contender, as in
// Delay/server=mysql/work=hot/delay=5ms/pool=caelus. Contenders are
// compared only within a case.
package bench
