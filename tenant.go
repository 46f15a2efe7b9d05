package caelus

import (
	"context"

	"github.com/caelus/caelus/internal/catalog"
)

// Create makes the schema, empty, on the host where the configuration places it. If it
// exists, the error is the server's 1007. It also works while the schema is paused.
func (s *Shard) Create(ctx context.Context) error { return catalog.Create(ctx, s.target) }

// Schemas returns the sorted names of the schemas that exist on the host where the
// configuration places them. It asks every primary. If one cannot answer, the error
// names it and there is no list.
func (p *Pool) Schemas(ctx context.Context) ([]string, error) {
	return catalog.List(ctx, p.routes.Table())
}

// Pause holds the schema's new calls until resume is called, and returns when its calls
// and transactions in progress have ended. Use it to move a schema to another host.
//
// A held call waits for as long as its context allows, whatever acquire_timeout is, and
// then goes wherever the schema lives by then. Other schemas are not affected.
//
// If ctx ends first, Pause stops what is left: statements are killed, transactions roll
// back, and their calls fail with [ErrConnLost]. It then succeeds too. After an error, as
// when a statement cannot be stopped, the schema is not paused.
//
// Pause covers this Pool alone. Other processes and drop-in handles go on writing.
// Pauses may overlap, and resume is never nil and may be called more than once.
func (s *Shard) Pause(ctx context.Context) (resume func(), err error) { return s.target.Pause(ctx) }
