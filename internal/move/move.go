// Package move takes a schema from one server to another, so that no process can write
// to a copy that does not count. It knows nothing of pools or of etcd.
//
// Each side keeps its state in a table of the schema itself:
//
//	source:  live -> leaving -> left -> shell     Undo leads from leaving back to live
//	target:  absent or shell -> arriving -> live  Undo leads from arriving back
//
// Only a live schema answers. The source becomes left once the copy has compared equal,
// and the target opens only after that, so the two are never live together. A mover
// changes a server only through one session that holds the schema's lock there, and its
// successor ends that session. So any step may be cut short, and taken up by anyone.
package move

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/caelus/caelus/internal/config"
)

// The root package exports and documents these.
var (
	ErrSchemaExists = errors.New("caelus: the target already has the schema")
	ErrUnfinished   = errors.New("caelus: the move is unfinished")
	ErrTooLate      = errors.New("caelus: the move is past undoing")
)

// ErrTakenOver means that another mover has the move now.
var ErrTakenOver = errors.New("another mover has taken the move over")

// DefaultPatience is how long a schema's calls in progress get to end.
const DefaultPatience = 5 * time.Second

// recoverWithin bounds the tidying after a failure, whose own context may have ended.
const recoverWithin = time.Minute

// A Step is a stage of a move. Journals store these words.
type Step string

// The steps, in order. Holding is the caller's.
const (
	Holding   Step = "holding"
	Fencing   Step = "fencing"
	Copying   Step = "copying"
	Comparing Step = "comparing"
	Opening   Step = "opening"
	Undoing   Step = "undoing"
)

// A Journal says who owns a move. Its methods return ErrTakenOver if this mover does not.
type Journal interface {
	// Confirm asks now, and trusts no earlier answer.
	Confirm(ctx context.Context) error
	// Record notes that a step begins.
	Record(ctx context.Context, step Step) error
}

// Options are what callers may add to a move. The functions may be nil.
type Options struct {
	// Patience is for whoever holds the schema's calls.
	Patience time.Duration
	// Copy takes the place of the dump tools.
	Copy func(context.Context, Tables) error
	// Progress is told of each step, and of the rows that have been copied out of all.
	Progress func(step Step, rows, total int64)
}

// A Move is one schema's way between two hosts. It serves one goroutine at a time.
type Move struct {
	Schema   string
	From, To *config.HostPlan // Undo needs no To
	// Journal is nil where the latest caller owns the move.
	Journal Journal
	Options

	sessions   []sessionID // all that this mover has opened
	recovering bool
}

// Check returns what would refuse the move, and changes nothing.
func (m *Move) Check(ctx context.Context) error {
	source, err := connect(ctx, m.From, m.Schema)
	if err != nil {
		return err
	}
	defer source.close()
	target, err := connect(ctx, m.To, m.Schema)
	if err != nil {
		return err
	}
	defer target.close()
	return m.check(ctx, source, target)
}

// Run takes the move from wherever it stands to an open target. If that fails, it undoes
// the move, or finishes one that is past undoing. The error matches ErrUnfinished if
// neither could be done.
func (m *Move) Run(ctx context.Context) error {
	cause := m.advance(ctx)
	if cause == nil {
		return nil
	}
	if errors.Is(cause, ErrTakenOver) {
		return fmt.Errorf("%w: %w", ErrUnfinished, cause)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recoverWithin)
	defer cancel()
	m.recovering = true
	defer func() { m.recovering = false }()

	// The source's record alone says whether an undo is safe, so the schema need not wait for a journal that is down.
	unrecorded := *m
	unrecorded.Journal = nil
	err := unrecorded.Undo(ctx)
	if err == nil {
		return fmt.Errorf("caelus: the move of %q failed, and was undone: %w", m.Schema, cause)
	}
	if errors.Is(err, ErrTooLate) {
		err = m.advance(ctx)
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w, and %q may answer on neither host until it is resumed or undone: %w; and then: %w", ErrUnfinished, m.Schema, cause, err)
}

func (m *Move) advance(ctx context.Context) error {
	source, err := m.claim(ctx, m.From)
	if err != nil {
		return err
	}
	defer source.close()
	target, err := m.claim(ctx, m.To)
	if err != nil {
		return err
	}
	defer target.close()
	if err := m.check(ctx, source, target); err != nil {
		return err
	}
	opened, err := hasOpened(ctx, source, target)
	if err != nil {
		return err
	}
	if !opened {
		// A successor copies afresh, since a target that crashed may have lost rows that compared equal.
		if err := m.fenceAndCopy(ctx, source, target); err != nil {
			return err
		}
	}
	if err := m.begin(ctx, Opening); err != nil {
		return err
	}
	if !opened {
		if err := source.leave(ctx); err != nil {
			return err
		}
	}
	if target.record.ID == source.record.ID { // otherwise it has been opened to the end
		if err := target.liftFence(ctx); err != nil {
			return err
		}
	}
	_ = source.retireViews(ctx) // the schema has moved, whatever becomes of the old copy
	return nil
}

// hasOpened reports whether the target may have taken writes.
func hasOpened(ctx context.Context, source, target *session) (bool, error) {
	if !source.record.isFinal() {
		return false, nil
	}
	if target.record.ID != source.record.ID || source.record.State == shell {
		return true, nil
	}
	kept, err := target.keptTables(ctx)
	return len(kept) == 0, err
}

func (m *Move) fenceAndCopy(ctx context.Context, source, target *session) error {
	if err := m.begin(ctx, Fencing); err != nil {
		return err
	}
	if err := source.fence(ctx, m.To.Name); err != nil {
		return err
	}
	if err := m.begin(ctx, Copying); err != nil {
		return err
	}
	tables, err := source.survey(ctx, source.hasJSONTable && target.hasJSONTable)
	if err != nil {
		return err
	}
	if err := createTables(ctx, source, target); err != nil {
		return err
	}
	if err := m.copyRows(ctx, source, target, tables); err != nil {
		return err
	}
	if err := createTheRest(ctx, source, target); err != nil {
		return err
	}
	if err := m.begin(ctx, Comparing); err != nil {
		return err
	}
	return target.compare(ctx, tables)
}

// Undo makes the source live again. What has reached the target is removed if the target
// answers; otherwise it stays fenced, until a later move from this source replaces it.
func (m *Move) Undo(ctx context.Context) error {
	source, err := m.claim(ctx, m.From)
	if err != nil {
		return err
	}
	defer source.close()
	was := source.record
	if was.isFinal() {
		return fmt.Errorf("%w: %q has left host %s for %s; finish the move, and then move it back", ErrTooLate, m.Schema, m.From.Name, was.Peer)
	}
	if was.State == arriving {
		return source.errUnfinishedCopy()
	}
	if err := m.begin(ctx, Undoing); err != nil || !source.exists {
		return err
	}
	if err := source.liftFence(ctx); err != nil {
		return err
	}
	if was.State == leaving && m.To != nil {
		m.discardCopy(ctx, was.ID)
	}
	return nil
}

// discardWithin keeps a silent target from holding up a schema that is live again.
const discardWithin = 10 * time.Second

func (m *Move) discardCopy(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, discardWithin)
	defer cancel()
	target, err := m.claim(ctx, m.To)
	if err != nil {
		return
	}
	defer target.close()
	_ = target.discard(ctx, id) // what stays is fenced
}

func (m *Move) begin(ctx context.Context, step Step) error {
	if m.Journal != nil {
		if err := m.Journal.Record(ctx, step); err != nil {
			return err
		}
	}
	m.Report(step, 0, 0)
	return nil
}

// Report tells the caller of progress.
func (m *Move) Report(step Step, rows, total int64) {
	if m.Progress != nil {
		m.Progress(step, rows, total)
	}
}

// Destination returns the host for which a schema is leaving this one or has left it, or "".
func Destination(ctx context.Context, host *config.HostPlan, schema string) (string, error) {
	s, err := connect(ctx, host, schema)
	if err != nil {
		return "", err
	}
	defer s.close()
	if s.record.State == arriving {
		return "", nil
	}
	return s.record.Peer, nil
}
