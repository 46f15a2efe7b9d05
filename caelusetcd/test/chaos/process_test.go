package chaos

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// orderVariable makes this test's program a member or a mover.
const orderVariable = "CAELUS_CHAOS_ORDER"

// An order is what a child process is to do.
type order struct {
	Endpoints []string
	Prefix    string
	Act       string

	// A member writes to the tenants, with ids that begin with its number, and keeps its record in a file.
	Tenants []string
	Number  int64
	Record  string

	// A mover sends itself the signal, if any, some time after a step begins.
	Tenant, Host string
	Signal       syscall.Signal
	Step         string
	After        time.Duration
}

// A network is one process's way to etcd and to the servers.
type network struct {
	etcd    *etcdtest.Link
	servers map[string]*testdb.Relay
}

func (w *world) newNetwork() *network {
	n := &network{etcdtest.NewLink(w, w.Etcd.Endpoints()...), map[string]*testdb.Relay{}}
	for name, server := range w.servers {
		n.servers[name] = dbtest.NewRelay(w, server.Addr)
	}
	return n
}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	frozen chan struct{} // gets a value as it stops itself
	output bytes.Buffer  // to be read once it has exited
}

func (p *process) Write(text []byte) (int, error) {
	if string(text) == freezing+"\n" {
		p.frozen <- struct{}{}
	}
	return p.output.Write(text)
}

func (w *world) start(n *network, o order) *process {
	o.Endpoints, o.Prefix = n.etcd.Endpoints, w.Prefix
	p := &process{cmd: exec.Command(h.Must(os.Executable())(w)), exited: make(chan struct{}), frozen: make(chan struct{}, 1)}
	p.cmd.Env = append(os.Environ(), orderVariable+"="+string(h.Must(json.Marshal(o))(w)), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	for name, relay := range n.servers {
		p.cmd.Env = append(p.cmd.Env, name+"="+relay.Addr)
	}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	h.Must(p.cmd.StdinPipe())(w) // the child leaves when this closes, as it does if the test dies
	h.Check(w, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
		if code := p.cmd.ProcessState.ExitCode(); code > exitFailed {
			w.Errorf("%s exited with %d:\n%s", o.Act, code, &p.output)
		}
	}()
	w.Cleanup(p.kill)
	return p
}

func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) } // it may have exited

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// A member is a place in the fleet, which one process after another fills.
type member struct {
	*process
	network *network
	record  string
}

var lastMember atomic.Int64

func (w *world) startMember(m *member) {
	number := lastMember.Add(1)
	m.record = filepath.Join(w.dir, strconv.FormatInt(number, 10))
	h.Check(w, os.WriteFile(m.record, nil, 0o600))
	m.process = w.start(m.network, order{Act: "write", Tenants: w.tenants, Number: number, Record: m.record})
}
