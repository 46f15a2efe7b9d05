package chaos

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

// A caller makes one call after another, and gives up on some of them.
type caller struct {
	*trial
	rng *rand.Rand
}

// moment is spread evenly over the magnitudes from 100 µs to 100 ms, so that it
// falls in every phase of a call on fast and slow machines alike.
func (c caller) moment() time.Duration { return time.Duration(1e5 * math.Pow(1000, c.rng.Float64())) }

func (c caller) impatience() (context.Context, context.CancelFunc) {
	switch c.rng.IntN(8) {
	case 0:
		return context.WithTimeout(context.Background(), c.moment())
	case 1:
		ctx, cancel := context.WithCancel(context.Background())
		time.AfterFunc(c.moment(), cancel)
		return ctx, cancel
	case 2:
		return caelus.WithQueryTimeout(context.Background(), c.moment()), func() {}
	}
	return context.Background(), func() {}
}

// expectedNumbers are the servers' errors for a shutdown, a lock wait, a deadlock,
// a read-only server, a killed query, a read-only transaction and a killed connection.
var expectedNumbers = []int{1053, 1205, 1213, 1290, 1317, 1792, 1927, 3169}

var expectedErrors = []struct {
	name string
	err  error
}{
	{"a batch's condition", caelus.ErrRowsAffected},
	{"cannot connect", caelus.ErrUnavailable},
	{"no connection in time", caelus.ErrAcquireTimeout},
	{"transaction rolled back by the server", caelus.ErrTxAborted},
	{"connection lost", caelus.ErrConnLost},
	{"cancelled", context.Canceled},
	{"cancelled", sql.ErrTxDone},
	{"deadline or query timeout", context.DeadlineExceeded},
	{"connection lost", caelus.ErrOutcomeUnknown}, // beside the server's last word
}

// classify counts an error, and fails the test for one that no injected fault explains.
func (c caller) classify(what string, err error) {
	if err == nil {
		return
	}
	if errors.Is(err, caelus.ErrOutcomeUnknown) && caelus.SafeToRetry(err) {
		c.t.Errorf("%s: an unknown outcome is said to be safe to retry: %v", what, err)
	}
	if failed := new(caelus.BatchError); errors.As(err, &failed) {
		err = errors.Unwrap(failed)
	}
	if n := harness.Number(err); slices.Contains(expectedNumbers, n) {
		c.tally.add(fmt.Sprint("error: server ", n), 1)
		return
	}
	// A kill while MariaDB loads a table's triggers leaves them broken in its table cache. The operator's
	// kills do not wait for that to end, and the pool's cannot if the victim was waiting for DDL.
	if harness.Number(err) == 1064 && strings.Contains(err.Error(), "has an error in its body") {
		c.tally.add("error: killed while a trigger was loaded", 1)
		return
	}
	for _, expected := range expectedErrors {
		if errors.Is(err, expected.err) && !errors.Is(err, driver.ErrBadConn) {
			c.tally.add("error: "+expected.name, 1)
			return
		}
	}
	c.t.Errorf("%s: unexpected error: %v", what, err)
}
