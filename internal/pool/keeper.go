package pool

import (
	"sync"
	"time"
)

// A Keeper is the one housekeeper of a whole fleet. It runs on a timer, so at
// rest it has no goroutine.
type Keeper struct {
	mu      sync.Mutex // held during a round, so that Stop waits for it
	round   func() time.Duration
	timer   *time.Timer
	stopped bool
}

// NewKeeper calls round at once, and again after each delay that it returns.
func NewKeeper(round func() time.Duration) *Keeper {
	k := &Keeper{round: round}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer = time.AfterFunc(0, k.run)
	return k
}

func (k *Keeper) run() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.stopped {
		k.timer.Reset(k.round())
	}
}

// Hurry brings the next round forward to now.
func (k *Keeper) Hurry() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.stopped {
		k.timer.Reset(0)
	}
}

// Stop ends the rounds.
func (k *Keeper) Stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopped = true
	k.timer.Stop()
}
