package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/outcome"
	"github.com/caelus/caelus/internal/pool"
)

// The root package exports and documents these.
var (
	ErrAcquireTimeout = errors.New("caelus: timed out waiting for a connection")
	ErrUnavailable    = errors.New("caelus: cannot connect")
)

// explainWait turns the reason for which a wait ended into the caller's error.
func (s *Server) explainWait(schema *borrow.Schema, class pool.Class, err error) error {
	var dial *pool.DialError
	switch {
	case errors.As(err, &dial):
		if dialect.Number(dial.Err) != 0 {
			return dial.Err
		}
		return fmt.Errorf("%w (%s): %w", ErrUnavailable, s.Where(schema), dial.Err)
	case errors.Is(err, pool.ErrClosed):
		return fmt.Errorf("%w (%s)", outcome.ErrClosed, s.Where(schema))
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, pool.ErrTimeout):
		return fmt.Errorf("%w (%s): acquire_timeout of %v passed; %s", ErrAcquireTimeout, s.Where(schema), s.Plan().AcquireTimeout, s.diagnose(schema, class))
	}
	return fmt.Errorf("%w (%s): %w; %s", ErrAcquireTimeout, s.Where(schema), err, s.diagnose(schema, class))
}

// diagnose says why a server has no connection to give. The caller may show that to its tenant,
// so it holds no other schema's name and no SQL. Those go to the log.
func (s *Server) diagnose(schema *borrow.Schema, class pool.Class) string {
	stats, holders := s.pool.Stats(), s.Holders()
	slices.SortStableFunc(holders, func(a, b Holder) int { return cmp.Compare(b.Age, a.Age) })
	parts := append(s.likelyCauses(schema, class, stats, holders), s.describeCounts(stats))
	if stats.LastDialErr != nil {
		parts = append(parts, fmt.Sprintf("last dial failure: %v", stats.LastDialErr))
	}
	longest := holders[:min(len(holders), holdersShown)]
	s.logHolders(schema, parts, longest)
	if len(longest) > 0 {
		parts = append(parts, "the longest holders have had theirs "+describeAges(longest)+" (the log and the status page name them)")
	}
	return strings.Join(parts, "; ")
}

var restraints = map[pool.Restraint]string{
	pool.ServerFull:   "the pool cannot grow, as half of the server's or the account's connections are in use",
	pool.ServerBusy:   "the pool does not grow, as more connections would get no more done",
	pool.ServerUnseen: "the pool hardly grows, as the server does not show its load, so set max_conns to a number",
}

func (s *Server) likelyCauses(schema *borrow.Schema, class pool.Class, stats pool.Stats, holders []Holder) (causes []string) {
	inTheWay := holders
	if standing := s.pool.Standing(schema.Name); standing.Full {
		causes = append(causes, s.describeSchemaLimit(schema, standing))
		inTheWay = slices.DeleteFunc(slices.Clone(holders), func(h Holder) bool { return h.Schema != schema.Name })
	} else if stats.Dialing > 0 {
		inTheWay = nil
	} else if stats.Restraint != pool.Unrestrained {
		causes = append(causes, restraints[stats.Restraint])
	}
	if most := pool.MostTurns(stats.Cap); class == pool.Background && stats.Background >= most {
		causes = append(causes, fmt.Sprintf("background work is at its limit of %d", most))
	}
	if len(inTheWay) > 0 && !slices.ContainsFunc(inTheWay, func(h Holder) bool { return h.Running || !h.InTransaction }) {
		causes = append(causes, "every holder is idle in a transaction, and if each waits for a second connection, as for another schema of this host, they have deadlocked")
	}
	return causes
}

func (s *Server) describeSchemaLimit(schema *borrow.Schema, standing pool.Standing) string {
	plan := s.Plan()
	limit := plan.SchemaLimit(schema.Name)
	switch {
	case limit == 0 || standing.Borrowed < limit:
		return fmt.Sprintf("the schema gets no more connections while %d of its cancelled statements cannot be stopped", standing.Stuck)
	case limit == plan.MaxConnsPerSchema:
		return fmt.Sprintf("the schema is at max_conns_per_schema %d", limit)
	}
	return fmt.Sprintf("the schema is at schema_limits %d", limit)
}

func (s *Server) describeCounts(stats pool.Stats) string {
	most := fmt.Sprintf("max_conns %d", stats.Cap)
	if stats.Shared {
		most = fmt.Sprintf("this process's share of total_conns (%d for now)", stats.Cap)
	} else if s.Plan().AutoMaxConns {
		most = fmt.Sprintf("max_conns auto (%d for now)", stats.Cap)
	}
	text := fmt.Sprintf("%d open of %s, %d borrowed, %d dialing, %d waiting", stats.Open, most, stats.Borrowed, stats.Dialing, stats.Waiting)
	if stats.Closing > 0 {
		text += fmt.Sprintf(", %d closing (a statement that could not be stopped keeps its place until it ends)", stats.Closing)
	}
	return text
}

func describeAges(holders []Holder) string {
	ages := make([]string, len(holders))
	for i, h := range holders {
		ages[i] = fmt.Sprintf("for %v", h.Age.Round(time.Millisecond))
		if len(h.stack) > 0 {
			ages[i] += " from " + h.caller()
		}
	}
	return strings.Join(ages, ", ")
}

const (
	holdersShown = 3
	// logHoldersEvery keeps an overload from flooding the log.
	logHoldersEvery = 10 * time.Second
)

func (s *Server) logHolders(waiter *borrow.Schema, causes []string, longest []Holder) {
	last, now := s.holdersLoggedAt.Load(), time.Now()
	if len(longest) == 0 || last != nil && now.Sub(*last) < logHoldersEvery || !s.holdersLoggedAt.CompareAndSwap(last, &now) {
		return
	}
	attrs := []slog.Attr{slog.String("schema", waiter.Name), slog.String("cause", strings.Join(causes, "; "))}
	for i, h := range longest {
		holder := []slog.Attr{slog.String("schema", h.Schema), slog.Duration("held", h.Age), slog.String("sql", h.redactedSQL())}
		if len(h.stack) > 0 {
			holder = append(holder, slog.String("borrowed_at", h.caller()))
		}
		attrs = append(attrs, slog.GroupAttrs(fmt.Sprint("holder", i+1), holder...))
	}
	s.Log(slog.LevelWarn, "a call timed out waiting for a connection", attrs...)
}
