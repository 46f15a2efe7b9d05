package outcome

import (
	"cmp"
	"strings"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

const (
	// MayWrite are the effects of a statement that is seen to be more than a plain read.
	MayWrite = sqlscan.Writes | sqlscan.CallsFunction
	// MayStore are the effects without which a statement has stored nothing, whatever routines and views there are.
	MayStore = sqlscan.NeedsSchema | sqlscan.Several | sqlscan.Commits
	// InParts are the effects of a statement of which an error may leave a part done.
	InParts = sqlscan.Calls | sqlscan.Several | sqlscan.Streams
)

// An Ending is how a statement that reached the server has ended.
type Ending struct {
	Effects sqlscan.Effects
	// InTx means that it ran in a transaction, and Commits that it can commit by itself.
	InTx, Commits bool
	HasRows       bool

	// Err is the driver's error, and Loss the caller's if the connection has not survived.
	Err, Loss error
	// Cause is why the call was interrupted, if it was, and Killed whether a kill was sent for that.
	Cause  error
	Killed bool
}

// Outcome also reports whether the statement's transaction must not go on, since its caller cannot know what it holds.
func (e *Ending) Outcome(server *dialect.Facts) (out Outcome, abortsTx bool) {
	switch {
	case e.Loss != nil:
		return e.ofLoss(server), false
	case e.Err != nil:
		return e.ofRefusal(server), false
	}
	// A kill can cut a result short, end a wait for a replica, or be swallowed, and still leave an OK.
	stored := e.Effects.Has(MayStore|sqlscan.MayCommit) && (!e.HasRows || e.Effects.Has(MayWrite))
	killMatters := e.Effects.Has(sqlscan.HidesKill|sqlscan.Calls) || stored && e.Commits
	if (!e.Killed || !killMatters) && (!e.HasRows || e.Cause == nil) {
		return OK, false
	}
	if stored && e.Commits {
		return Doubt(e.Cause), false
	}
	return Refuse(e.Cause), stored
}

func (e *Ending) ofRefusal(server *dialect.Facts) Outcome {
	switch {
	case server.Means(e.Err, dialect.MaybeCommitted) && e.Commits:
		return Doubt(e.Err)
	case !e.Killed:
		out := Refuse(e.Err)
		if server.Means(e.Err, dialect.NoTable) {
			out.Obstacle = NoTable
		}
		out.First = e.Cause == nil && !e.Effects.Has(InParts|sqlscan.Changes)
		return out
	case e.Effects.Has(sqlscan.Calls|sqlscan.Several) || e.Effects.Has(sqlscan.Commits) && e.InTx: // what came before the kill stands
		return Doubt(e.Cause)
	}
	return Refuse(e.Cause)
}

func (e *Ending) ofLoss(server *dialect.Facts) Outcome {
	switch {
	case server.Means(e.Err, dialect.Unread):
		return Refuse(e.Loss)
	case e.Effects.Has(sqlscan.Streams) && !e.Effects.Has(sqlscan.Several) && sentNoFile(e.Err):
		return Refuse(e.Err)
	case e.Commits:
		return Doubt(cmp.Or(e.Cause, e.Loss))
	}
	return Refuse(cmp.Or(e.Cause, e.Loss))
}

// sentNoFile recognises the driver's errors for a LOAD DATA whose source is not
// registered. It then sends an empty file, and closes the connection.
func sentNoFile(err error) bool {
	text := err.Error()
	return (strings.HasPrefix(text, "local file '") || strings.HasPrefix(text, "reader '")) &&
		(strings.HasSuffix(text, "' is not registered") || strings.HasSuffix(text, "' is <nil>"))
}
