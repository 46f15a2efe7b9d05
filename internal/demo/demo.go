// Package demo runs one load on throwaway servers through a stock pool per
// schema and through Caelus, and reports what it measured of each.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/caelus/caelus/internal/testdb"
)

// Compare measures both sides and writes a table to out, with progress bars on
// progress meanwhile. A wrong or failed answer is an error. However it ends, no
// server that this process started is left.
func Compare(ctx context.Context, opts Options, out, progress io.Writer) error {
	if err := opts.Validate(); err != nil {
		return err
	}
	if opts.Replicas {
		return errors.New("--replicas is for the status page: add --serve")
	}
	defer testdb.StopAll()
	writePlan(out, opts)
	stock, err := measure(ctx, opts, "stock pools", openStock, progress)
	if err != nil {
		return explain(ctx, "stock pools", err)
	}
	pooled, err := measure(ctx, opts, "Caelus", openCaelus, progress)
	if err != nil {
		return explain(ctx, "Caelus", err)
	}
	return writeTable(out, stock, pooled)
}

// explain reports an interruption as itself, whatever it happened to break.
func explain(ctx context.Context, side string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%s: %w", side, err)
}
