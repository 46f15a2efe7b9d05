package route

import "context"

// Interrupt is Pause without the wait: it stops the target's leases at once.
func (t *Target) Interrupt(ctx context.Context) (resume func(), err error) {
	at, err := t.Place(ctx)
	if err != nil {
		return func() {}, err
	}
	// With its place remembered, the pause need not ask a resolver under a context that has ended.
	located := &Target{directory: t.directory, route: t.route}
	located.at.Store(&at)
	now, cancel := context.WithCancel(ctx)
	cancel()
	return located.Pause(now)
}
