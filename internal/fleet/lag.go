package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

const (
	lagInterval = 500 * time.Millisecond
	lagTimeout  = 2 * time.Second
	// lagRetry is the longer pause after a reading that failed, since the next one dials.
	lagRetry = time.Second
)

type lagReading struct {
	behind time.Duration
	err    error // why it is unknown
	nextAt time.Time
}

// measureLagIfDue starts a reading in the background.
func (m *Member) measureLagIfDue() {
	r := m.replica
	if last := r.lag.Load(); last != nil && time.Now().Before(last.nextAt) || !r.measuring.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer r.measuring.Store(false)
		before := m.unfit()
		r.lag.Store(m.readLag())
		r.first.Do(func() { close(r.measured) })
		now := m.unfit()
		if m.Draining() || errors.Is(now, errPromoted) {
			return
		}
		switch {
		case now != nil && (before == nil || errors.Is(before, errNotMeasured)):
			m.Log(slog.LevelWarn, "a replica is out of use", slog.Any("reason", now))
		case now == nil && before != nil && !errors.Is(before, errNotMeasured):
			m.Log(slog.LevelInfo, "a replica is back in use")
		}
	}()
}

func (m *Member) readLag() *lagReading {
	ctx, cancel := context.WithTimeout(context.Background(), lagTimeout)
	defer cancel()
	head := m.host.heads.latest(ctx)
	var behind time.Duration
	var unknown error // the server's own account of why
	err := m.Control().Ask(ctx, func(control *transport.Conn) (err error) {
		behind, err = m.replica.gauge.ReadAgainst(control, &control.Facts, head)
		if errors.As(err, new(dialect.NotReplicatingError)) || errors.Is(err, dialect.ErrBacklog) {
			unknown, err = err, nil
		}
		if err != nil {
			control.Abort() // only a new session would see a privilege that is granted later
			return err
		}
		m.vouchFor(control, unknown == nil && behind <= m.Plan().MaxReplicaLag)
		return nil
	})
	if err != nil {
		err = fmt.Errorf("cannot read its lag: %v", err) //nolint:errorlint // its timeout must not pass for the caller's
		return &lagReading{err: err, nextAt: time.Now().Add(lagRetry)}
	}
	return &lagReading{behind, unknown, time.Now().Add(lagInterval)}
}
