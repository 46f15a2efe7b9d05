// Package outcome says what became of a call, from how its statement ended. It does no I/O.
package outcome

import (
	"fmt"
)

// A Fate is what became of a call.
type Fate uint8

const (
	// Done means that it ran.
	Done Fate = iota
	// Refused means that it failed, and its error tells all: the server's or the
	// pool's refusal, a cancel that stopped it, or a loss that rolled it back.
	Refused
	// NotSent means that none of it ran, and that another attempt may succeed.
	NotSent
	// Unknown means that it may or may not have been committed.
	Unknown
)

// An Obstacle is why a call failed, where its caller may be able to do something about that.
type Obstacle uint8

const (
	// Lost is the obstacle of a call that was NotSent because of its connection.
	Lost Obstacle = iota + 1
	// WrongID means that the server had no statement with the id that was predicted or cached.
	WrongID
	// Unescapable means that the driver cannot put the arguments in the text.
	Unescapable
	// Unguardable means that the server did not take the guard as one query.
	Unguardable
	// NoRoom means that the server is at its limit of statements.
	NoRoom
	// NoRoomOfOurs is NoRoom when this pool holds none of them.
	NoRoomOfOurs

	// NoSchema is the obstacle of a call that was Refused because its schema or role does not exist.
	NoSchema
	// NoTable is the server's refusal of a statement that a dropped schema would explain.
	NoTable
	// Demoted is its refusal of a write as read-only.
	Demoted
)

// An Outcome is a call's Fate, with the caller's error unless that is Done.
type Outcome struct {
	Fate     Fate
	Obstacle Obstacle
	// First means that the call was refused, has changed nothing, and was all that its lease had done.
	First bool
	Err   error
}

// OK is the outcome of a call that ran.
var OK Outcome

// Failed reports whether the call's Fate is other than Done.
func (o Outcome) Failed() bool { return o.Fate != Done }

// Refuse gives OK if err is nil.
func Refuse(err error) Outcome {
	if err == nil {
		return OK
	}
	return Outcome{Fate: Refused, Err: err}
}

// Retry is for a call that was NotSent.
func Retry(obstacle Obstacle, err error) Outcome {
	return Outcome{Fate: NotSent, Obstacle: obstacle, Err: err}
}

// Lose is for a call that was NotSent because its connection is lost.
func Lose(loss error) Outcome { return Retry(Lost, loss) }

// Doubt is for a call whose Fate is Unknown.
func Doubt(cause error) Outcome {
	return Outcome{Fate: Unknown, Err: fmt.Errorf("%w, it may or may not have been committed: %w", ErrUnknown, cause)}
}
