// Package repeat knows which failed work may be done again, and paces the attempts.
package repeat

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	mostAttempts = 10

	firstPause, longestPause = 4 * time.Millisecond, 250 * time.Millisecond
)

// Until calls attempt until that asks for no other, and returns its last error. Random pauses
// keep the parties to a deadlock from meeting again.
func Until(ctx context.Context, attempt func() (again bool, err error)) error {
	for n, pause := 1, firstPause; ; n, pause = n+1, min(2*pause, longestPause) {
		again, err := attempt()
		if !again || n == mostAttempts {
			return err
		}
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return err
		}
	}
}
