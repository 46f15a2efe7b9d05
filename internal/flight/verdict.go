package flight

import "github.com/caelus/caelus/internal/dialect"

// A Verdict is what a flight's replies say of the caller's statement.
type Verdict uint8

const (
	// Reached means that the statement got to the server as it was meant to, or may have. Its own reply tells the rest.
	Reached Verdict = iota
	// Unsent means that the driver wrote nothing.
	Unsent
	// Blocked means that the guard or the prepare failed, so that nothing ran.
	Blocked
	// NoSuchID means that the session had no statement with the id, or that it was Replayed, so that nothing ran.
	NoSuchID
	// Misplaced means that it may have run although a command ahead of it failed.
	Misplaced
)

// Judge takes the error that the driver gave for the statement. It also returns the step that failed, if any.
//
// The statement's own error never shows that it did not run, since a procedure or a
// trigger can raise any error after it has done work.
func (f *Flight) Judge(err error) (Verdict, *Step) {
	if first := f.first(); first != nil && !first.Sent {
		return Unsent, nil
	}
	failed := f.Failed()
	switch {
	case failed == nil && (f.Replayed || f.missed(err)):
		return NoSuchID, nil
	case failed == nil:
		return Reached, nil
	case f.blocks(err):
		return Blocked, failed
	case f.missed(err):
		return NoSuchID, failed
	case f.Form == Cached: // it is bound to its schema, and its guard was a precaution
		return Reached, failed
	}
	return Misplaced, failed
}

// MustCheck reports whether the statement went unchecked, and has given the error for one that does not
// exist. Nothing in it could close it, so if it is missing now, it was missing then.
func (f *Flight) MustCheck(err error) bool {
	return err != nil && !f.Checks && (f.Form == Cached || f.Form == Named && f.Failed() == nil) && dialect.Means(err, dialect.Forgotten)
}

// first returns the first step that travels with the statement, or nil.
func (f *Flight) first() *Step {
	switch {
	case f.Resets:
		return &f.Reset
	case len(f.Guard) > 0:
		return &f.Guard[0]
	case f.Form == Predicted:
		return &f.Prepare
	case f.Checks:
		return &f.Check
	}
	return nil
}

// Failed returns the first step that the server refused, apart from Check, or nil.
func (f *Flight) Failed() *Step {
	if f.Reset.Err != nil {
		return &f.Reset
	}
	return f.failedBehindReset()
}

func (f *Flight) failedBehindReset() *Step {
	for i := range f.Guard {
		if f.Guard[i].Err != nil {
			return &f.Guard[i]
		}
	}
	if f.Prepare.Err != nil {
		return &f.Prepare
	}
	return nil
}

// blocks reports whether a failure has kept the statement from running. With nothing
// prepared, no statement has the predicted id, unless the replies say otherwise.
func (f *Flight) blocks(err error) bool {
	return f.Form != Cached && f.failedBehindReset() != nil && err != nil && !f.Check.Done()
}

func (f *Flight) missed(err error) bool {
	if dialect.Number(err) == 0 {
		return false
	}
	if f.Form == Predicted {
		return f.Prepare.Done() && f.PreparedID != f.ID && dialect.Means(err, dialect.Forgotten)
	}
	return dialect.Means(f.Check.Err, dialect.Forgotten)
}
