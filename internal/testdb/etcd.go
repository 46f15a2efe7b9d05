package testdb

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
)

// etcdVariable names the environment variable that holds the path of etcd, if it is not on PATH.
const etcdVariable = "CAELUS_ETCD"

// An EtcdNode is one running member of an etcd cluster, with its own files.
type EtcdNode struct {
	// Addr is the address for clients to dial, on loopback.
	Addr string

	box     *sandbox
	program string
	flags   []string

	mu      sync.Mutex // guards process
	process *process
}

// An Etcd is an etcd cluster.
type Etcd []*EtcdNode

// StartEtcd returns an empty cluster whose nodes all listen; they may still be electing
// a leader. Each node also gets the flags, and --cert-file among them makes it speak TLS.
func StartEtcd(ctx context.Context, nodes int, flags ...string) (Etcd, error) {
	program, err := findProgram(cmp.Or(os.Getenv(etcdVariable), "etcd"))
	if err != nil {
		return nil, fmt.Errorf("install etcd (Debian: apt-get install etcd-server; Homebrew: brew install etcd), or set %s to its path: %w", etcdVariable, err)
	}
	cluster, err := prepareEtcd(program, nodes, flags)
	for i := 0; err == nil && i < nodes; i++ {
		err = cluster[i].Restart(ctx)
	}
	if err != nil {
		cluster.Stop()
		return nil, err
	}
	return cluster, nil
}

func prepareEtcd(program string, nodes int, flags []string) (cluster Etcd, err error) {
	scheme := "http://"
	if strings.Contains(strings.Join(flags, " "), "--cert-file") {
		scheme = "https://"
	}
	var peers []string
	for i := range nodes {
		n := &EtcdNode{program: program}
		peerAddr, err := freeAddr()
		if err != nil {
			return cluster, err
		}
		if n.Addr, err = freeAddr(); err != nil {
			return cluster, err
		}
		if n.box, err = newSandbox(); err != nil {
			return cluster, err
		}
		name, client, peer := fmt.Sprint("node", i), scheme+n.Addr, "http://"+peerAddr
		n.flags = append([]string{
			"--name", name, "--data-dir", n.box.path("data"),
			"--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		}, flags...)
		cluster, peers = append(cluster, n), append(peers, name+"="+peer)
	}
	for _, n := range cluster {
		n.flags = append(n.flags, "--initial-cluster", strings.Join(peers, ","))
	}
	return cluster, nil
}

// Endpoints returns the nodes' addresses.
func (e Etcd) Endpoints() (addrs []string) {
	for _, n := range e {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// Stop kills every node and removes its files.
func (e Etcd) Stop() {
	for _, n := range e {
		n.Crash()
		n.box.remove()
	}
}

// Crash kills the node with SIGKILL. Its files are kept.
func (n *EtcdNode) Crash() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		n.process.kill()
	}
}

// Freeze suspends the node's process, or lets it go on.
func (n *EtcdNode) Freeze(frozen bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.process.freeze(frozen)
}

// Restart crashes the node if it is running, starts it on the same address, and waits until it listens.
func (n *EtcdNode) Restart(ctx context.Context) error {
	n.Crash()
	n.mu.Lock()
	defer n.mu.Unlock()
	p, err := n.box.start(n.program, n.flags)
	if err != nil {
		return err
	}
	n.process = p
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return poll(ctx, "etcd to listen", func() (bool, error) {
		if !p.running() {
			return false, fmt.Errorf("etcd ended while starting:\n%s", n.box.logTail())
		}
		conn, err := net.Dial("tcp", n.Addr)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil, nil
	})
}
