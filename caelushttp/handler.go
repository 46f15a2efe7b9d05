// Package caelushttp serves a live, read-only status page for a pool: what is wrong
// and since when, each server's connections, the busiest and the most delayed schemas,
// and who holds each connection.
//
// The page has no login of its own, and shows addresses, schema names and the
// shape of statements. Mount it where you would mount net/http/pprof.
package caelushttp

import (
	"encoding/json"
	"net/http"

	"github.com/caelus/caelus"
)

// Handler returns the status page of a [*caelus.Pool] or of [caelus.DropIns]. It
// answers GET and HEAD at any path, with JSON if the query has format=json.
//
// It costs the pool nothing until it is asked. From then until a minute after the
// last request, it counts statements by schema. Each request also runs [caelus.Pool.CheckServers].
func Handler(source caelus.Observable) http.Handler {
	return &handler{source: source, schemas: schemaWatch{source: source}}
}

type checker interface{ CheckServers() }

type handler struct {
	source  caelus.Observable
	schemas schemaWatch
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the status page is read-only: use GET or HEAD", http.StatusMethodNotAllowed)
		return
	}
	var write func(status) error
	switch r.URL.Query().Get("format") {
	case "", "html":
		header.Set("Content-Type", "text/html; charset=utf-8")
		write = func(s status) error { return writePage(w, s) }
	case "json":
		header.Set("Content-Type", "application/json")
		write = func(s status) error { return json.NewEncoder(w).Encode(s) }
	default:
		http.Error(w, "format must be html or json", http.StatusBadRequest)
		return
	}
	if r.Method == http.MethodGet {
		if source, ok := h.source.(checker); ok {
			source.CheckServers()
		}
		// It fails only when the client has left.
		_ = write(newStatus(h.source.Stats(), h.schemas.counts(), h.source.Holders()))
	}
}
