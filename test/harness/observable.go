package harness

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// EachObservable runs a test on a Pool and on drop-in handles, with one handle for
// each of two schemas and so many connections between them.
func EachObservable(t *testing.T, maxConns int, test func(*testing.T, *dbtest.Rig, caelus.Observable, []*sql.DB)) {
	t.Run("pool", func(t *testing.T) {
		r := dbtest.New(t, 2)
		pool, _ := Pool(t, Config(r, maxConns))
		var dbs []*sql.DB
		for i := range r.Schemas {
			db := Must(pool.Shard(i))(t).OpenDB()
			defer db.Close()
			dbs = append(dbs, db)
		}
		test(t, r, pool, dbs)
	})
	t.Run("drop-in", func(t *testing.T) {
		r := dbtest.New(t, 2)
		test(t, r, caelus.DropIns(), DropIns(t, r, fmt.Sprint("pool_max_conns=", maxConns)))
	})
}
