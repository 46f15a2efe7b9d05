package caelushttp_test

import (
	"log"
	"net/http"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
)

func Example() {
	// A *caelus.Pool can stand in place of DropIns.
	admin := http.NewServeMux()
	admin.Handle("/debug/caelus/", caelushttp.Handler(caelus.DropIns()))

	// The page has no login, so keep it off the service's public port.
	log.Fatal(http.ListenAndServe("localhost:6060", admin))
}
