// Package check compares a configuration with the servers that it names. It
// uses the stock driver, one connection to each server, and no special privilege.
package check

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/move"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/roles"
)

const (
	// mostAtOnce stays well within a process's usual limit on open files.
	mostAtOnce = 200

	// mostTried bounds the round trips spent on one server's schemas. Past it,
	// the server's list of schemas is taken at its word.
	mostTried = 1000

	backlogReadings, backlogPause = 10, 100 * time.Millisecond
)

// Server is what one address of a host said about itself.
type Server struct {
	Host    int // an index into the plan's hosts
	Addr    string
	Replica bool
	User    string
	Err     error // why the rest is missing, if it is

	dialect.Facts
	Identity string // equal for two addresses of one server
	Port     string // on which the server itself listens

	MaxConnections     int
	MaxUserConnections int // this account's; 0 for no limit
	MaxStatements      int
	SchemaCache        int // MySQL's schema_definition_cache; 0 if it has none

	Visible []string // the schemas that the account can see
	Missing []string // the plan's schemas that do not exist
	Denied  []string // those that the account may not use, which may not exist either

	fences []move.Fence
	rights *rights // nil without schema_role, and where it cannot be enforced

	HeartbeatErr error
	Lag          time.Duration // measured only under max_replica_lag
	LagErr       error
}

// Limit returns how many connections the account may hold, and the variable
// that says so.
func (s *Server) Limit() (limit int, variable string) {
	if s.MaxUserConnections > 0 && s.MaxUserConnections < s.MaxConnections {
		return s.MaxUserConnections, "max_user_connections"
	}
	return s.MaxConnections, "max_connections"
}

// Servers returns the plan's servers, not yet visited: each primary, then its replicas.
func Servers(plan *config.Plan) []*Server {
	var servers []*Server
	for i, h := range plan.Hosts {
		servers = append(servers, &Server{Host: i, Addr: h.Addr})
		for _, addr := range h.Replicas {
			servers = append(servers, &Server{Host: i, Addr: addr, Replica: true})
		}
	}
	return servers
}

// Survey visits the servers in parallel and fills them in. It calls visited,
// from any goroutine, as it finishes with each. It fails only if ctx ends.
func Survey(ctx context.Context, plan *config.Plan, servers []*Server, visited func()) error {
	wanted := wantedSchemas(plan)
	slots := make(chan struct{}, mostAtOnce)
	var visits sync.WaitGroup
	for _, s := range servers {
		slots <- struct{}{}
		visits.Go(func() {
			s.Err = s.visit(ctx, plan, wanted[s.Host])
			visited()
			<-slots
		})
	}
	visits.Wait()
	return ctx.Err()
}

// wantedSchemas returns, for each host, the schemas that must exist there: those
// that it lists, and the shards that its patterns admit.
func wantedSchemas(plan *config.Plan) [][]string {
	wanted := make([][]string, len(plan.Hosts))
	listed := map[placement.Place]bool{}
	for i, h := range plan.Hosts {
		wanted[i] = slices.Clip(h.Schemas)
		if len(h.Patterns) > 0 {
			for _, schema := range h.Schemas {
				listed[placement.Place{Host: i, Schema: schema}] = true
			}
		}
	}
	for _, shard := range plan.Shards {
		if len(plan.Hosts[shard.Host].Patterns) > 0 && !listed[shard] {
			wanted[shard.Host] = append(wanted[shard.Host], shard.Schema)
		}
	}
	return wanted
}

// A credentialsError means that there was no password to dial with.
type credentialsError struct{ error }

func (s *Server) visit(ctx context.Context, plan *config.Plan, wanted []string) error {
	h := plan.Hosts[s.Host]
	cfg, err := h.Driver(ctx, s.Addr)
	if err != nil {
		return credentialsError{err}
	}
	s.User, cfg.Logger = cfg.User, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	dial, cancel := context.WithTimeout(ctx, h.DialTimeout)
	defer cancel()
	conn, err := db.Conn(dial)
	if err != nil {
		return err
	}
	defer conn.Close()

	c := connection{ctx, conn, h.DialTimeout}
	// The DSN or the server may cap results, which would cut the lists below short.
	if err := c.exec("SET SESSION sql_select_limit = 9223372036854775807"); err != nil && c.Lost(err) {
		return err
	}
	if err := s.identify(c); err != nil {
		return err
	}
	if err := s.readLimits(c); err != nil {
		return err
	}
	if h.Heartbeat != "" {
		s.HeartbeatErr = c.exec(h.Heartbeat)
	}
	if s.Replica && h.MaxReplicaLag > 0 {
		s.readLag(c)
	}
	if h.SchemaRole != "" {
		return s.readRights(c, plan, wanted)
	}
	if err := s.readFences(c, plan, wanted); err != nil {
		return err
	}
	return s.readSchemas(c, wanted)
}

// identify looks for a proxy whatever the configuration says, so as to compare the two.
func (s *Server) identify(c connection) (err error) {
	if s.Facts, err = dialect.Learn(c, dialect.Hints{Addr: s.Addr, Thorough: true}); err != nil {
		return err
	}
	inGroup, err := s.FindGroup(c)
	if inGroup {
		s.Cluster = dialect.Group
	}
	return err
}

func (s *Server) readLimits(c connection) error {
	// The session's values include the account's limit.
	vars, err := dialect.Variables(c, "max_user_connections", "schema_definition_cache",
		"hostname", "port", "datadir", "server_id", "server_uid", "server_uuid")
	s.MaxConnections = cmp.Or(int(s.Room.MaxConnections), dialect.NoLimit) // TiDB's is 0
	s.MaxUserConnections, s.MaxStatements = max(int(vars.Int("max_user_connections")), 0), int(s.Room.MaxStatements)
	s.SchemaCache, s.Port = int(vars.Int("schema_definition_cache")), vars["port"]
	if len(vars) > 0 {
		s.Identity = strings.Join([]string{vars["hostname"], vars["port"], vars["datadir"], vars["server_id"], vars["server_uid"], vars["server_uuid"]}, "\x00")
	}
	return err
}

// readLag gives a cluster's member a moment for the commits that it happens to be applying.
func (s *Server) readLag(c connection) {
	var gauge dialect.Gauge
	for range backlogReadings {
		if s.Lag, s.LagErr = gauge.Read(c, &s.Facts); !errors.Is(s.LagErr, dialect.ErrBacklog) {
			return
		}
		time.Sleep(backlogPause)
	}
}

func (s *Server) listSchemas(c connection) (map[string]bool, error) {
	names, err := c.column(s.ListSchemas())
	return setOf(names), err
}

func (s *Server) readSchemas(c connection, wanted []string) error {
	visible, err := s.listSchemas(c)
	if err != nil {
		return err
	}
	s.Visible = slices.Sorted(maps.Keys(visible))
	for i, schema := range wanted {
		if visible[schema] && i >= mostTried {
			continue
		}
		// ProxySQL answers a USE itself, without looking.
		if !visible[schema] && (len(s.Missing)+len(s.Denied) >= mostTried || s.Proxy == dialect.ProxySQL) {
			s.Missing = append(s.Missing, schema)
			continue
		}
		// Only USE tells: an account may see a schema that it cannot use, and a
		// server may ignore case.
		switch err := c.exec("USE " + roles.Quote(schema)); errorNumber(err) {
		case erDBAccessDenied:
			s.Denied = append(s.Denied, schema)
		case 0:
			if err != nil {
				return err
			}
		default:
			s.Missing = append(s.Missing, schema)
		}
	}
	return nil
}
