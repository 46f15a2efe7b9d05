package bench

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

// BenchmarkService serves the requests of many tenants through GORM. A pool that
// serves every tenant has a connection for each worker, and so may each tenant's own.
func BenchmarkService(b *testing.B) {
	const warmUp = 6400 // requests
	for _, workers := range []int{32, 256} {
		mostRounds := map[int]int{256: 6}[workers]
		for _, mode := range prepareModes {
			s := service{conns: workers, params: "parseTime=true&" + mode.params}
			contest{workers: workers, mostRounds: mostRounds, warmUp: warmUp / workers, settle: 150 * time.Millisecond, delays: []time.Duration{near, far}}.run(b,
				fmt.Sprintf("workers=%d/prepare=%s", workers, mode.name),
				contender{"caelus", s.onCaelus}, contender{"per-tenant", s.onPoolPerTenant}, contender{"per-host", s.onPoolPerHost})
		}
	}
}

// A service is the settings that all contenders share.
type service struct {
	conns  int
	params string
}

func (s service) onCaelus(t testing.TB, l *link) operation {
	server := login(t)
	_, db := harness.Pool(t, caelus.Config{
		Settings: caelus.Settings{DSN: fmt.Sprintf("%s:%s@%s/?%s", server.User, server.Passwd, l.Network, s.params), MaxConns: s.conns},
		Hosts:    []caelus.Host{{Addr: server.Addr, Schemas: []string{"bench_*"}}},
	})
	return serveRouted(t, db)
}

func serveRouted(t testing.TB, db *sql.DB) operation {
	return serve(t, func(ctx context.Context, r request) error {
		return r.handle(caelus.WithSchema(ctx, r.schema), db, withVars)
	})
}

func (s service) onPoolPerTenant(t testing.TB, l *link) operation {
	seed(t, tenants)
	dbs := make([]*sql.DB, tenants)
	for i := range dbs {
		dbs[i] = openHandle(t, "mysql", l.dsn(t, schemaName(i), s.params), s.conns)
	}
	fill(t, dbs, tenants) // a service that has run for a while has met every tenant
	return serve(t, func(ctx context.Context, r request) error { return r.handle(ctx, dbs[r.tenant], withOwnSet) })
}

// onPoolPerHost borrows once for a whole request, which is the fewest USEs that it can send.
func (s service) onPoolPerHost(t testing.TB, l *link) operation {
	clients := form{layout: perHost, params: s.params}.open(t, l, size{schemas: tenants, conns: s.conns})
	return serve(t, func(ctx context.Context, r request) error {
		return clients[r.tenant].borrow(ctx, func(conn *sql.Conn) error { return r.handle(ctx, conn, withOwnSet) })
	})
}

// serve returns the operation that draws a request and gives it to handle. All
// tenants share one gorm.DB, so that no contender pays for 2,000 copies of its caches.
func serve(t testing.TB, handle func(context.Context, request) error) operation {
	seed(t, tenants)
	dialector := gormmysql.New(gormmysql.Config{Conn: struct{ gorm.ConnPool }{}, SkipInitializeWithVersion: true})
	orm := harness.Must(gorm.Open(dialector, &gorm.Config{Logger: logger.Discard}))(t)
	return func(w *worker) error {
		ctx, cancel := callContext(true)
		defer cancel()
		tenant := w.zipfTenant()
		return handle(ctx, request{orm: orm, worker: w, tenant: tenant, schema: tenantNames[tenant]})
	}
}

// An audit runs a transaction in which @user_id is the user.
type audit func(db *gorm.DB, user int, work func(tx *gorm.DB) error) error

func withVars(db *gorm.DB, user int, work func(*gorm.DB) error) error {
	return db.WithContext(asUser(db.Statement.Context, user)).Transaction(work)
}

func withOwnSet(db *gorm.DB, user int, work func(*gorm.DB) error) error {
	return db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Exec(setUser(user)).Error; err != nil {
			return err
		}
		return work(tx)
	})
}
