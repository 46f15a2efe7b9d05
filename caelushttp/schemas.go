package caelushttp

import (
	"cmp"
	"math"
	"slices"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/schemacount"
)

const (
	listedSchemas = 10
	// faintRate is the rate below which a fading figure shows as 0.
	faintRate = 0.05
)

type schema struct {
	Host     string `json:"host"`
	Schema   string `json:"schema"`
	Paused   bool   `json:"paused"`
	Borrowed int    `json:"borrowed"`
	Waiting  int    `json:"waiting"`

	Statements      float64 `json:"statements_per_second"`
	Errors          float64 `json:"errors_per_second"` // with WaitErrors
	WaitErrors      float64 `json:"wait_errors_per_second"`
	MeanRunning     float64 `json:"mean_running"`
	MeanWaiting     float64 `json:"mean_waiting"`
	MeanWaitSeconds float64 `json:"mean_wait_seconds"`
}

// allSchemas joins what the pool knows of calls in progress with the counts of
// calls that have ended. A schema that is stuck has only the former.
func allSchemas(stats caelus.Stats, counts *schemacount.Counter) []schema {
	all := each(counts.Busiest(math.MaxInt), newSchema)
	places := make(map[schemacount.Key]int, len(all))
	for i, s := range all {
		places[schemacount.Key{Host: s.Host, Schema: s.Schema}] = i
	}
	for _, now := range schemacount.Active(stats) {
		i, known := places[now.Key]
		if !known {
			i, all = len(all), append(all, schema{Host: now.Host, Schema: now.Schema})
		}
		all[i].Borrowed, all[i].Waiting = now.Borrowed, now.Waiting
	}
	for i := range all {
		_, all[i].Paused = slices.BinarySearch(stats.Paused, all[i].Schema)
	}
	return all
}

// rankSchemas ranks twice, so that an outage cannot push the busiest schema out of
// sight, nor a crowd of busy ones a schema that is stuck.
func rankSchemas(all []schema) (busiest, delayed []schema) {
	delayed = slices.DeleteFunc(slices.Clone(all), func(s schema) bool { return s.stranded() == 0 && s.MeanWaitSeconds == 0 })
	slices.SortStableFunc(delayed, func(a, b schema) int {
		return cmp.Or(cmp.Compare(b.stranded(), a.stranded()), cmp.Compare(b.MeanWaitSeconds, a.MeanWaitSeconds))
	})
	delayed = delayed[:min(len(delayed), listedSchemas)]

	slices.SortStableFunc(all, func(a, b schema) int {
		return cmp.Or(cmp.Compare(b.Statements, a.Statements), cmp.Compare(b.Borrowed, a.Borrowed))
	})
	busiest = []schema{}
	for rank, s := range all {
		if rank < listedSchemas || slices.Contains(delayed, s) {
			busiest = append(busiest, s)
		}
	}
	return busiest, delayed
}

// stranded is how many callers have no connection: those who wait, and those
// turned away in a second.
func (s schema) stranded() float64 {
	if s.WaitErrors < faintRate {
		return float64(s.Waiting)
	}
	return float64(s.Waiting) + s.WaitErrors
}

func newSchema(counted schemacount.Schema) schema {
	r := counted.Recent
	s := schema{
		Host: counted.Host, Schema: counted.Schema,
		Statements: r.Statements, Errors: r.Errors + r.WaitErrors, WaitErrors: r.WaitErrors,
		MeanRunning: r.StatementSeconds, MeanWaiting: r.WaitSeconds,
	}
	if r.Waits >= faintRate {
		s.MeanWaitSeconds = r.WaitSeconds / r.Waits
	}
	return s
}
