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
	service, err := StartService(ctx, opts, progress)
	if err == nil {
		defer service.Stop()
		err = service.Serve(ctx, listener, out)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// A Service is the pool behind [Serve], on its throwaway servers.
type Service struct {
	Pool                *caelus.Pool
	Primaries, Replicas []*testdb.Server // as they were at the start

	fleet *fleet
	side  caelusSide
}

// StartService starts the servers and opens the pool.
func StartService(ctx context.Context, opts Options, progress io.Writer) (*Service, error) {
	f, err := startFleet(ctx, opts, progress)
	if err != nil {
		return nil, err
	}
	side, err := openCaelus(ctx, f)
	if err != nil {
		f.stop()
		return nil, err
	}
	return &Service{Pool: side.pool, Primaries: f.hosts, Replicas: f.replicas, fleet: f, side: side}, nil
}

// Stop closes the pool and stops the servers.
func (s *Service) Stop() {
	s.side.close()
	s.fleet.stop()
}

// Serve runs the load and serves the status page until ctx ends.
func (s *Service) Serve(ctx context.Context, listener net.Listener, out io.Writer) error {
	f := s.fleet
	page := &http.Server{Handler: caelushttp.Handler(s.Pool), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = page.Close() })
	group.Go(func() error { return page.Serve(listener) })
	l := newLoad(f, s.side)
	for range f.callers() {
		group.Go(func() error { return l.callUnevenly(ctx) })
	}
	for i := range f.replicas {
		group.Go(func() error { return f.promoteWhenKilled(ctx, i) })
	}
	fmt.Fprintf(out, "Fleet   %s\n", f.describeFleet())
	if f.Replicas {
		fmt.Fprintf(out, "        each host has a replica, which is promoted %v after its primary is killed\n", failoverDelay)
	}
	fmt.Fprintf(out, "Load    %d callers, with one hot schema and some slow transactions\n\n", f.callers())
	fmt.Fprintf(out, "The status page is at http://%s/ until you press Ctrl-C.\n", listener.Addr())
	return group.Wait()
}

func (l *load) callUnevenly(ctx context.Context) error {
	random := rand.New(rand.NewPCG(rand.Uint64(), 0))
	nextShard := l.shardPicker(random)
	for ctx.Err() == nil {
		shard := nextShard()
		if random.IntN(100) < hotPercent {
			shard = l.hotShard()
		}
		var err error
		if random.IntN(100) < slowPercent {
			err = l.addItem(ctx, shard, random.IntN(l.fleet.rows()), rand.N(longestHold))
		} else {
			err = l.operate(ctx, random, shard)
		}
		// Any other failure, as of a host that is overloaded or killed, is for the page to show.
		if errors.Is(err, errWrongSchema) {
			return err
		}
		sleep(ctx, rand.N(longestRest))
	}
	return ctx.Err()
}

func (l *load) hotShard() int {
	// The stride puts each spell's schema on another host.
	spell := int(time.Now().UnixNano() / int64(hotSpell))
	return spell * (l.fleet.firstShard(1) + 1) % len(l.schemas)
}
