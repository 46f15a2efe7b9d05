package bench

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

// roleUser has no right of its own, and holds a role for each tenant.
const roleUser = "bench_roles"

// BenchmarkRoles sets a pool with schema_role beside the same pool without.
func BenchmarkRoles(b *testing.B) {
	for _, c := range []struct {
		name    string
		workers int
		work    func(testing.TB, *sql.DB) operation
	}{{"service", 32, serveRouted}, {"reads", workers, readAnyTenant}} {
		with := func(name, role string) contender {
			return contender{name, func(t testing.TB, l *link) operation {
				seed(t, tenants)
				server := login(t)
				if role != "" {
					grantRoles(t)
					server.User = roleUser
				}
				dsn := fmt.Sprintf("%s:%s@%s/?parseTime=true", server.User, server.Passwd, l.Network)
				_, db := harness.Pool(t, caelus.Config{
					Settings: caelus.Settings{DSN: dsn, MaxConns: c.workers, SchemaRole: role},
					Hosts:    []caelus.Host{{Addr: server.Addr, Schemas: []string{"bench_*"}}},
				})
				return c.work(t, db)
			}}
		}
		// The warm-up meets nearly every role, whose first use costs MySQL more.
		contest{workers: c.workers, warmUp: 6400 / c.workers, settle: 100 * time.Millisecond, delays: []time.Duration{near}}.run(b,
			"work="+c.name, with("caelus", "rw_{schema}"), with("no-roles", ""))
	}
}

func readAnyTenant(_ testing.TB, db *sql.DB) operation {
	return func(w *worker) error {
		c := client{schema: tenantNames[w.random.IntN(tenants)], db: db}
		return c.readRow(caelus.WithSchema(context.Background(), c.schema), w.id)
	}
}

func grantRoles(t testing.TB) {
	owner := openOwner(t)
	defer owner.Close()
	if _, err := owner.Exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", roleUser, login(t).Passwd)); harness.Number(err) == 1396 {
		return // an earlier case has made it
	}
	roles := make([]string, tenants)
	for i := range roles {
		roles[i] = "rw_" + schemaName(i)
	}
	harness.Must(owner.Exec("CREATE ROLE " + strings.Join(roles, ",")))(t)
	for i, role := range roles {
		harness.Must(owner.Exec(fmt.Sprintf("GRANT SELECT, UPDATE ON `bench\\_%d`.* TO %s", i, role)))(t)
	}
	if _, err := owner.Exec("GRANT " + strings.Join(roles, ",") + " TO " + roleUser); err != nil { // MariaDB takes one at a time
		for _, role := range roles {
			harness.Must(owner.Exec("GRANT " + role + " TO " + roleUser))(t)
		}
	}
}
