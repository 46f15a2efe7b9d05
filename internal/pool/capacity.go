package pool

// NoCeiling lifts the ceiling.
const NoCeiling = -1

// capacity is what the cap in force is worked out from. The pool's mutex guards it.
type capacity struct {
	configured Limits
	ceiling    int
	extra      int  // what an elastic pool has added
	growing    bool // the grower runs
	restraint  Restraint
	lowered    Reason // why the cap last fell
}

// limits returns the settings with the cap in force as MaxConns.
func (c *capacity) limits() Limits {
	limits := c.configured
	switch {
	case c.ceiling == NoCeiling:
		limits.MaxConns += c.extra
	case limits.Elastic || c.ceiling < limits.MaxConns:
		limits.MaxConns = c.ceiling
	}
	if c.configured.MaxIdle == c.configured.MaxConns {
		limits.MaxIdle = limits.MaxConns
	}
	limits.MinConns = min(limits.MinConns, limits.MaxConns)
	return limits
}

// SetLimits changes the settings. Borrowed connections above a lower cap are
// retired as they come back.
func (p *Pool[T]) SetLimits(limits Limits) {
	p.change(func() {
		p.capacity.configured = limits
		p.applyCapacity(Reconfigured)
	})
}

// SetCeiling bounds the connections from outside, or with NoCeiling stops doing so. It is
// the cap of an elastic pool, and can only lower that of any other. Idle connections
// above it are retired now, and borrowed ones as they come back.
func (p *Pool[T]) SetCeiling(n int) {
	p.change(func() {
		p.capacity.ceiling = n
		p.applyCapacity(Surplus)
	})
}

func (p *Pool[T]) applyCapacity(why Reason) {
	if !p.mayGrow() {
		p.capacity.extra, p.capacity.restraint = 0, Unrestrained
	}
	limits := p.capacity.limits()
	old := p.limits.Swap(&limits)
	if old != nil && limits.MaxConns < old.MaxConns {
		p.capacity.lowered = why
	}
	p.applySchemaLimits()
	p.noteSurplus()
	p.trim()
}

// noteSurplus has releases call trim for as long as that may find something to do.
func (p *Pool[T]) noteSurplus() {
	limits := p.limits.Load()
	p.trims.Store(limits.MaxIdle < limits.MaxConns || p.aboveCap())
}

func (p *Pool[T]) aboveCap() bool { return p.Open() > p.Cap() }

// Cap returns the most connections that the pool may have now.
func (p *Pool[T]) Cap() int { return p.limits.Load().MaxConns }

// Usage is what a pool has, and what it could use.
type Usage struct {
	Cap                    int
	Open, Dialing, Closing int
	Borrowed               int // of those open
	Waiting                int // see [Pool.Demand]
}

// Held is how many connections the server may be counting. It never rises above Cap,
// though it stays above a lowered one until the surplus has closed.
func (u Usage) Held() int { return u.Open + u.Dialing + u.Closing }

// Demand is how many connections would leave nobody waiting.
func (u Usage) Demand() int { return u.Borrowed + u.Closing + u.Waiting }

// Usage returns a snapshot.
func (p *Pool[T]) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Usage{
		Cap: p.Cap(), Open: p.Open(), Dialing: len(p.dials), Closing: p.closing,
		Borrowed: p.count(borrowed), Waiting: p.unmet(),
	}
}
