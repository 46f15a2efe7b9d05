package etcdtest

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// A Link forwards loopback connections to a cluster's nodes, and can fall silent.
type Link struct {
	// Endpoints are the addresses for clients to dial, one for each node.
	Endpoints []string

	cut atomic.Bool
}

// NewLink returns a link that closes when the test ends.
func NewLink(t testing.TB, targets ...string) *Link {
	t.Helper()
	l := new(Link)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	for _, target := range targets {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		l.Endpoints = append(l.Endpoints, listener.Addr().String())
		go l.serve(ctx, listener, target)
	}
	return l
}

// Cut holds back all that is sent either way, as a partition does, or delivers it.
func (l *Link) Cut(cut bool) { l.cut.Store(cut) }

func (l *Link) serve(ctx context.Context, listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		node, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		go l.pass(ctx, client, node)
		go l.pass(ctx, node, client)
	}
}

func (l *Link) pass(ctx context.Context, to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		for l.cut.Load() && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
