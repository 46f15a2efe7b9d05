package caelusotel_test

import (
	"log"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusotel"
)

func Example() {
	// This reports to the global providers. A *caelus.Pool can stand in place of DropIns.
	stop, err := caelusotel.Instrument(caelus.DropIns())
	if err != nil {
		log.Fatal(err)
	}

	// Run the service.

	if err := stop(); err != nil {
		log.Print(err)
	}
}
