package pool

import "time"

// A measurement is sound once it has lasted for soundAfter, and each connection has been
// lent soundLeases times. With fewer, the leases that straddle its ends would decide a trial.
const soundAfter, soundLeases = 300 * time.Millisecond, 8

// A period is a pool's use over some time.
type period struct {
	length   time.Duration
	releases uint64

	samples  int
	waits    int  // samples in which callers waited at the cap
	borrowed int  // summed over the samples
	peak     int  // the highest demand
	filled   bool // in some sample, no dial was in progress
}

// observe watches the pool for a while. It reports false if that was drained meanwhile.
func (p *Pool[T]) observe(length time.Duration, samples int) (seen period, ok bool) {
	began, before := p.now(), p.releases()
	ticker := time.NewTicker(length / time.Duration(samples))
	defer ticker.Stop()
	for range samples {
		select {
		case <-ticker.C:
		case <-p.life.Done():
			return seen, false
		}
		u := p.Usage()
		sample := period{samples: 1, borrowed: u.Borrowed, peak: u.Demand(), filled: u.Dialing == 0}
		if u.Waiting > 0 && u.Held() >= u.Cap {
			sample.waits = 1
		}
		seen.add(sample)
	}
	seen.length, seen.releases = p.now()-began, p.releases()-before
	return seen, true
}

// releases counts the leases that have ended.
func (p *Pool[T]) releases() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.counts.pastLeases
	for _, c := range p.list() {
		n += uint64(c.load() / generationStep)
	}
	return n
}

func (m *period) add(more period) {
	m.length += more.length
	m.releases += more.releases
	m.samples += more.samples
	m.waits += more.waits
	m.borrowed += more.borrowed
	m.peak = max(m.peak, more.peak)
	m.filled = m.filled || more.filled
}

func (m period) starved() bool { return 2*m.waits > m.samples }

func (m period) meanBorrowed() float64 { return float64(m.borrowed) / float64(m.samples) }

// slow reports whether the average lease outlasts the period.
func (m period) slow() bool { return float64(m.releases) <= m.meanBorrowed() }

func (m period) sound() bool {
	return m.length >= soundAfter && float64(m.releases) > soundLeases*m.meanBorrowed()
}

// rate is in leases a second.
func (m period) rate() float64 { return float64(m.releases) / m.length.Seconds() }

// meanHold is the seconds that a lease lasts, by Little's law.
func (m period) meanHold() float64 { return m.meanBorrowed() / m.rate() }

// A trial is a rise in the cap that has yet to prove its worth.
type trial struct {
	from, step int
	before     period
}

// Where the server is the limit, leases grow longer in step with their number. A trial passes
// if they grow by less than tolerated of that, and is undone later unless the rate rose by minGain.
const tolerated, minGain = 0.4, 1.1

// trials search for the cap past which connections bring nothing. Steps double while they pass.
type trials struct {
	current, passed *trial
	pause           time.Duration
	pausedUntil     time.Duration

	gained int  // connections that trials have added
	retest bool // the last one failed, so the next begins from a lower cap
}

func (t *trials) running() bool { return t.current != nil }

func (t *trials) forget() { t.current, t.passed, t.gained, t.retest = nil, nil, 0, false }

func (t *trials) mayBegin(measured period, now time.Duration) bool {
	return !t.running() && now >= t.pausedUntil && measured.sound()
}

// begin returns the cap to try.
func (t *trials) begin(measured period, from, spare int) int {
	step := quarterOf(from)
	if t.passed != nil {
		step = max(step, min(2*t.passed.step, from, measured.peak-from))
	}
	t.current = &trial{from: from, step: min(step, spare), before: measured}
	return from + t.current.step
}

// judge ends the trial. A failure also takes a second look at the trial before, which may have passed by chance.
func (t *trials) judge(measured period, now time.Duration) (backTo int, failed bool) {
	tried, passed := t.current, t.passed
	t.current, t.passed = nil, nil
	rise := float64(tried.step) / float64(tried.from)
	if measured.meanHold() <= tried.before.meanHold()*(1+tolerated*rise) {
		t.passed = tried
		t.gained += tried.step
		return 0, false
	}
	if now-t.pausedUntil > maxTrialPause {
		t.pause = 0
	}
	t.pause = min(max(2*t.pause, minTrialPause), maxTrialPause)
	t.pausedUntil, t.retest = now+t.pause, true
	if passed != nil && measured.rate() < minGain*passed.before.rate() {
		t.gained -= passed.step
		return passed.from, true
	}
	return tried.from, true
}

// stepDown returns how many connections must prove their worth again, now that a pause has
// ended. Otherwise the gains of chance, and those of an earlier load, would stay for good.
func (t *trials) stepDown(from int, now time.Duration) int {
	if !t.retest || now < t.pausedUntil {
		return 0
	}
	n := min(t.gained, from/5)
	t.gained, t.retest = t.gained-n, false
	return n
}
