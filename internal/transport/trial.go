package transport

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
)

const (
	// trialPatience is how long, beyond a few trips, a server may take over a flight that does nothing.
	trialPatience = time.Second
	// retrialAfter keeps one slow moment from costing a server its flights for good.
	retrialAfter = time.Minute

	trialQuery = "SELECT ? FROM (SELECT 1) AS caelus LIMIT 1"
)

var errTrialFailed = errors.New("the server does not handle several commands in one write")

// Trials remember what a server has shown of itself, so that not every connection
// must find it out. The zero Trials remember nothing.
type Trials struct {
	// Shapes are what its statements have shown.
	Shapes flight.Shapes

	failedAt atomic.Pointer[time.Time]   // when it failed to handle a flight, which can cost a connection
	predicts atomic.Pointer[dialect.Run] // the run whose ids were last found predictable
}

func (t *Trials) fail() {
	now := time.Now()
	t.failedAt.Store(&now)
}

// Failed reports whether the server's new connections go without flights.
func (t *Trials) Failed() bool {
	at := t.failedAt.Load()
	return at != nil && time.Since(*at) < retrialAfter
}

// allowFlights decides whether the connection may use flights, and with predict also whether it may
// predict ids. The server must show that it handles them.
func (c *Conn) allowFlights(ctx context.Context, plan *config.HostPlan, trials *Trials, predict bool) error {
	vouched := plan.BehindProxy == config.Off
	if c.compressed || c.Proxied || !vouched && trials.Failed() {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, min(trialPatience, plan.DialTimeout/3)+4*c.Trip)
	defer cancel()
	if vouched {
		bounded = ctx
	}
	c.flies = true
	err := c.Within(bounded, func() error { return c.tryFlight(trials, predict) })
	if err == nil || vouched || ctx.Err() != nil {
		if !vouched {
			c.untried = trials
		}
		return cmp.Or(ctx.Err(), err)
	}
	trials.fail()
	return errTrialFailed
}

// tryFlight has in one write all that later ones count on: commands ahead, both options, and a guard.
// It ends with a prepare, whose reply tells where the connection's ids begin.
func (c *Conn) tryFlight(trials *Trials, predict bool) error {
	f := &flight.Flight{Form: flight.Awaited, Guard: []flight.Step{{Text: Noop}, {Text: Noop}}}
	if !c.Login.MultiStatements {
		c.boardOption(false)
	}
	c.Board(f)
	var stmt *Stmt
	var err error
	if predict {
		stmt, err = c.Prepare(trialQuery)
	} else {
		err = c.Command(Noop)
	}
	if !f.Guard[1].Done() || c.turnOff.Err != nil || err != nil && c.Unanswered(err) {
		return cmp.Or(err, errTrialFailed)
	}
	if run := trials.predicts.Load(); run != nil && run.Same(c.Run) {
		c.IDs.Shapes = &trials.Shapes
	}
	if stmt == nil { // the server may have no room for a statement
		return c.clearAfter(err)
	}
	c.IDs.Confirm(stmt.ID)
	stmt.Close()
	defer c.SendCloses()
	if c.IDs.Shapes != nil {
		return nil
	}
	return c.tryNamed(stmt.ID+1, trials)
}

// tryNamed finds out whether the next id runs nothing until SQL's PREPARE has given it to a
// statement, and then runs that. No server documents this.
func (c *Conn) tryNamed(id uint32, trials *Trials) error {
	const word = "caelus"
	stmt, err := c.Expect(id, 1)
	if err != nil {
		return err
	}
	early := flight.Flight{Form: flight.Cached, ID: id, Checks: true}
	c.Board(&early)
	var f flight.Flight
	f.Plan(&flight.Due{}, &flight.Statement{SQL: trialQuery, Binary: true, ID: id, ArgumentBytes: maxQuery}, c.Link())
	c.Board(&f)
	rows, err := c.read(c.Query(stmt, trialQuery, []driver.Value{word}))
	if err != nil || !f.Check.Done() || !c.Means(early.Check.Err, dialect.Forgotten) || len(rows) != 1 || rows[0].Sole() != word {
		c.IDs.Lose()
		return c.clearAfter(err)
	}
	c.IDs.Shapes = &trials.Shapes
	c.IDs.Confirm(id)
	stmt.Close()
	trials.predicts.Store(&c.Run)
	return nil
}

// clearAfter keeps a trial's refusal out of the first borrower's warnings.
func (c *Conn) clearAfter(err error) error {
	if err == nil || c.Unanswered(err) {
		return err
	}
	if err = c.Command(flight.ClearWarnings); err != nil && c.Unanswered(err) {
		return err
	}
	return nil
}

// concludeTrialOfUse takes the steps that followed a connection's first USE, since some proxies drop them.
func (c *Conn) concludeTrialOfUse(next []lead, err error) error {
	if len(next) > 0 && next[0].Answered {
		c.untried = nil
		return err
	}
	c.untried.fail()
	c.Abort()
	return errTrialFailed
}
