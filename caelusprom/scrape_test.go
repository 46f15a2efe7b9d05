package caelusprom_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusprom"
	"github.com/caelus/caelus/test/harness"
)

// register uses the pedantic registry, which checks each scrape against Describe.
func register(t *testing.T, source caelus.Observable, options ...caelusprom.Option) *prometheus.Registry {
	registry, collector := prometheus.NewPedanticRegistry(), caelusprom.NewCollector(source, options...)
	t.Cleanup(collector.Close)
	registry.MustRegister(collector)
	return registry
}

// samples are keyed as "name a=x b=y ". A histogram gives name_count and name_sum.
type samples map[string]float64

func scrape(t *testing.T, registry prometheus.Gatherer) samples {
	t.Helper()
	all := samples{}
	for _, family := range harness.Must(registry.Gather())(t) {
		for _, m := range family.GetMetric() {
			labels := " "
			for _, l := range m.GetLabel() {
				labels += l.GetName() + "=" + l.GetValue() + " "
			}
			if h := m.GetHistogram(); h != nil {
				all[family.GetName()+"_count"+labels] = float64(h.GetSampleCount())
				all[family.GetName()+"_sum"+labels] = h.GetSampleSum()
			} else {
				all[family.GetName()+labels] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return all
}

// find adds up the series that have every word of selector, as in "caelus_connections state=idle".
func (s samples) find(selector string) (sum float64, series int) {
next:
	for key, value := range s {
		for word := range strings.FieldsSeq(selector) {
			if !strings.Contains(" "+key, " "+word+" ") {
				continue next
			}
		}
		sum, series = sum+value, series+1
	}
	return sum, series
}

func (s samples) sum(selector string) float64 {
	sum, _ := s.find(selector)
	return sum
}

func (s samples) want(t *testing.T, want samples) {
	t.Helper()
	for selector, value := range want {
		if sum, series := s.find(selector); series == 0 || sum != value {
			t.Errorf("%s = %v in %d series; want %v", selector, sum, series, value)
		}
	}
}

func (s samples) wantSeries(t *testing.T, selector string, want int) {
	t.Helper()
	if _, series := s.find(selector); series != want {
		t.Errorf("%s has %d series; want %d", selector, series, want)
	}
}
