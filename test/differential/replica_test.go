package differential

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const ledger = `
CREATE TABLE entries (id INT AUTO_INCREMENT PRIMARY KEY, how VARCHAR(40), text VARCHAR(99) CHARACTER SET utf8mb4, data BLOB, previous INT, who VARCHAR(20));
CREATE TRIGGER sign BEFORE INSERT ON entries FOR EACH ROW SET NEW.who = CONCAT_WS(',', RIGHT(DATABASE(), 1), @who)`

const addEntry = "INSERT INTO entries (how, text, data) VALUES (CONCAT(?, '🙂?' IS NULL), ?, ?)"

// writers are the ways to add entries. Each gets a context whose schema is not the last one's.
var writers = map[string]func(ctx context.Context, db *sql.DB, args []any) error{
	"thrice alone": func(ctx context.Context, db *sql.DB, args []any) (err error) {
		for i := 0; i < 3 && err == nil; i++ {
			_, err = db.ExecContext(ctx, "INSERT INTO entries (how, text, data) VALUES (?, ?, ?)", args...)
		}
		return err
	},
	"in a transaction": func(ctx context.Context, db *sql.DB, args []any) error {
		return caelus.InTx(caelus.WithVars(ctx, map[string]any{"@who": "it's me"}), db, nil, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, addEntry, args...)
			return err
		})
	},
	"in a batch": func(ctx context.Context, db *sql.DB, args []any) error {
		var b caelus.Batch
		b.Exec(addEntry, args...).Affects(1)
		b.Exec("INSERT INTO entries (how, text, data, previous) VALUES (?, ?, ?, LAST_INSERT_ID())", args...)
		return b.Run(ctx, db)
	},
}

func TestAReplicaEndsWithThePrimarysData(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{Binlog: true})
	harness.Check(t, replica.ReplicateFrom(t.Context(), primary))
	for _, format := range []string{"STATEMENT", "ROW"} {
		t.Run(format, func(t *testing.T) {
			rig := dbtest.NewOn(t, primary, 2)
			rig.SetGlobal("binlog_format", "'"+format+"'")
			for _, schema := range rig.Schemas {
				rig.Exec("USE " + schema + ";" + ledger)
			}
			for _, login := range []string{"", "sql_mode=NO_BACKSLASH_ESCAPES", "charset=latin1", "maxAllowedPacket=4096", "interpolateParams=true"} {
				addEntries(t, rig, login)
			}
			harness.Check(t, replica.CatchUp(t.Context(), primary))
			for _, schema := range rig.Schemas {
				want, got := entries(t, primary, schema), entries(t, replica, schema)
				if len(want) < 10*len(values) || len(got) != len(want) {
					t.Fatalf("the primary has %d entries, and the replica %d", len(want), len(got))
				}
				for i := range want {
					if got[i] != want[i] {
						t.Errorf("primary: %.300s\nreplica: %.300s", want[i], got[i])
					}
				}
			}
		})
	}
}

func addEntries(t *testing.T, rig *dbtest.Rig, login string) {
	cfg := harness.Config(rig, 1, login)
	cfg.Hosts[0].Addr = rig.Server.Addr
	_, db := harness.Pool(t, cfg)
	turn := 0
	for how, write := range writers {
		for _, value := range append([]any{longData}, values...) {
			text := value
			if _, isBytes := value.([]byte); isBytes {
				text = nil
			}
			turn++
			if err := write(caelus.WithShard(t.Context(), turn%2), db, []any{how, text, value}); err != nil {
				t.Errorf("%s with %q, %T(%.40q): %v", how, login, value, fmt.Sprint(value), err)
			}
		}
	}
}

func entries(t *testing.T, server *testdb.Server, schema string) []string {
	return strings.Split(harness.Must(describeRows(server.Admin.Query("SELECT * FROM "+schema+".entries ORDER BY id")))(t), "| ")
}
