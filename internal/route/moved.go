package route

import "context"

// Moved reports whether a statement that a host refused with err met the fence of a
// move, and should be sent again to where the route leads now. It may wait, within ctx,
// for a move in progress. The caller bounds how often one call is sent again.
func (t *Target) Moved(ctx context.Context, schema, host string, err error) bool {
	return false
}
