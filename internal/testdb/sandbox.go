package testdb

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// watchdogScript reads the id of the process group now running, a line at each
// change. Its input ends when this process closes it or dies, however it dies.
const watchdogScript = `
while read -r line; do group=$line; done
if [ -n "$group" ]; then kill -s KILL -- "-$group"; sleep 1; fi
rm -rf -- "$1"`

// A sandbox is a temporary directory in which one program runs at a time.
// Neither outlives this process.
type sandbox struct {
	dir      string
	user     *syscall.Credential // whom its programs run as; nil for this process's user
	env      []string            // added to its programs' environment
	watchdog *exec.Cmd
	lifeline io.WriteCloser
}

func newSandbox() (*sandbox, error) {
	dir, err := os.MkdirTemp("", "caelus-db-")
	if err != nil {
		return nil, err
	}
	box := &sandbox{dir: dir, watchdog: detached("/bin/sh", "-c", watchdogScript, "watchdog", dir)}
	if box.lifeline, err = box.watchdog.StdinPipe(); err == nil {
		err = box.watchdog.Start()
	}
	if err != nil {
		_ = os.Remove(dir)
		return nil, fmt.Errorf("start a watchdog: %w", err)
	}
	return box, nil
}

// detached gives a command its own process group, which Ctrl-C does not reach
// and which can be killed whole.
func detached(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func (b *sandbox) path(elem ...string) string {
	return filepath.Join(b.dir, filepath.Join(elem...))
}

func (b *sandbox) remove() {
	_ = b.lifeline.Close()
	_ = b.watchdog.Wait()
	_ = os.RemoveAll(b.dir) // in case the watchdog was killed
}

// logTail returns the end of what the last program printed.
func (b *sandbox) logTail() string {
	const limit = 2000
	log, _ := os.ReadFile(b.path("log"))
	return string(log[max(0, len(log)-limit):])
}

type process struct {
	pid    int
	exited chan struct{}
	err    error // set before exited is closed
}

func (b *sandbox) start(program string, args []string) (*process, error) {
	log, err := os.Create(b.path("log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := detached(program, args...)
	cmd.Env = append(os.Environ(), b.env...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Credential = log, log, b.user
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{pid: cmd.Process.Pid, exited: make(chan struct{})}
	_, _ = fmt.Fprintln(b.lifeline, p.pid)
	go func() {
		p.err = cmd.Wait()
		_, _ = fmt.Fprintln(b.lifeline) // the id may now be given to a stranger
		close(p.exited)
	}()
	return p, nil
}

func (b *sandbox) run(ctx context.Context, program string, args []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p, err := b.start(program, args)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		p.kill()
		return ctx.Err()
	case <-p.exited:
	}
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", program, p.err, b.logTail())
	}
	return nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(signal syscall.Signal) {
	if p.running() {
		_ = syscall.Kill(-p.pid, signal)
	}
}

func (p *process) freeze(frozen bool) {
	if frozen {
		p.signal(syscall.SIGSTOP)
	} else {
		p.signal(syscall.SIGCONT)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}
