package flights

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	h "github.com/caelus/caelus/test/harness"
)

// clearsFoundRows reports whether the recorded commands do so, in either server's way.
func (s *scene) clearsFoundRows() bool {
	return slices.ContainsFunc(s.Relay.Commands(), func(c testdb.Command) bool {
		return c.Text == "DO 0" || strings.Contains(c.Text, "(SELECT COUNT(*))")
	})
}

// readSome reads up to n rows in schema a, and reports whether the server could run the query.
func (s *scene) readSome(n int, query string, args ...any) bool {
	rows, err := s.db.QueryContext(s.a, query, args...)
	if err != nil {
		return false
	}
	for ; n > 0 && rows.Next(); n-- { //nolint:revive // the loop's header is all of it
	}
	return errors.Join(rows.Err(), rows.Close()) == nil
}

func TestFoundRowsIsNotClearedAfterAPointRead(t *testing.T) {
	eachMode(t, func(t *testing.T, s *scene) {
		if s.Server.IsMySQL57() {
			t.Skip("there it is always cleared")
		}
		for query, want := range map[string]bool{
			"SELECT who FROM t WHERE id=?":                               false,
			"SELECT who FROM t WHERE id=?-1":                             true,
			"SELECT who FROM t WHERE id<=?+1":                            true,
			"SELECT SQL_CALC_FOUND_ROWS who FROM t WHERE id>? LIMIT 1":   true,
			"SELECT who FROM t WHERE id>? ORDER BY id LIMIT 1 OFFSET 5":  true,
			"UPDATE t SET v=v+1 WHERE id=? AND v<(SELECT 1e9 FROM DUAL)": true,
		} {
			for _, rows := range []int{1, 100} {
				s.warm() // which leaves the other schema current, so that the count is 1 before the query
				if !s.readSome(rows, query, 1) {
					t.Fatalf("%s failed", query)
				}
				s.Relay.Record()
				if h.Want(s.b, t, s.db, s.Schemas[1], h.ReadWho, 1); s.clearsFoundRows() != want {
					t.Errorf("after %d rows of %s, it is cleared: %t", rows, query, !want)
				}
			}
		}
	})
}

// A view reads FOUND_ROWS() where the pool cannot see it, and must get the same after any query of another schema.
func TestAViewFindsTheSameWhateverAnotherSchemaHasCounted(t *testing.T) {
	var queries []string
	for _, columns := range []string{"id", "DISTINCT id%7", "COUNT(*)", "(SELECT COUNT(*) FROM t)", "counting()", "ROW_NUMBER() OVER ()", "SQL_CALC_FOUND_ROWS id"} {
		for _, from := range []string{"t", "calculated", "skipping", "united", "rolled", "(SELECT id FROM t LIMIT 50) AS d"} {
			for _, rest := range []string{
				"WHERE id=6", "WHERE id<0", "", "LIMIT 5,1", "ORDER BY 1 DESC", "GROUP BY id", "GROUP BY id HAVING id=6", "GROUP BY id WITH ROLLUP",
				"WHERE id IN (SELECT id FROM united) ORDER BY RAND()", "UNION SELECT id FROM t", "FETCH FIRST 1 ROW ONLY",
			} {
				queries = append(queries, fmt.Sprintf("SELECT %s FROM %s %s", columns, from, rest))
			}
		}
	}
	queries = append(queries, "(SELECT id FROM t) ORDER BY id", "WITH c AS (SELECT id FROM t) SELECT * FROM c", "TABLE t", "(VALUES (1))", "SELECT counting()")
	test := func(t *testing.T, s *scene) {
		for _, definition := range []string{
			"VIEW calculated AS SELECT SQL_CALC_FOUND_ROWS id FROM t", "VIEW skipping AS SELECT id FROM t LIMIT 5,1", "VIEW united AS SELECT id FROM t UNION SELECT 0",
			"VIEW rolled AS SELECT id FROM t GROUP BY id WITH ROLLUP",
			"FUNCTION counting() RETURNS INT READS SQL DATA BEGIN DECLARE n INT; SELECT SQL_CALC_FOUND_ROWS id INTO n FROM t LIMIT 1; RETURN n; END",
		} {
			h.Check(t, s.exec(s.a, "CREATE "+definition))
		}
		h.Check(t, s.exec(s.b, "CREATE VIEW counted AS SELECT FOUND_ROWS() AS n"))
		ran, want := 0, int64(1)
		if s.Server.IsMySQL57() {
			want = 0
		}
		for i, query := range slices.Concat(queries, queries) {
			if i < len(queries) { // or else the switch has made the count 1
				s.readSome(100, "SELECT id FROM t")
			}
			if s.readSome(1+i%2, query) { // not every server takes every one
				ran++
			}
			var found sql.NullInt64
			if h.Check(t, s.db.QueryRowContext(s.b, "SELECT n+? FROM counted", 0).Scan(&found)); found.Int64 != want {
				t.Errorf("after %s, another schema's view found %d rows", query, found.Int64)
			}
		}
		if ran < len(queries) {
			t.Errorf("only %d of %d queries ran", ran, 2*len(queries))
		}
	}
	t.Parallel()
	t.Run("all rows", func(t *testing.T) { eachMode(t, test) })
	t.Run("cut short", func(t *testing.T) { eachMode(t, test, "sql_select_limit=1") })
}
