// Package tenants tests a tenant's life, and the roles that keep tenants apart.
package tenants

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// byPattern places every schema that starts with the rig's user on one host.
func byPattern(r *dbtest.Rig, maxConns int, params ...string) caelus.Config {
	cfg := h.Config(r, maxConns, params...)
	cfg.Shards, cfg.Hosts[0].Schemas = nil, []string{r.User + "_*"}
	return cfg
}

// withRoles is byPattern for an account that it leaves with nothing but roles.
func withRoles(r *dbtest.Rig, maxConns int, params ...string) caelus.Config {
	r.UseRoles()
	return byPattern(r, maxConns, append(r.RoleParams(), params...)...)
}

func tenantOf(t *testing.T, pool *caelus.Pool, name string) *caelus.Shard {
	t.Helper()
	return h.Must(pool.Schema(name))(t)
}

func handleOf(t *testing.T, pool *caelus.Pool, name string) *sql.DB {
	t.Helper()
	db := tenantOf(t, pool, name).OpenDB()
	t.Cleanup(func() { h.Check(t, db.Close()) })
	return db
}

func schemaExists(r *dbtest.Rig, name string) bool {
	return r.Int("SELECT COUNT(*) FROM information_schema.SCHEMATA WHERE CAST(SCHEMA_NAME AS BINARY) = ?", []byte(name)) == 1
}

// wantNumber checks that err is, or wraps, one of the server's.
func wantNumber(t *testing.T, what string, err error, number uint16) {
	t.Helper()
	if !errors.Is(err, &mysql.MySQLError{Number: number}) {
		t.Errorf("%s gave %v; want error %d", what, err, number)
	}
}

func names(prefix string, n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(prefix, i))
	}
	return all
}
