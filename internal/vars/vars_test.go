package vars

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/caelus/caelus/internal/sqlscan"
)

var spelling = Spelling{"utf8mb4", time.UTC}

func setOf(values map[string]any) *Set { return From(With(context.Background(), values)) }

func TestAChangeUndoesWhatIsNoLongerWanted(t *testing.T) {
	var l Ledger
	l.Open(Login{Values: map[string]string{"time_zone": "'SYSTEM'", sqlMode: "'ANSI'", "@app": "7"}, Complete: true})
	for _, step := range []struct {
		want        map[string]any
		sql         string
		changesMode bool
	}{
		{map[string]any{"@A": 1}, "@a=1", false},
		{map[string]any{"@@SESSION.Time_Zone": "+02:00"}, "@a=_binary X'',@a=NULL,@@SESSION.time_zone='+02:00'", false},
		{map[string]any{"time_zone": "+02:00", sqlMode: "TRADITIONAL"}, "@@SESSION.sql_mode='TRADITIONAL'", true},
		{nil, "@@SESSION.sql_mode='ANSI',@@SESSION.time_zone='SYSTEM'", true},
		{map[string]any{"@app": 1, "unique_checks": 0}, "@app=1,@@SESSION.unique_checks=0", false},
		{nil, "@app=7,@@SESSION.unique_checks=@@GLOBAL.unique_checks", false},
	} {
		set := setOf(step.want)
		if sql, changesMode := l.Change(set, spelling); sql != step.sql || changesMode != step.changesMode {
			t.Errorf("%v needs %q, and changes the mode: %v; want %q", step.want, sql, changesMode, step.sql)
		}
		if l.Changed(set); l.Differs(setOf(step.want)) || l.Lasting() {
			t.Errorf("after %v the record is %+v", step.want, l)
		}
	}
	if l.Changed(setOf(map[string]any{"timestamp": 1})); !l.Lasting() {
		t.Error("a variable that cannot be set back needs no reset")
	}
}

func FuzzAChangeIsOneStatementInEveryMode(f *testing.F) {
	f.Add("@a", `'; DROP TABLE t; -- \`)
	f.Add("time_zone", "+02:00")
	f.Add("a=1,autocommit", "0")
	f.Fuzz(func(t *testing.T, name, text string) {
		set := setOf(map[string]any{name: text})
		if set.Err() != nil {
			return
		}
		var l Ledger
		l.Open(Login{Complete: true})
		sql, _ := l.Change(set, spelling)
		if strings.ContainsAny(sql, ";\\\"`?#") || strings.Count(sql, "'") != 2 || sqlscan.Scan("SET "+sql, 0).Has(sqlscan.Several|sqlscan.SetsAutocommit) {
			t.Errorf("%q = %q gave %s", name, text, sql)
		}
	})
}
