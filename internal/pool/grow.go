package pool

import (
	"context"
	"math"
	"time"
)

// An elastic pool raises its cap while callers wait, in one of two ways.
//
// If leases are long and the server is not working on most of them, they wait for something
// else, such as a timer or a second connection. More cannot hurt, so the cap rises at once.
//
// Otherwise the server's processors may be the limit, which only a trial can show: the cap
// rises a little, and falls again if that merely made every lease longer.
const (
	// round is how often the pool decides, from samplesPerRound looks at its use.
	round, samplesPerRound = 50 * time.Millisecond, 5
	// surveyEvery is the pause between surveys that lead to no growth.
	surveyEvery = 250 * time.Millisecond
	// surveyWithin bounds each of them.
	surveyWithin = 2 * time.Second
	// keepUnused is how long extra connections outlast the need for them.
	keepUnused = 3 * time.Second
	// longStall is the time without a release after which even a busy server is given a few more.
	longStall = time.Second
	// blindFactor times the configured cap is the most for a server that will not show its load.
	blindFactor = 4
	// The pause after a failed trial doubles between these.
	minTrialPause, maxTrialPause = 2 * time.Second, 30 * time.Second
)

// A Survey is what a server says of its room, and of what it does for a pool's connections.
type Survey struct {
	// Spare is how many connections the pool may add or, if it is negative, should give back.
	Spare int
	// Working connections have a statement that the server is running. Blocked ones wait for a lock.
	Working, Blocked int
	// Blind means that those two are unknown, and that Spare may be too high.
	Blind bool
}

// A Restraint is why an elastic pool did not grow when callers last waited.
type Restraint uint8

// The restraints.
const (
	Unrestrained Restraint = iota
	ServerFull             // the server or the account has no room to spare
	ServerBusy             // more connections would get no more done
	ServerUnseen           // the server does not show its load
)

// A grower moves an elastic pool's cap. It belongs to one goroutine, which runs
// only while callers wait at the cap or the pool has extra connections.
type grower[T any] struct {
	pool *Pool[T]
	base int // the configured cap

	starved    bool          // callers waited in the last round
	releasedAt time.Duration // the last round in which a lease ended
	neededAt   time.Duration // the last in which every connection was needed
	needed     int           // the most that were needed since then

	survey     Survey
	surveyedAt time.Duration
	holdUntil  time.Duration // no survey for growth before then

	measured period // at the present cap
	trials   trials
}

// startGrower is called under the mutex.
func (p *Pool[T]) startGrower() {
	if !p.capacity.growing && p.mayGrow() && !p.hasRoom() && p.unmet() > 0 {
		p.capacity.growing = true
		go p.grower.run()
	}
}

func (p *Pool[T]) mayGrow() bool {
	return p.capacity.configured.Elastic && p.capacity.ceiling == NoCeiling && !p.closed
}

func (g *grower[T]) run() {
	now := g.pool.now()
	g.releasedAt, g.neededAt, g.needed, g.measured = now, now, 0, period{}
	for g.goesOn() {
		recent, ok := g.pool.observe(round, samplesPerRound)
		if ok {
			g.decide(recent)
		}
	}
}

// goesOn ends the goroutine under the mutex, so that the next waiter starts another.
func (g *grower[T]) goesOn() bool {
	p := g.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	g.base = p.capacity.configured.MaxConns
	p.capacity.growing = p.mayGrow() && (p.capacity.extra > 0 || p.unmet() > 0 || g.starved)
	if !p.capacity.growing {
		g.trials.forget()
	}
	return p.capacity.growing
}

func (g *grower[T]) decide(recent period) {
	now := g.pool.now()
	if recent.releases > 0 {
		g.releasedAt = now
	}
	g.starved = recent.starved()
	g.measure(recent, now)
	g.dropUnused(recent, now)
	if n := g.trials.stepDown(g.pool.Cap(), now); n > 0 {
		g.setCap(g.pool.Cap() - n)
	}

	wantsMore := g.starved && recent.filled && now >= g.holdUntil &&
		(recent.slow() || g.trials.mayBegin(g.measured, now))
	mustWatch := g.pool.Cap() > g.base && now-g.surveyedAt >= surveyEvery
	if !wantsMore && !mustWatch {
		return
	}
	last, looksAgain := g.survey, g.surveyedAt > 0 && now-g.surveyedAt < 2*surveyEvery
	if !g.takeSurvey() {
		return
	}
	// One look may catch a busy server between statements, so it takes two to show that most are at rest.
	load := g.survey
	if looksAgain {
		load.Working, load.Blocked = max(load.Working, last.Working), max(load.Blocked, last.Blocked)
	} else if load.Working > 1 {
		load.Working = max(load.Working, g.base)
	}
	switch {
	case load.Spare < 0:
		g.resize(min(g.pool.Cap(), g.pool.Open()+load.Spare))
		g.restrain(ServerFull)
	case wantsMore:
		g.grow(recent, load, now)
	}
}

// measure adds a round to the measurement at the present cap, and ends a trial once that is sound.
func (g *grower[T]) measure(recent period, now time.Duration) {
	if !recent.filled || !g.trials.running() && (!recent.starved() || now < g.trials.pausedUntil) {
		g.measured = period{}
		return
	}
	g.measured.add(recent)
	if !g.trials.running() || !g.measured.sound() {
		return
	}
	if backTo, failed := g.trials.judge(g.measured, now); failed {
		g.setCap(backTo)
		g.pool.setRestraint(ServerBusy)
	}
}

func (g *grower[T]) dropUnused(recent period, now time.Duration) {
	g.needed = max(g.needed, recent.peak)
	if g.needed < g.pool.Cap() && now-g.neededAt < keepUnused {
		return
	}
	if max(g.needed, g.base) < g.pool.Cap() {
		g.resize(g.needed)
	}
	g.needed, g.neededAt = 0, now
}

func (g *grower[T]) takeSurvey() (ok bool) {
	survey, err := g.pool.survey()
	g.surveyedAt = g.pool.now()
	switch {
	case err == nil:
		g.survey = survey
	case g.pool.hooks.Full(err):
		g.survey = Survey{Spare: -math.MaxInt32}
	default:
		g.restrain(ServerUnseen)
		return false
	}
	return true
}

func (p *Pool[T]) survey() (Survey, error) {
	ctx, cancel := context.WithTimeout(p.life, surveyWithin)
	defer cancel()
	var conns []T
	for _, c := range p.list() {
		conns = append(conns, c.Value)
	}
	return p.hooks.Survey(ctx, conns)
}

func (g *grower[T]) grow(recent period, load Survey, now time.Duration) {
	current := g.pool.Cap()
	step := min(g.safeStep(recent, load, now), load.Spare)
	switch {
	case step > 0:
		g.resize(current + step)
	case load.Spare == 0:
		g.restrain(ServerFull)
	case load.Blind:
		g.restrain(ServerUnseen)
	case g.trials.mayBegin(g.measured, now):
		g.setCap(g.trials.begin(g.measured, current, load.Spare))
	default:
		g.restrain(ServerBusy)
	}
}

// safeStep returns how many connections can be added with no trial. The longer no lease
// has ended, the more statements the server may be working on, up to about the configured cap.
func (g *grower[T]) safeStep(recent period, load Survey, now time.Duration) int {
	current, stalledFor := g.pool.Cap(), now-g.releasedAt
	least := quarterOf(current)
	wanted := max(recent.peak-current, least)
	switch {
	case load.Blind && stalledFor >= surveyEvery:
		g.holdUntil = now + surveyEvery
		return min(least, blindFactor*g.base-current)
	case load.Blind, !recent.slow():
		return 0
	case stalledFor >= longStall:
		return min(wanted, g.base+quarterOf(g.base)-load.Working)
	case stalledFor >= surveyEvery:
		return min(wanted, g.base-2*load.Working)
	}
	// While leases still end, those that wait for a lock are taking turns, and more would only join the line.
	return min(wanted, g.base-3*(load.Working+load.Blocked))
}

func quarterOf(n int) int { return max(n/4, 1) }

func (g *grower[T]) restrain(why Restraint) {
	g.holdUntil = g.pool.now() + surveyEvery
	g.pool.setRestraint(why)
}

// resize changes the cap for a reason that voids any trial.
func (g *grower[T]) resize(n int) {
	g.trials.forget()
	g.setCap(n)
}

func (g *grower[T]) setCap(n int) {
	p := g.pool
	g.measured, g.needed, g.neededAt = period{}, 0, p.now()
	p.change(func() {
		if p.mayGrow() {
			p.capacity.extra, p.capacity.restraint = max(n-g.base, 0), Unrestrained
			p.applyCapacity(Surplus)
		}
	})
}

func (p *Pool[T]) setRestraint(why Restraint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.capacity.restraint = why
}
