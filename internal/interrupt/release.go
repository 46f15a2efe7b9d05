package interrupt

import "context"

// Release closes the control connection, if there is one. The next use opens another.
func (c *Control) Release(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.drop()
	<-c.turn
	return nil
}
