package caelus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// Progress says how far [Pool.ForEachShard] or [Pool.ForEachSchema] has come. See [OnProgress].
type Progress struct {
	Done, Total int
	Failed      int // how many of Done gave an error

	// The shard that has just ended, and its error if it has one.
	Shard  int // -1 in ForEachSchema
	Schema string
	Err    error
}

// A ShardError is the failure of one shard or schema in [Pool.ForEachShard] or [Pool.ForEachSchema].
type ShardError struct {
	Shard  int // -1 in ForEachSchema
	Schema string
	Err    error
}

func (e *ShardError) Error() string {
	if e.Shard < 0 {
		return fmt.Sprintf("schema %q: %v", e.Schema, e.Err)
	}
	return fmt.Sprintf("shard %d (%s): %v", e.Shard, e.Schema, e.Err)
}

// Unwrap returns e.Err.
func (e *ShardError) Unwrap() error { return e.Err }

// A ForEachError says what became of each shard in [Pool.ForEachShard] or [Pool.ForEachSchema].
// Its lists are in the shards' order. [errors.Is] and [errors.As] look at every shard's error.
type ForEachError struct {
	Succeeded int
	// Failed are the shards whose function returned an error, and those that could not be placed.
	Failed []*ShardError
	// Interrupted are those whose function returned an error because the pool closed, or after
	// the context had ended. It may have done part of its work.
	Interrupted []*ShardError
	// NotStarted are those whose function was never called, because the context ended or the pool closed.
	NotStarted []*ShardError

	all []error
}

// mostNamed is how many shards of each list an error's text names.
const mostNamed = 10

// Error counts the shards, and names the first few that failed or were interrupted.
func (e *ForEachError) Error() string {
	lines := []string{fmt.Sprintf("caelus: of %d schemas, %d succeeded, %d failed, %d interrupted, %d not started",
		e.Succeeded+len(e.all), e.Succeeded, len(e.Failed), len(e.Interrupted), len(e.NotStarted))}
	describe := func(label string, shards []*ShardError, most int) {
		for _, shard := range shards[:min(len(shards), most)] {
			lines = append(lines, label+": "+shard.Error())
		}
		if len(shards) > most {
			lines = append(lines, fmt.Sprintf("%s: %d more", label, len(shards)-most))
		}
	}
	describe("failed", e.Failed, mostNamed)
	describe("interrupted", e.Interrupted, mostNamed)
	describe("not started", e.NotStarted, 1) // they share their cause
	return strings.Join(lines, "\n")
}

// Unwrap returns a [*ShardError] for each shard that did not succeed, in the shards' order.
func (e *ForEachError) Unwrap() []error { return e.all }

// An ending is what became of one shard.
type ending uint8

const (
	succeeded ending = iota
	failed
	interrupted
	notStarted
)

func endingOf(ctx context.Context, started bool, err error) ending {
	stopped := ctx.Err() != nil || errors.Is(err, ErrClosed)
	switch {
	case err == nil:
		return succeeded
	case !stopped:
		return failed
	case started:
		return interrupted
	}
	return notStarted
}

// results gather the endings of shards that run concurrently.
type results struct {
	report func(Progress) // may be nil

	mu           sync.Mutex // guards the rest, and orders the reports
	endings      []ending
	errs         []*ShardError
	done, failed int
}

func newResults(shards int, report func(Progress)) *results {
	return &results{report: report, endings: make([]ending, shards), errs: make([]*ShardError, shards)}
}

func (r *results) add(i int, end ending, shard ShardError) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endings[i] = end
	if end != succeeded {
		r.errs[i] = &shard
	}
	if end == notStarted || r.report == nil {
		return
	}
	r.done++
	if end != succeeded {
		r.failed++
	}
	r.report(Progress{Done: r.done, Total: len(r.endings), Failed: r.failed, Shard: shard.Shard, Schema: shard.Schema, Err: shard.Err})
}

// err is for when every shard has ended.
func (r *results) err() error {
	e := new(ForEachError)
	for i, end := range r.endings {
		switch end {
		case succeeded:
			e.Succeeded++
			continue
		case failed:
			e.Failed = append(e.Failed, r.errs[i])
		case interrupted:
			e.Interrupted = append(e.Interrupted, r.errs[i])
		case notStarted:
			e.NotStarted = append(e.NotStarted, r.errs[i])
		}
		e.all = append(e.all, r.errs[i])
	}
	if e.all == nil {
		return nil
	}
	return e
}
