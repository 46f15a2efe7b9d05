package chaos

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

// awaitWrites returns when every member has written to every tenant once more.
func (w *world) awaitWrites() {
	for _, m := range w.members {
		before := len(h.Must(os.ReadFile(m.record))(w))
		for _, tenant := range w.tenants {
			dbtest.Eventually(w, "member "+filepath.Base(m.record)+" to write to "+tenant, func() bool {
				return bytes.Contains(h.Must(os.ReadFile(m.record))(w)[before:], []byte(tenant+" log "))
			})
		}
	}
}

// acknowledgements returns the ids that the members recorded, by qualified table.
func (w *world) acknowledgements() map[string][]int64 {
	all := map[string][]int64{}
	for _, file := range h.Must(os.ReadDir(w.dir))(w) {
		for line := range strings.Lines(string(h.Must(os.ReadFile(filepath.Join(w.dir, file.Name())))(w))) {
			var tenant, table string
			var id int64
			if !strings.HasSuffix(line, "\n") { // its writer was killed
				continue
			}
			h.Must(fmt.Sscan(line, &tenant, &table, &id))(w)
			all[tenant+"."+table] = append(all[tenant+"."+table], id)
		}
	}
	return all
}

// counts returns how often a table has each id.
func (w *world) counts(server *testdb.Server, table string) map[int64]int {
	rows := h.Must(server.Admin.Query("SELECT id FROM " + table))(w)
	defer rows.Close()
	counts := map[int64]int{}
	for rows.Next() {
		var id int64
		h.Check(w, rows.Scan(&id))
		counts[id]++
	}
	h.Check(w, rows.Err())
	return counts
}

func (w *world) audit() (acknowledged int) {
	homes := map[string]*testdb.Server{}
	for _, tenant := range w.tenants {
		host := w.settledStatus(tenant).Host
		homes[tenant] = w.servers[host]
		w.auditTenant(tenant, w.servers[host], w.servers[otherHost[host]])
	}
	for table, ids := range w.acknowledgements() {
		tenant, _, _ := strings.Cut(table, ".")
		stored, lost := w.counts(homes[tenant], table), 0
		for _, id := range ids {
			if stored[id] == 0 {
				lost++
			}
		}
		if lost > 0 {
			w.Errorf("%s has lost %d of %d acknowledged writes", table, lost, len(ids))
		}
		acknowledged += len(ids)
	}
	return acknowledged
}

// auditTenant checks what must hold of every write, acknowledged or not.
func (w *world) auditTenant(tenant string, home, other *testdb.Server) {
	// A killed member's last statement may still be running.
	dbtest.Eventually(w, "the members' sessions to end", func() bool { return h.Must(home.Threads(w.User))(w) == 0 })
	log, echo, pair := w.counts(home, tenant+".log"), w.counts(home, tenant+".echo"), w.counts(home, tenant+".pair")
	transactions := 0
	for id, n := range log {
		if id < 0 {
			transactions++
		}
		if n != 1 || echo[id] != 1 || id < 0 && pair[id] != 1 {
			w.Fatalf("%s has write %d %d times, with %d echoes and %d pairs", tenant, id, n, echo[id], pair[id])
		}
	}
	if len(echo) != len(log) || len(pair) != transactions {
		w.Errorf("%s has %d writes with %d echoes, and %d transactions with %d pairs", tenant, len(log), len(echo), transactions, len(pair))
	}
	for _, call := range []string{"SELECT * FROM %s.log", "INSERT INTO %s.log VALUES (0)"} {
		if _, err := other.Admin.Exec(fmt.Sprintf(call, tenant)); err == nil {
			w.Errorf("the other copy took "+call, tenant)
		}
	}
}
