package flights

import (
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// MariaDB replays a result as its first client got it, which is without the columns if that one knew them.
func TestAResultFromTheQueryCacheHasItsRows(t *testing.T) {
	t.Parallel()
	if dbtest.Shared(t).IsMySQL() {
		t.Skip("only MariaDB leaves out columns")
	}
	server := dbtest.Start(t, testdb.Options{})
	for name, read := range map[string]func(s *scene, id int){
		"after a switch": func(s *scene, id int) { h.Want(s.a, s.t, s.db, s.Schemas[0], h.ReadWho, id) },
		"with no guard": func(s *scene, id int) {
			h.Check(s.t, s.db.PingContext(s.a))
			h.Want(s.a, s.t, s.db, s.Schemas[0], h.ReadWho, id)
		},
		"after an Exec of it": func(s *scene, id int) {
			h.Check(s.t, s.exec(s.a, h.ReadWho, id))
			h.Want(s.a, s.t, s.db, s.Schemas[0], h.ReadWho, id)
		},
		"in a transaction": func(s *scene, id int) {
			tx := h.Must(s.db.BeginTx(s.a, nil))(s.t)
			h.Want(s.a, s.t, tx, s.Schemas[0], h.ReadWho, id)
			h.Check(s.t, tx.Commit())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneOn(t, dbtest.NewOn(t, server, 2))
			s.SetGlobal("query_cache_size", "1048576")
			s.SetGlobal("query_cache_type", "1") // which the pool's connection takes at its next reset
			stock := h.Open(t, "mysql", s.DSNAt(server.Addr, s.Schemas[0]))
			const countHits = "SELECT variable_value FROM information_schema.global_status WHERE variable_name='Qcache_hits'"
			h.Want(s.a, t, s.db, s.Schemas[0], h.ReadWho, 1)
			for id := 2; id < 6; id++ {
				h.Want(t.Context(), t, stock, s.Schemas[0], h.ReadWho, id)
				tx := h.Must(stock.Begin())(t)
				h.Want(t.Context(), t, tx, s.Schemas[0], h.ReadWho, id)
				h.Check(t, tx.Commit())
				h.Want(s.b, t, s.db, s.Schemas[1], h.ReadWho, id)
				hits := s.Int(countHits)
				s.Relay.ResetCounts()
				read(s, id)
				if s.Int(countHits) == hits || s.Relay.Dials() > 0 || id > 2 && s.Relay.Trips() > 3 {
					t.Errorf("read %d made %d hits, %d dials and %d trips", id, s.Int(countHits)-hits, s.Relay.Dials(), s.Relay.Trips())
				}
			}
		})
	}
}
