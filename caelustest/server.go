// Package caelustest starts throwaway database servers for tests, and breaks the network to them on demand.
//
// It runs the MariaDB that is installed, or MySQL if the environment variable CAELUS_MYSQLD
// has the path of its mysqld. A server listens on loopback and keeps its files in a
// temporary directory. Neither outlives the process, however that ends. It needs Linux or macOS.
package caelustest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/roles"
	"github.com/caelus/caelus/internal/testdb"
)

// A Server is a running database server. Its methods are safe for concurrent use.
type Server struct {
	// Addr is its TCP address. Faults apply to the connections that are made to it.
	Addr string
	// User and Password are an application's account. It may do anything in any schema,
	// but cannot administer the server or write to a replica.
	User, Password string
	// Admin connects as root, with no schema, and takes several statements in one text. No fault affects it.
	Admin *sql.DB

	server  *testdb.Server
	relay   *testdb.Relay
	primary *Server     // nil unless it is a replica
	fail    func(error) // for the methods that return no error
	losses  losses
}

// An Option changes how a server starts.
type Option func(*options)

type options struct {
	flags   []string
	primary *Server
}

// Flags adds to the server's command line, as in Flags("--sql-mode=ANSI").
func Flags(flags ...string) Option {
	return func(o *options) { o.flags = append(o.flags, flags...) }
}

// ReplicaOf makes the server a read-only replica, which starts with all of primary's data and accounts.
func ReplicaOf(primary *Server) Option { return func(o *options) { o.primary = primary } }

// Start returns a new, empty server, which is closed when the test ends. If none can be started, the test fails.
func Start(t testing.TB, opts ...Option) *Server {
	t.Helper()
	s, err := Launch(t.Context(), opts...)
	if err != nil {
		t.Fatal(err)
	}
	s.fail = func(err error) { t.Error(err) }
	t.Cleanup(s.Close)
	return s
}

// Launch is [Start] for a TestMain or a program, which must call [Server.Close]. The context
// bounds only the start. Where a method would fail the test, it panics.
func Launch(ctx context.Context, opts ...Option) (*Server, error) {
	var o options
	for _, option := range opts {
		option(&o)
	}
	// With a binary log and without the first flag, only root may create triggers and functions.
	flags := append([]string{"--loose-log-bin-trust-function-creators=1"}, o.flags...)
	server, err := testdb.Start(ctx, testdb.Options{Binlog: true, ProtectRoot: true, Flags: flags})
	if err != nil {
		return nil, fmt.Errorf("caelustest: %w", err)
	}
	s := &Server{Admin: server.Admin, server: server, primary: o.primary, fail: func(err error) { panic(err) }}
	err = s.admitApplication(ctx)
	if err == nil {
		s.relay, err = testdb.NewRelay(server.Addr)
	}
	if err != nil {
		server.Stop()
		return nil, fmt.Errorf("caelustest: %w", err)
	}
	s.Addr = s.relay.Addr
	s.relay.Intercept(s.losses.decide)
	return s, nil
}

func (s *Server) admitApplication(ctx context.Context) error {
	if s.primary != nil {
		s.User, s.Password = s.primary.User, s.primary.Password
		return s.server.ReplicateFrom(ctx, s.primary.server)
	}
	s.User, s.Password = "caelustest", rand.Text()
	_, err := s.Admin.ExecContext(ctx, fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT %[3]s, %[4]s ON *.* TO %[1]s",
		s.User, s.Password, roles.SchemaPrivileges, s.server.ReplicaStatusPrivilege()))
	return err
}

// Close stops the server and removes its files. A second call does nothing.
func (s *Server) Close() {
	s.relay.Close()
	s.server.Stop()
}

// DSN returns the DSN of a schema, for the driver "caelus" or "mysql". The schema is made on
// first mention, and may be "" for none. Each param is "name=value".
func (s *Server) DSN(schema string, params ...string) string {
	if schema != "" {
		s.create(schema)
	}
	dsn := fmt.Sprintf("%s:%s@tcp(%s)/%s", s.User, s.Password, s.Addr, url.PathEscape(schema))
	if len(params) > 0 {
		dsn += "?" + strings.Join(params, "&")
	}
	return dsn
}

// Config returns a fleet whose one host, db1, is this server. The schemas are its shards,
// and are made on first mention. With none, any name is admitted, for [caelus.Shard.Create].
func (s *Server) Config(shards ...string) caelus.Config {
	var entries []string
	for _, schema := range shards {
		s.create(schema)
		entries = append(entries, placement.Escape(schema))
	}
	host := caelus.Host{Name: "db1", Addr: s.Addr, Schemas: slices.Clone(entries)}
	if len(shards) == 0 {
		host.Schemas = []string{"*"}
	}
	return caelus.Config{Settings: caelus.Settings{DSN: s.User + ":" + s.Password + "@/"}, Shards: entries, Hosts: []caelus.Host{host}}
}

func (s *Server) create(schema string) {
	var err error
	if s.primary == nil {
		_, err = s.Admin.Exec("CREATE DATABASE IF NOT EXISTS " + roles.Quote(schema))
	} else {
		s.primary.create(schema)
		err = s.CatchUp(context.Background())
	}
	if err != nil {
		s.fail(fmt.Errorf("caelustest: making schema %q: %w", schema, err))
	}
}

// CatchUp waits until a replica has applied all that its primary has committed so far.
func (s *Server) CatchUp(ctx context.Context) error {
	if s.primary == nil {
		return errors.New("caelustest: only a replica can catch up; start one with ReplicaOf")
	}
	return s.server.CatchUp(ctx, s.primary.server)
}
