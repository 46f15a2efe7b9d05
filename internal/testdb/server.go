// Package testdb starts throwaway MariaDB and MySQL servers on loopback, for
// tests, benchmarks and the demo, and relays that count and disturb their traffic.
//
// It runs MariaDB, unless the environment variable CAELUS_MYSQLD names MySQL's mysqld.
package testdb

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"database/sql"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
)

const startTimeout = 2 * time.Minute

// Options choose what a server offers beyond the defaults.
type Options struct {
	// Binlog keeps a binary log, which a server needs to be replicated from.
	Binlog bool
	// TLS offers a certificate for 127.0.0.1 and localhost; see [Server.RootCAs].
	TLS bool
	// ProtectRoot gives root a random password, known only to [Server.Admin], for
	// a server that runs for long on a machine with other users.
	ProtectRoot bool
	// Flags go last on the server's command line, so they override the defaults.
	Flags []string

	template *sandbox          // whose data directory is copied, in place of an empty one
	files    map[string]string // added to the data directory, which is then on the server's PATH
}

// A Server is a running database server with its own files.
// Its root has no password unless [Options.ProtectRoot] is set.
type Server struct {
	// Addr is the TCP address, on loopback.
	Addr string
	// Socket is the path of the Unix socket.
	Socket string
	// Admin connects as root with multiStatements, and works again after a restart.
	Admin *sql.DB
	// RootCAs verifies the server's certificate. It is nil without [Options.TLS].
	RootCAs *x509.CertPool
	// CAFile is the path of the same authority in PEM form.
	CAFile string

	installation installation
	box          *sandbox
	flags        []string
	rootPassword string
	readOnly     atomic.Bool

	mu      sync.Mutex // guards process and stopped
	process *process
	stopped bool
}

var (
	lastServerID atomic.Uint32
	started      sync.Map // of *Server, until it is stopped
)

// Start returns a new, empty server that is ready for connections. The context
// bounds only the start. If this process dies, the server and its files go too.
func Start(ctx context.Context, opts Options) (*Server, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	in, err := findInstallation()
	if err != nil {
		return nil, err
	}
	template, err := in.template(ctx)
	if err != nil {
		return nil, err
	}
	box, err := newSandbox()
	if err != nil {
		return nil, err
	}
	s := &Server{Socket: box.path("sock"), installation: in, box: box}
	if err = s.prepare(cmp.Or(opts.template, template), opts); err == nil {
		err = s.launchOnFreePort(ctx)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	started.Store(s, nil)
	return s, nil
}

// StopAll stops every server that this process started, and removes the files
// that they were copied from. Call it last, so that nothing is left at exit.
func StopAll() {
	var wg sync.WaitGroup
	for s := range started.Range {
		wg.Go(s.(*Server).Stop)
	}
	wg.Wait()
	removeTemplates()
}

func (s *Server) prepare(template *sandbox, opts Options) error {
	if err := os.CopyFS(s.box.path("data"), os.DirFS(template.path("data"))); err != nil {
		return fmt.Errorf("copy the data directory: %w", err)
	}
	for name, content := range opts.files {
		s.box.env = []string{"PATH=" + os.Getenv("PATH") + ":" + s.box.path("data")}
		if err := os.WriteFile(s.box.path("data", name), []byte(content), 0o700); err != nil {
			return err
		}
	}
	s.flags = slices.Concat(s.installation.storageFlags(s.box), s.servingFlags())
	if opts.Binlog {
		s.flags = slices.DeleteFunc(s.flags, func(flag string) bool { return flag == "--skip-log-bin" })
		s.flags = append(s.flags, "--log-bin=binlog", "--sync-binlog=0", s.dialect().logReplicated)
	}
	if opts.TLS {
		if err := s.issueCertificate(); err != nil {
			return fmt.Errorf("issue a certificate: %w", err)
		}
	}
	if opts.ProtectRoot {
		if err := s.protectRoot(); err != nil {
			return err
		}
	}
	s.flags = append(s.flags, opts.Flags...)
	return s.openAdmin()
}

// protectRoot uses an init file, which runs before the first client is let in.
func (s *Server) protectRoot() error {
	s.rootPassword = rand.Text()
	file := s.box.path("init.sql")
	s.flags = append(s.flags, "--init-file="+file)
	return os.WriteFile(file, []byte("SET sql_log_bin = 0;\n"+
		"DROP USER IF EXISTS root@'127.0.0.1', root@'::1';\n"+
		"ALTER USER root@localhost IDENTIFIED BY '"+s.rootPassword+"';\n"), 0o600)
}

func (s *Server) servingFlags() []string {
	flags := []string{
		"--bind-address=127.0.0.1",
		"--socket=" + s.Socket,
		"--pid-file=" + s.box.path("pid"),
		fmt.Sprint("--server-id=", lastServerID.Add(1)),
		"--relay-log=relay",
		"--max-connections=3000",
		"--max-connect-errors=1000000",
		"--character-set-server=utf8mb4",
		"--performance-schema=OFF",
		"--key-buffer-size=1M",
	}
	if s.IsMySQL() {
		return append(flags, "--loose-mysqlx=OFF", "--log-error-verbosity=2", "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	}
	return append(flags, "--aria-pagecache-buffer-size=8M")
}

// openAdmin uses the socket, which cannot lead to anyone else's server. It fixes
// the session settings that tests change globally.
func (s *Server) openAdmin() error {
	cfg := mysql.NewConfig()
	cfg.User, cfg.Passwd, cfg.Net, cfg.Addr = "root", s.rootPassword, "unix", s.Socket
	cfg.MultiStatements, cfg.InterpolateParams = true, true
	cfg.Params = map[string]string{"autocommit": "1", "completion_type": "0", "lock_wait_timeout": "30"}
	cfg.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return err
	}
	s.Admin = sql.OpenDB(connector)
	return nil
}

// launchOnFreePort tries again if the port was taken before the server bound it.
func (s *Server) launchOnFreePort(ctx context.Context) (err error) {
	for range 5 {
		if s.Addr, err = freeAddr(); err != nil {
			return err
		}
		err = s.Restart(ctx)
		if err == nil || !strings.Contains(err.Error(), "Address already in use") {
			break
		}
	}
	return err
}

// IsMySQL reports whether the server is MySQL rather than MariaDB.
func (s *Server) IsMySQL() bool { return s.installation.mysql }

// IsMySQL57 reports whether the server is MySQL 5.7.
func (s *Server) IsMySQL57() bool { return s.installation.old }

// Freeze suspends the server's process, so that its sockets stay open and say
// nothing, or lets it go on.
func (s *Server) Freeze(frozen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process.freeze(frozen)
}

// Crash kills the server with SIGKILL. Its files, and every commit, are kept.
func (s *Server) Crash() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kill()
}

func (s *Server) kill() {
	if s.process != nil {
		s.process.kill()
	}
}

// RestartWith is [Server.Restart] with more flags, which later restarts keep.
func (s *Server) RestartWith(ctx context.Context, flags ...string) error {
	s.mu.Lock()
	s.flags = append(s.flags, flags...)
	s.mu.Unlock()
	return s.Restart(ctx)
}

// Shutdown stops the server cleanly and keeps its files, for a restart that
// cannot recover from a crash.
func (s *Server) Shutdown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process.signal(syscall.SIGTERM)
	<-s.process.exited
}

// Restart crashes the server if it is running, starts it on the same address,
// and waits until it answers.
func (s *Server) Restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	p, err := s.relaunch()
	if err != nil {
		return err
	}
	return poll(ctx, "the server to start", func() (bool, error) {
		if !p.running() {
			return false, fmt.Errorf("%s ended while starting:\n%s", s.installation.daemon, s.box.logTail())
		}
		return s.Admin.PingContext(ctx) == nil, nil
	})
}

func (s *Server) relaunch() (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, fmt.Errorf("the server at %s was stopped and its files are gone", s.Addr)
	}
	s.kill()
	_, port, err := net.SplitHostPort(s.Addr)
	if err != nil {
		return nil, err
	}
	flags := append(slices.Clone(s.flags), "--port="+port)
	if s.readOnly.Load() {
		flags = append(flags, "--read-only")
	}
	s.process, err = s.box.start(s.installation.daemon, flags)
	return s.process, err
}

// Stop kills the server and removes its files. A second call does nothing.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	s.stopped = true
	s.kill()
	if s.Admin != nil {
		_ = s.Admin.Close()
	}
	s.box.remove()
	started.Delete(s)
}

// Threads returns how many connections the server holds for a user.
func (s *Server) Threads(user string) (n int, err error) {
	err = s.Admin.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE user = ?", user).Scan(&n)
	return n, err
}

func poll(ctx context.Context, what string, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}
