package sqlscan

import (
	"reflect"
	"testing"
)

func TestFindClauses(t *testing.T) {
	for sql, want := range map[string]Clauses{
		" -- nothing":                        {Empty: true},
		"SELECT v FROM t FOR UPDATE":         {},
		"(SELECT v FROM t) FOR UPDATE":       {},
		"delete from t returning id":         {Modifies: true, Returning: true},
		"DELETE FROM t /*M! RETURNING id */": {Modifies: true, Returning: true},

		"UPDATE t SET t.returning='RETURNING', v=JSON_VALUE(j, '$' RETURNING SIGNED)": {Modifies: true},
		"WITH a (i) AS (SELECT 1), b AS (SELECT 2) UPDATE t SET v=1":                  {Modifies: true},
		"WITH a AS (SELECT 1) SELECT (1) FROM t FOR UPDATE":                           {},
		"SELECT ?, (SELECT v FROM t LIMIT ?, ?), ? LIMIT 1 OFFSET ?":                  {Counts: []int{1, 2, 4}},
		"INSERT t (offset) SELECT ? LIMIT ? ON DUPLICATE KEY UPDATE offset=?":         {Modifies: true, Counts: []int{1}},
		"SELECT NTILE(?) OVER (ROWS ? PRECEDING)":                                     {Counts: []int{0, 1}},
	} {
		if got := FindClauses(sql, 0); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v; want %+v", sql, got, want)
		}
	}
}
