package batches

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

var columnTypes = []string{
	"BIGINT", "BIGINT UNSIGNED", "TINYINT", "DECIMAL(30,10)", "DOUBLE", "FLOAT", "VARCHAR(60)", "VARCHAR(60) CHARSET latin1",
	"VARCHAR(60) COLLATE utf8mb4_bin", "VARBINARY(60)", "BLOB", "DATETIME(6)", "DATE", "TIME(3)", "JSON", "BIT(8)", "ENUM('a','7')", "YEAR",
}

func arguments(random *rand.Rand) []any {
	noise := make([]byte, 16)
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	return []any{
		nil, []byte(nil), true, false, 0, 7, -7, 20200102030405, int64(math.MinInt64), uint64(7), uint64(math.MaxUint64), random.Int64(),
		0.0, 1.5, 0.1, float32(0.1), -1e300, 7.0, random.NormFloat64(),
		"", "7", "007", "7.50", "1e3", "a", "A ", "é", "😀", `\'"; COMMIT -- ?`, "a\x00b", "\xbf\x5c\x27", `{"a": 1}`, "2020-01-02 03:04:05", "3:04:05",
		[]byte{}, []byte("7"), []byte("A"), []byte("é"), noise, []byte("caf\xe9"), []byte("\x00\xf0'\\;\xc3"), json.RawMessage(`[1]`), sql.NullString{String: "a", Valid: true},
		time.Time{}, time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC), time.Unix(random.Int64N(2e9), random.Int64N(1e9)),
	}
}

// A result is what became of an argument. An error counts only as such, since its wording may name a variable.
type result struct {
	refused bool
	value   sql.NullString
}

func resultOf(t *testing.T, err error, value sql.NullString) result {
	if err != nil && !errors.As(err, new(*mysql.MySQLError)) {
		t.Fatal(err)
	}
	return result{err != nil, value}
}

func TestEachTypeIsStoredAndMatchedAsInAPreparedStatement(t *testing.T) {
	t.Parallel()
	for seed, params := range [][]string{
		nil,
		{"sql_mode=%27NO_BACKSLASH_ESCAPES,ANSI_QUOTES%27", "loc=Asia%2FTokyo", "timeTruncate=1ms", "collation=utf8mb4_unicode_ci"},
		{"charset=latin1", "sql_mode=%27TRADITIONAL%27"},
		{"charset=gbk"},
	} {
		t.Run(fmt.Sprint(params), func(t *testing.T) {
			r, random := dbtest.New(t, 2), rand.New(rand.NewPCG(22, uint64(seed)))
			db, stock := h.Open(t, "caelus", r.DSN(r.Schemas[0], params...)), h.Open(t, "mysql", r.DSN(r.Schemas[1], params...))
			for i, columnType := range columnTypes {
				table := fmt.Sprint("c", i)
				for _, schema := range r.Schemas {
					r.Exec("CREATE TABLE " + schema + "." + table + " (id INT, c " + columnType + ") CHARSET utf8mb4")
				}
				store, stored := "INSERT INTO "+table+" VALUES (?, ?)", "SELECT HEX(CAST(c AS BINARY)) FROM "+table+" WHERE id=?"
				match := "SELECT GROUP_CONCAT(id ORDER BY id) FROM " + table + " WHERE c=?"
				for id, arg := range arguments(random) {
					if h.Soak(t) == 0 && seed > 0 && random.IntN(4) > 0 {
						continue
					}
					var got, want [2]sql.NullString
					var storing, matching caelus.Batch
					storing.Exec(store, id, arg)
					storing.QueryRow(stored, id).Scan(&got[0])
					matching.QueryRow(match, arg).Scan(&got[1])
					errs := [2]error{storing.Run(t.Context(), db), matching.Run(t.Context(), db)}

					_, storeErr := stock.Exec(store, id, arg)
					if storeErr == nil {
						storeErr = stock.QueryRow(stored, id).Scan(&want[0])
					}
					stockErrs := [2]error{storeErr, stock.QueryRow(match, arg).Scan(&want[1])}
					for step, verb := range []string{"stores", "matches"} {
						if resultOf(t, errs[step], got[step]) != resultOf(t, stockErrs[step], want[step]) {
							t.Errorf("%#v in a %s %s %v, %v; prepared, %v, %v", arg, columnType, verb, got[step], errs[step], want[step], stockErrs[step])
							r.Exec(fmt.Sprintf("DELETE FROM %s.%s WHERE id=%d; DELETE FROM %s.%[2]s WHERE id=%[3]d", r.Schemas[0], table, id, r.Schemas[1]))
						}
					}
				}
			}
		})
	}
}

func TestBinaryArgumentsTakeOneTripAndAreStringsAsInAPreparedStatement(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"TRADITIONAL", "NO_BACKSLASH_ESCAPES"} {
		s := newShop(t, 1, "sql_mode="+mode)
		const query = "SELECT CONCAT_WS(' ', HEX(?), COLLATION(?), who=?) FROM t WHERE id=1 LIMIT ?"
		var every []byte
		for i := range 256 {
			every = append(every, 0xf0, byte(i), byte(i))
		}
		args := []any{every, string(every), []byte{0xff}, []byte("\\\xc3'"), []byte{}}
		got := make([]string, len(args))
		var b caelus.Batch
		for i, arg := range args {
			b.QueryRow(query, arg, arg, arg, 1).Scan(&got[i])
		}
		s.Relay.Record()
		h.Check(t, b.Run(s.in[0], s.db))
		if !strings.Contains(fmt.Sprint(s.Relay.Commands()), "USING @caelus_") {
			t.Errorf("under %s the batch ran as an ordinary transaction", mode)
		}
		stock := h.Open(t, "mysql", s.DSN(s.Schemas[0], "sql_mode="+mode))
		for i, arg := range args {
			var want string
			h.Check(t, stock.QueryRow(query, arg, arg, arg, 1).Scan(&want))
			if got[i] != want {
				t.Errorf("under %s, %x gave %s; prepared, %s", mode, arg, got[i], want)
			}
		}
	}
}

func TestAnEmptyStringIsNullWhereTheModeSaysSo(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	if s.Server.IsMySQL() {
		t.Skip("only MariaDB has the mode")
	}
	var b caelus.Batch
	var nulls int
	b.QueryRow("SELECT ISNULL(?)+ISNULL(?)", "", []byte{}).Scan(&nulls)
	h.Check(t, b.Run(caelus.WithVars(s.in[0], map[string]any{"sql_mode": "EMPTY_STRING_IS_NULL"}), s.db))
	if nulls != 2 {
		t.Errorf("%d of 2 empty arguments were NULL", nulls)
	}
}

func TestANumberOfRowsMayBeAString(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1)
	var b caelus.Batch
	var id int
	b.QueryRow("SELECT id FROM t WHERE id>? ORDER BY id LIMIT ? OFFSET ?", 1, 1, "4").Scan(&id)
	h.Check(t, b.Run(s.in[0], s.db))
	if id != 6 {
		t.Errorf("got row %d", id)
	}
}
