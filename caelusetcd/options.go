package caelusetcd

import (
	"context"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/move"
)

// An Option changes what a function of this package does. Each ignores those that are not for it.
type Option func(*options)

type options struct {
	name      string
	force     bool
	move      move.Options
	configure []func(*caelus.Config)
}

func gather(all []Option) (o options) {
	for _, option := range all {
		option(&o)
	}
	return o
}

// WithName names a member in the list of members. The default is the host's name and the process's id.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// WithConfig has fn add to each version of the configuration what a file cannot hold, such as
// a logger, a resolver or credentials. It must not change where schemas live.
func WithConfig(fn func(*caelus.Config)) Option {
	return func(o *options) { o.configure = append(o.configure, fn) }
}

// Force lets [Publish] send existing schemas or keys elsewhere, for when their data has been
// moved by other means. Until each member has applied that version, it writes to the old place.
func Force() Option { return func(o *options) { o.force = true } }

// WithPatience says how long a move waits for the members to finish the schema's calls and
// transactions, and for one that does not answer. The default is 5 seconds.
func WithPatience(d time.Duration) Option { return func(o *options) { o.move.Patience = d } }

// WithCopy has a move copy the rows by fn, in place of mariadb-dump or mysqldump. They are still compared.
func WithCopy(fn func(context.Context, caelus.MoveTables) error) Option {
	return func(o *options) {
		o.move.Copy = func(ctx context.Context, tables move.Tables) error { return fn(ctx, caelus.MoveTables(tables)) }
	}
}

// WithProgress has a move call fn as each step begins and as rows are copied.
func WithProgress(fn func(caelus.MoveProgress)) Option {
	return func(o *options) {
		o.move.Progress = func(step move.Step, rows, total int64) {
			fn(caelus.MoveProgress{Step: string(step), Rows: rows, TotalRows: total})
		}
	}
}
