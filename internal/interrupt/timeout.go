package interrupt

import (
	"context"
	"time"
)

type timeoutKey struct{}

// WithTimeout overrides query_timeout for calls with the returned context.
func WithTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, timeoutKey{}, timeout)
}

// TimeoutOf returns a call's timeout, given the configured one.
func TimeoutOf(ctx context.Context, configured time.Duration) time.Duration {
	if timeout, ok := ctx.Value(timeoutKey{}).(time.Duration); ok {
		return timeout
	}
	return configured
}
