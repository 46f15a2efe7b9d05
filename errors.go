package caelus

import (
	"github.com/caelus/caelus/internal/batch"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/server"
)

// The pool's errors, for [errors.Is]. An error from the server is not among them:
// it comes back as the driver's own *mysql.MySQLError.
//
// After any of this first group, the call has run nothing.
var (
	// ErrNoRoute is for a call on the routed handle whose context has no route.
	ErrNoRoute = route.ErrNoRoute
	// ErrUnknownShard is for a shard number out of range.
	ErrUnknownShard = route.ErrUnknownShard
	// ErrInvalidKey is for a key that maps to no shard, such as a negative one.
	ErrInvalidKey = route.ErrInvalidKey
	// ErrUnknownSchema is for a schema that the configuration places on no host.
	ErrUnknownSchema = placement.ErrUnknownSchema
	// ErrAmbiguousSchema is for a schema, asked for by name, that several hosts claim equally.
	ErrAmbiguousSchema = placement.ErrAmbiguousSchema
	// ErrRouteConflict is for a call that names another route than its *sql.Tx or *sql.Conn took.
	ErrRouteConflict = route.ErrRouteConflict
	// ErrReshard is for an update that would move keys, without [AllowReshard].
	ErrReshard = route.ErrReshard

	// ErrAcquireTimeout is for a wait that outlasted acquire_timeout or the context's deadline.
	ErrAcquireTimeout = server.ErrAcquireTimeout
	// ErrUnavailable is for a server that cannot be reached. It wraps the cause.
	ErrUnavailable = server.ErrUnavailable
	// ErrNoReplica is for [WithReplica] when no replica is healthy and replica_fallback is false.
	ErrNoReplica = fleet.ErrNoReplica
	// ErrSessionState is for a call that counts on what another call left on a connection.
	ErrSessionState = outcome.ErrSessionState
	// ErrRoleSwitch is for a text that, under schema_role, could make another role active or grant one.
	ErrRoleSwitch = outcome.ErrRoleSwitch
	// ErrBusy is for a call on a connection whose rows are still open, or a second transaction on it.
	ErrBusy = outcome.ErrBusy
	// ErrReleased is for a [Conn] that is used after [Conn.Release].
	ErrReleased = outcome.ErrReleased
	// ErrTxAborted is for the calls in a transaction that can only be rolled back:
	// after the server has rolled it back, as for a deadlock, whose error it wraps, or after a cancelled query that wrote.
	ErrTxAborted = outcome.ErrTxAborted
)

// ErrRowsAffected is for a [Batch] that was rolled back because a statement did not meet its [BatchResult.Affects].
var ErrRowsAffected = batch.ErrRowsAffected

// After one of these, the call may have been sent.
var (
	// ErrClosed is for a call on, or stopped by, a pool that is closed.
	ErrClosed = outcome.ErrClosed
	// ErrConnLost is for a connection that was lost after its borrower had used
	// it. Its transaction is rolled back, and every later call on it fails.
	ErrConnLost = outcome.ErrConnLost
	// ErrOutcomeUnknown marks, beside its cause, an error after which the work may or
	// may not be committed: a commit, or a statement outside a transaction, whose
	// reply was lost. Retry only work that is safe to do twice.
	ErrOutcomeUnknown = outcome.ErrUnknown
)
