// Package scaffold drafts a configuration file from what some servers hold.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/placement"
)

// Request says where to look and how to log in.
type Request struct {
	Addrs     []string
	Schemas   []string // names, ranges and patterns
	Layout    Layout   // empty for Auto
	Instances int

	User         string
	PasswordEnv  string // the variable that holds the password; if it is unset, there is none
	PasswordFile string // in place of PasswordEnv
	Params       string // the DSN's, without the question mark

	SchemaRole, AdminRole string // the settings, or empty
}

// Survey is a validated Request.
type Survey struct {
	request Request
	wanted  func(schema string) bool
	plan    *config.Plan
	dsn     string // as the file will have it
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// New validates a request without connecting to anything.
func New(r Request) (*Survey, error) {
	wanted, err := placement.Matcher(r.Schemas)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--schemas: %w", err)
	case strings.Contains(r.User, ":"):
		return nil, errors.New("--user: give the name alone, and the password through --password-env or --password-file")
	case !variableName.MatchString(r.PasswordEnv):
		return nil, errors.New("--password-env: give the name of an environment variable, not its value")
	case r.Layout == Tenants && len(patternsAmong(r.Schemas)) == 0:
		return nil, errors.New("--as tenants needs a pattern in --schemas, such as 'tenant_*'")
	case (r.SchemaRole == "") != (r.AdminRole == ""):
		return nil, errors.New("give --schema-role and --admin-role together, since only the second can list the schemas")
	}
	if r.PasswordFile != "" {
		// The file that is written may be in another directory.
		if r.PasswordFile, err = filepath.Abs(r.PasswordFile); err != nil {
			return nil, err
		}
	}
	s := &Survey{request: r, wanted: wanted}
	tail := "@/"
	if r.Params != "" {
		tail += "?" + strings.TrimPrefix(r.Params, "?")
	}
	cfg := config.Config{Settings: config.Settings{DSN: r.User + tail}}
	if r.PasswordFile != "" {
		cfg.Set("password_file", r.PasswordFile)
	}
	s.dsn = literal(cfg.DSN)
	if password, set := os.LookupEnv(r.PasswordEnv); set && r.PasswordFile == "" {
		cfg.DSN = r.User + ":" + password + tail
		s.dsn = literal(r.User) + ":${" + r.PasswordEnv + "}" + literal(tail)
	}
	if r.SchemaRole != "" {
		separator := "?"
		if r.Params != "" {
			separator = "&"
		}
		cfg.DSN += separator + url.Values{"pool_schema_role": {r.SchemaRole}, "pool_admin_role": {r.AdminRole}}.Encode()
	}
	for _, addr := range r.Addrs {
		cfg.Hosts = append(cfg.Hosts, config.Host{Addr: addr})
	}
	if s.plan, err = config.Resolve(cfg); err != nil {
		return nil, errors.Unwrap(err)
	}
	if strings.Contains(r.Params, "pool_") {
		return nil, errors.New("--params: leave out the pool_ parameters, and edit the settings in the file afterwards")
	}
	return s, nil
}

// Draft visits the servers, calling visited after each, and works out a file.
func (s *Survey) Draft(ctx context.Context, visited func()) (*Draft, error) {
	servers := check.Servers(s.plan)
	if err := check.Survey(ctx, s.plan, servers, visited); err != nil {
		return nil, err
	}
	if err := s.unusable(servers); err != nil {
		return nil, err
	}
	r := s.request
	d := &Draft{dsn: s.dsn, passwordFile: r.PasswordFile, instances: r.Instances, patterns: patternsAmong(r.Schemas)}
	if r.SchemaRole != "" {
		d.roles = []fitted{{"schema_role", quoted(r.SchemaRole), "the only role that is active in a schema"}, {"admin_role", quoted(r.AdminRole), "for Create, Drop and Schemas"}}
	}
	err := d.group(servers, s.schemasOn, r.Layout == Tenants)
	if err != nil {
		return nil, err
	}
	if r.Layout == Tenants || r.Layout != Shards && d.looksLikeTenants() {
		err = d.admitTenants()
	} else {
		err = d.number(r.Schemas)
	}
	if err != nil {
		return nil, err
	}
	return d, d.fit(s.plan.Hosts[0].ClientPrepare)
}

func (s *Survey) unusable(servers []*check.Server) error {
	var failures []error
	seen := map[string]string{}
	for _, server := range servers {
		if server.Err != nil {
			failures = append(failures, s.failure(server))
		} else if s.request.AdminRole != "" && !server.Holds(s.request.AdminRole) {
			failures = append(failures, fmt.Errorf("%s: %q cannot take the role %q; grant it, on a MariaDB or MySQL 8 that is behind no proxy", server.Addr, server.User, s.request.AdminRole))
		} else if other, twice := seen[server.Identity]; twice {
			failures = append(failures, fmt.Errorf("%s and %s are the same server; give one of them", other, server.Addr))
		} else {
			seen[server.Identity] = server.Addr
		}
	}
	return errors.Join(failures...)
}

func (s *Survey) failure(server *check.Server) error {
	f := check.Failure(server)
	fix := strings.NewReplacer("the parameters of dsn", "--params", "parameter of dsn", "in --params", "in dsn", "in --params").Replace(f.Fix)
	if f.Code == "credentials" && s.request.PasswordFile == "" {
		fix += "; the password is read from the environment variable that --password-env names, DB_PASSWORD by default"
	}
	return fmt.Errorf("%s: %s; %s", server.Addr, f.Problem, fix)
}

func (s *Survey) schemasOn(server *check.Server) []string {
	found := slices.DeleteFunc(slices.Clone(server.Visible), func(schema string) bool { return !s.wanted(schema) })
	slices.SortFunc(found, numericOrder)
	return found
}

// numericOrder compares runs of digits as numbers, so that orders_10 follows orders_9.
func numericOrder(a, b string) int {
	for x, y := a, b; ; {
		const digits = "0123456789"
		restX, restY := strings.TrimLeft(x, digits), strings.TrimLeft(y, digits)
		switch {
		case x == "" || y == "":
			return cmp.Or(len(x)-len(y), strings.Compare(a, b))
		case restX != x && restY != y:
			m, n := strings.TrimLeft(x[:len(x)-len(restX)], "0"), strings.TrimLeft(y[:len(y)-len(restY)], "0")
			if order := cmp.Or(len(m)-len(n), strings.Compare(m, n)); order != 0 {
				return order
			}
			x, y = restX, restY
		case x[0] != y[0]:
			return cmp.Compare(x[0], y[0])
		default:
			x, y = x[1:], y[1:]
		}
	}
}
