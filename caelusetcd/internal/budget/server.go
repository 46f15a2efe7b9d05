package budget

import (
	"context"
	"time"
)

// A Server is one member's pool for one database server.
type Server interface {
	// SetCeiling bounds the pooled connections.
	SetCeiling(n int)
	// Usage is asked several times a second.
	Usage() Usage
	// Threads returns the server's ids of all the connections, the control connection included.
	Threads() []uint64

	// Claim reports whether a named lock is held, and takes it on the control connection if take agrees.
	Claim(ctx context.Context, lock string, take func(restarted bool) bool) (Claim, error)
	// Release closes the control connection.
	Release(ctx context.Context) error
	// Inspect looks for named locks and for connections. Unless the control connection
	// may be used, it opens another for the moment.
	Inspect(ctx context.Context, locks []string, useControl bool) (Inspection, error)
}

// Usage counts a server's pooled connections.
type Usage struct {
	// Open are those that the pool has, and Held all that the server may be counting.
	Open, Held int
	// Load is how many would leave nobody waiting.
	Load int
	// Most is the member's own cap, or zero for none.
	Most int
	// Closed is set once the pool has no connection, and will have none.
	Closed bool
}

// A Claim is what a server said of a member's lock.
type Claim struct {
	Held bool
	// Client is the member's user@host.
	Client string
	// Renew is how soon the control connection must be used again to stay open.
	Renew time.Duration
}

// An Inspection is what a server shows of other members.
type Inspection struct {
	Held    map[string]bool // by lock
	Threads []Thread
}

// A Thread is a connection, as its server lists it.
type Thread struct {
	ID     uint64
	Client string // user@host
}
