package bench

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/bench/internal/fixture"
	"github.com/caelus/caelus/test/harness"
)

// rows is the number of rows in each schema's table: one for each worker to write.
const rows = 16

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a warning would land in the middle of a result line
	harness.Main(m)
}

var serverDSN = sync.OnceValues(func() (string, error) {
	if dsn := os.Getenv(fixture.DSNVariable); dsn != "" {
		return dsn, nil
	}
	server, err := fixture.Start(context.Background(), fixture.Roomy...)
	return server.DSN, err
})

// login returns the address and account of the common server, which starts at first use.
func login(b *testing.B) *mysql.Config {
	return harness.Must(mysql.ParseDSN(harness.Must(serverDSN())(b)))(b)
}

// serverName is the part of a benchmark's name that tells which server it ran on.
func serverName() string {
	if os.Getenv("CAELUS_MYSQLD") != "" {
		return "server=mysql"
	}
	return "server=mariadb"
}

func schemaName(i int) string { return fmt.Sprint("bench_", i) }

// seed creates those of the first n schemas that the server lacks. Each has a
// table whose rows hold the schema's name, so that every answer can be checked.
func seed(b *testing.B, n int) {
	db := harness.Must(sql.Open("mysql", login(b).FormatDSN()+"?multiStatements=true"))(b)
	defer db.Close()
	var have int
	harness.Check(b, db.QueryRow(`SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name LIKE 'bench\_%'`).Scan(&have))

	var group errgroup.Group
	group.SetLimit(2)
	for i := have; i < n; i++ {
		values := make([]string, rows)
		for id := range values {
			values[id] = fmt.Sprintf("(%d, 0, '%s')", id, schemaName(i))
		}
		group.Go(func() error {
			_, err := db.Exec(fmt.Sprintf("CREATE DATABASE %[1]s; "+
				"CREATE TABLE %[1]s.t (id INT PRIMARY KEY, v INT, who VARCHAR(64)); "+
				"INSERT INTO %[1]s.t VALUES %[2]s", schemaName(i), strings.Join(values, ", ")))
			return err
		})
	}
	harness.Check(b, group.Wait())
}

// openShards returns the shards of a pool on the common server, with all its connections open.
func openShards(b *testing.B, schemas, conns int) []*caelus.Shard {
	server, names := login(b), []string{fmt.Sprintf("bench_{0..%d}", schemas-1)}
	pool, _ := harness.Pool(b, caelus.Config{
		Settings: caelus.Settings{DSN: fleetDSN(server), MaxConns: conns},
		Shards:   names,
		Hosts:    []caelus.Host{{Addr: server.Addr, Schemas: names}},
	})
	shards := make([]*caelus.Shard, schemas)
	for i := range shards {
		shards[i] = harness.Must(pool.Shard(i))(b)
	}
	for range conns {
		defer harness.Must(shards[0].Acquire(b.Context()))(b).Release()
	}
	return shards
}

func fleetDSN(server *mysql.Config) string { return server.User + ":" + server.Passwd + "@/" }

// fill opens n connections, spread evenly over the handles, by holding them all at once.
func fill(b *testing.B, dbs []*sql.DB, n int) {
	for i := range n {
		conn := harness.Must(dbs[i%len(dbs)].Conn(b.Context()))(b)
		defer conn.Close()
		harness.Check(b, conn.PingContext(b.Context()))
	}
}
