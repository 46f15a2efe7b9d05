package caelusprom_test

import (
	"context"
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusprom"
)

func Example() {
	// This covers every sql.Open("caelus", dsn), whether it comes before or after.
	prometheus.MustRegister(caelusprom.NewCollector(caelus.DropIns()))
	http.Handle("/metrics", promhttp.Handler())
}

func Example_severalPools() {
	for _, name := range []string{"orders", "billing"} {
		cfg, err := caelus.LoadConfig(name + ".yaml")
		if err != nil {
			log.Fatal(err)
		}
		pool, err := caelus.Open(context.Background(), cfg)
		if err != nil {
			log.Fatal(err)
		}
		registerer := prometheus.WrapRegistererWith(prometheus.Labels{"pool": name}, prometheus.DefaultRegisterer)
		registerer.MustRegister(caelusprom.NewCollector(pool, caelusprom.PerSchema(50)))
	}
}
