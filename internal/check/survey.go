// Package check compares a configuration with the servers that it names. It
// uses the stock driver, one connection to each server, and no special privilege.
package check

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
)

const (
	// mostAtOnce stays well within a process's usual limit on open files.
	mostAtOnce = 200

	// mostTried bounds the round trips spent on one server's schemas. Past it,
	// the server's list of schemas is taken at its word.
	mostTried = 1000
)

// Server is what one address of a host said about itself.
type Server struct {
	Host    int // an index into the plan's hosts
	Addr    string
	Replica bool
	User    string
	Err     error // why the rest is missing, if it is

	Version  string
	Identity string // equal for two addresses of one server
	ReadOnly bool

	MaxConnections     int
	MaxUserConnections int // this account's; 0 for no limit
	MaxStatements      int
	WaitTimeout        time.Duration

	Visible []string // the schemas that the account can see
	Missing []string // the plan's schemas that do not exist
	Denied  []string // those that the account may not use, which may not exist either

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
			s.Err = s.visit(ctx, plan.Hosts[s.Host], wanted[s.Host])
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
	listed := map[config.Place]bool{}
	for i, h := range plan.Hosts {
		wanted[i] = slices.Clip(h.Schemas)
		if len(h.Patterns) > 0 {
			for _, schema := range h.Schemas {
				listed[config.Place{Host: i, Schema: schema}] = true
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

func (s *Server) visit(ctx context.Context, h *config.HostPlan, wanted []string) error {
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

	c := connection{conn, h.DialTimeout}
	// The DSN or the server may cap results, which would cut the lists below short.
	if err := c.exec(ctx, "SET SESSION sql_select_limit = 18446744073709551615"); err != nil {
		return err
	}
	if err := s.readVariables(ctx, c); err != nil {
		return err
	}
	if h.Heartbeat != "" {
		s.HeartbeatErr = c.exec(ctx, h.Heartbeat)
	}
	if s.Replica && h.MaxReplicaLag > 0 {
		s.Lag, s.LagErr = readLag(ctx, c)
	}
	return s.readSchemas(ctx, c, wanted)
}

func (s *Server) readVariables(ctx context.Context, c connection) error {
	// Unlike SELECT, SHOW passes over variables that this kind of server lacks.
	// The session's values include the account's limit and the DSN's parameters.
	vars := map[string]string{}
	err := c.query(ctx, `SHOW SESSION VARIABLES WHERE Variable_name IN ('version', 'read_only', 'innodb_read_only',
		'max_connections', 'max_user_connections', 'max_prepared_stmt_count', 'wait_timeout',
		'hostname', 'port', 'datadir', 'server_id', 'server_uid', 'server_uuid')`,
		func(_, row []string) { vars[row[0]] = row[1] })
	if err != nil {
		return err
	}
	var unreadable []string
	number := func(name string) int {
		n, err := strconv.Atoi(vars[name])
		if err != nil {
			unreadable = append(unreadable, name)
		}
		return n
	}
	on := func(name string) bool { return vars[name] != "" && vars[name] != "OFF" && vars[name] != "0" }
	s.Version, s.ReadOnly = vars["version"], on("read_only") || on("innodb_read_only")
	s.MaxConnections, s.MaxUserConnections = number("max_connections"), max(number("max_user_connections"), 0)
	s.MaxStatements, s.WaitTimeout = number("max_prepared_stmt_count"), time.Duration(number("wait_timeout"))*time.Second
	s.Identity = strings.Join([]string{vars["hostname"], vars["port"], vars["datadir"], vars["server_id"], vars["server_uid"], vars["server_uuid"]}, "\x00")
	if len(unreadable) > 0 {
		return errors.New("it does not report " + strings.Join(unreadable, ", "))
	}
	return nil
}

func (s *Server) readSchemas(ctx context.Context, c connection, wanted []string) error {
	visible := map[string]bool{}
	err := c.query(ctx, "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA", func(_, row []string) { visible[row[0]] = true })
	if err != nil {
		return err
	}
	s.Visible = slices.Sorted(maps.Keys(visible))
	for i, schema := range wanted {
		if visible[schema] && i >= mostTried {
			continue
		}
		if !visible[schema] && len(s.Missing)+len(s.Denied) >= mostTried {
			s.Missing = append(s.Missing, schema)
			continue
		}
		// Only USE tells: an account may see a schema that it cannot use, and a
		// server may ignore case.
		switch err := c.exec(ctx, "USE `"+strings.ReplaceAll(schema, "`", "``")+"`"); errorNumber(err) {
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

var errNotReplicating = errors.New("replication is not running")

// readLag returns the lag of the slowest replication channel.
func readLag(ctx context.Context, c connection) (time.Duration, error) {
	var lags []string
	err := c.query(ctx, "SHOW REPLICA STATUS", func(columns, row []string) {
		if i := slices.IndexFunc(columns, func(name string) bool { return strings.HasPrefix(name, "Seconds_Behind_") }); i >= 0 {
			lags = append(lags, row[i])
		}
	})
	if err != nil {
		return 0, err
	}
	if len(lags) == 0 || slices.Contains(lags, "") {
		return 0, errNotReplicating
	}
	longest := 0
	for _, lag := range lags {
		seconds, err := strconv.Atoi(lag)
		if err != nil {
			return 0, err
		}
		longest = max(longest, seconds)
	}
	return time.Duration(longest) * time.Second, nil
}
