package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb"
)

// The load under the status page is uneven, so that the page has something to show.
const (
	hotPercent  = 30               // of operations go to one schema
	hotSpell    = 20 * time.Second // before another schema becomes the hot one
	slowPercent = 3                // of operations are transactions held open
	longestHold = 2 * time.Second
	longestRest = 30 * time.Millisecond // between a caller's operations
)

// Serve keeps an uneven load running on Caelus and serves its status page on a
// loopback port, which 0 leaves to the system, until ctx ends. It writes the
// page's address to out. However it ends, no server that this process started is left.
func Serve(ctx context.Context, opts Options, port uint16, out, progress io.Writer) error {
	if err := opts.Validate(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("serve the status page: %w", err)
	}
	defer listener.Close()
	defer testdb.StopAll()
	if err := serve(ctx, opts, listener, out, progress); ctx.Err() == nil {
		return err
	}
	return nil
}

func serve(ctx context.Context, opts Options, listener net.Listener, out, progress io.Writer) error {
	f, err := startFleet(ctx, opts, progress)
	if err != nil {
		return err
	}
	s, err := openCaelus(ctx, f)
	if err != nil {
		return err
	}
	defer s.close()

	page := &http.Server{Handler: caelushttp.Handler(s.pool), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = page.Close() })
	group.Go(func() error { return page.Serve(listener) })
	l := newLoad(f, s)
	for range opts.callers() {
		group.Go(func() error { return l.callUnevenly(ctx) })
	}
	fmt.Fprintf(out, "%d callers are using %d × %d schemas (hosts × schemas each), with one hot schema and some slow transactions.\n",
		opts.callers(), opts.Hosts, opts.Schemas)
	fmt.Fprintf(out, "The status page is at http://%s/ until you press Ctrl-C.\n", listener.Addr())
	return group.Wait()
}

func (l *load) callUnevenly(ctx context.Context) error {
	random := rand.New(rand.NewPCG(rand.Uint64(), 0))
	for ctx.Err() == nil {
		var err error
		if shard := l.unevenShard(random); random.IntN(100) < slowPercent {
			err = l.addItem(ctx, shard, random.IntN(rowsPerShard), rand.N(longestHold))
		} else {
			err = l.operate(ctx, random, shard)
		}
		// An overloaded host's timeouts are for the page to show.
		if err != nil && !errors.Is(err, caelus.ErrAcquireTimeout) {
			return err
		}
		sleep(ctx, rand.N(longestRest))
	}
	return ctx.Err()
}

func (l *load) unevenShard(random *rand.Rand) int {
	if random.IntN(100) >= hotPercent {
		return random.IntN(len(l.schemas))
	}
	// The stride puts each spell's schema on another host.
	spell := int(time.Now().UnixNano() / int64(hotSpell))
	return spell * (l.fleet.Schemas + 1) % len(l.schemas)
}
