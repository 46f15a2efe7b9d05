package caelus

import (
	"context"

	"github.com/caelus/caelus/internal/catalog"
)

// A CreateOption changes the schema that [Shard.Create] makes.
type CreateOption func(*catalog.Options)

// CharacterSet gives a new schema another default character set than utf8mb4.
func CharacterSet(name string) CreateOption {
	return func(o *catalog.Options) { o.CharacterSet = name }
}

// Collation gives a new schema a default collation, and with it that collation's character set.
func Collation(name string) CreateOption { return func(o *catalog.Options) { o.Collation = name } }

// Create makes the schema, empty, on the host where the configuration places it. Its
// character set is utf8mb4 unless an option says otherwise. If it exists, the error is
// the server's 1007. It also works while the schema is paused.
//
// Under schema_role it needs admin_role. It first makes the schema's role, with every
// privilege on that schema alone, and grants it to the account. It does so for a schema
// that exists too, but adds no privilege to a role that such a schema has already.
// After any other error, call it again.
func (s *Shard) Create(ctx context.Context, options ...CreateOption) error {
	var o catalog.Options
	for _, option := range options {
		option(&o)
	}
	return catalog.Create(ctx, s.target, o)
}

// Drop deletes the schema with all its data and, under schema_role, its role. It also
// works while the schema is paused.
//
// The schema's statements in progress are killed and its transactions roll back, and their
// calls fail with [ErrConnLost]. Later calls fail with [ErrUnknownSchema], and so does
// Drop itself if there is no such schema. After any other error, call it again.
//
// It refuses a schema to which another has a foreign key.
// It stops only this Pool's calls. A transaction in another process makes it wait.
// It leaves the copy that a move left on another host; see [Shard.DropLastCopy].
func (s *Shard) Drop(ctx context.Context) error { return catalog.Drop(ctx, s.target) }

// Schemas returns the sorted names of the schemas that exist on the host where the
// configuration places them. It asks every primary. If one cannot answer, the error
// names it and there is no list. Under schema_role it needs admin_role.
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
