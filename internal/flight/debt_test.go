package flight

import (
	"errors"
	"testing"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

var login = dialect.Origin{Assignments: "r=1", Leftovers: dialect.Leftovers{ClearFoundRows: "DO 1", SetRole: "SET ROLE x", Clear: []string{"DO 2"}}}

func planFor(debt Debt, sql string) (*Flight, *Due) {
	due := debt.Due(&login, "ROLLBACK", sqlscan.Scan(sql, 0))
	if debt.Has(OwesUse) {
		due.Schema = "a"
	}
	f := new(Flight)
	f.Plan(&due, &Statement{SQL: sql, Joinable: true}, direct)
	return f, &due
}

func TestOnlyWhatTheNextStatementCouldNoticeIsDue(t *testing.T) {
	for _, c := range []struct {
		debt      Debt
		sql, want string
	}{
		{0, "DELETE FROM t", "text"},
		{OwesNewSession | OwesRollback, "SELECT a FROM t", "text; reset; SET r=1; USE `a`"},
		{OwesNewSession | OwesLoginRole, "DELETE FROM t", "text; reset; SET r=1; SET ROLE x; USE `a`"},
		{OwesNewSession | OwesClearFoundRows, "SELECT a FROM t", "text; reset; DO 1; SET r=1; USE `a`"},
		{OwesRollback, "SELECT a FROM t", "text; ROLLBACK"},
		{OwesClearProfiles, "SELECT a FROM t", "text"},
		{OwesClearProfiles, "SHOW PROFILES", "text; DO 2"},
		{OwesClearProfiles, "CALL p()", "text; DO 2"},
		{OwesClearLeftovers, "SELECT a FROM t", "text; DO 2"},
		{OwesClearWarnings, "DELETE FROM t", "text; " + ClearWarnings},
	} {
		if f, _ := planFor(c.debt, c.sql); f.describe() != c.want {
			t.Errorf("with a debt of %08b, %s goes as %q; want %q", c.debt, c.sql, f.describe(), c.want)
		}
	}
}

func TestADebtIsPaidOnlyAsFarAsTheServerConfirms(t *testing.T) {
	const owed = OwesNewSession | OwesClearFoundRows | OwesLoginRole
	for confirmed, want := range []Debt{
		owed &^ OwesReset,
		owed &^ OwesReset,
		OwesLoginRole | OwesUse | OwesClearProfiles,
		OwesUse | OwesClearProfiles,
		OwesClearProfiles,
	} {
		debt := owed
		f, due := planFor(debt, "DELETE FROM t")
		f.Reset.Answered = true
		for i := range f.Guard {
			if f.Guard[i].Answered = true; i == confirmed {
				f.Guard[i].Err = errors.New("refused")
			}
		}
		if debt.Pay(f, due); debt != want {
			t.Errorf("after %d steps the debt is %08b; want %08b", confirmed, debt, want)
		}
	}
}
