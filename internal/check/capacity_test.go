package check_test

import (
	"testing"

	"github.com/caelus/caelus/internal/check"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// onAccountOf100 compares a host that has that setting, and no other cap, with an account that may have 100 connections.
func onAccountOf100(t *testing.T, param string, instances int) *check.Report {
	t.Helper()
	r := dbtest.New(t, 1)
	r.Exec("ALTER USER " + r.User + " WITH MAX_USER_CONNECTIONS 100")
	grantOnlyItsSchemas(r)
	cfg := config.Config{
		Settings: config.Settings{DSN: r.FleetDSN(param, "pool_prepare=client")},
		Hosts:    fleetOf(r).Hosts,
	}
	return compare(t, cfg, instances)
}

func TestUnderAutoOnlyTheFirstConnectionsMustFit(t *testing.T) {
	report := onAccountOf100(t, "pool_max_conns=auto", 2)
	wantFindings(t, report)
	if row := report.Capacity.Servers[0]; row.Needed != 34 || row.GrowsTo != 50 || row.MaxInstances != 5 {
		t.Errorf("got %+v with %+v", row, row.Fit)
	}
	wantFindings(t, onAccountOf100(t, "pool_max_conns=auto", 6), "error connections: 16 under max_conns auto")
	if row := onAccountOf100(t, "pool_max_conns=16", 2).Capacity.Servers[0]; row.GrowsTo != 0 {
		t.Errorf("a fixed cap grows to %d", row.GrowsTo)
	}
}

func TestABudgetIsTheSameForAnyNumberOfInstances(t *testing.T) {
	report := onAccountOf100(t, "pool_total_conns=80", 20)
	wantFindings(t, report)
	if row := report.Capacity.Servers[0]; row.Needed != 80 || row.GrowsTo != 0 || !row.Fits {
		t.Errorf("got %+v with %+v", row, row.Fit)
	}
	wantFindings(t, onAccountOf100(t, "pool_total_conns=80", 41), "advice connections: keep to 40 instances")
	wantFindings(t, onAccountOf100(t, "pool_total_conns=101", 1), "error connections: lower total_conns")
}
