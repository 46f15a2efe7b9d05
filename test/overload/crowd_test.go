package overload

import (
	"sync"
	"testing"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/transport"
	h "github.com/caelus/caelus/test/harness"
)

func TestOtherPoolsThreadsCountAgainstTheAccountWhileRoutinesHideThem(t *testing.T) {
	const ours, others = 2, 4
	r := dbtest.New(t, 1)
	r.Exec("ALTER USER " + r.User + " WITH MAX_USER_CONNECTIONS 50; CREATE PROCEDURE " + r.Schemas[0] + ".stay() UPDATE " + r.Schemas[0] + ".t SET v=1 WHERE id=1")
	plan := h.Must(config.Resolve(config.Config{Settings: config.Settings{DSN: r.FleetDSN()}, Hosts: []config.Host{{Addr: r.Relay.Addr, Schemas: r.Schemas}}}))(t)
	dial := func() *transport.Conn {
		conn := h.Must(transport.Dial(t.Context(), plan.Hosts[0], r.Relay.Addr, transport.Options{}))(t)
		t.Cleanup(conn.Close)
		return conn
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	defer r.LockRow(r.Schemas[0], 1)()
	var facts []*dialect.Facts
	for range ours + others {
		conn := dial()
		facts = append(facts, &conn.Facts)
		calls.Go(func() { _ = conn.Command("CALL " + r.Schemas[0] + ".stay()") })
	}
	dbtest.Eventually(t, "all wait in the routine", func() bool {
		return r.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE ?", "UPDATE "+r.Schemas[0]+".t %") == ours+others
	})

	control := dial()
	crowd := h.Must(control.ReadCrowd(control, facts[:ours]))(t)
	if account := crowd.Quotas[len(crowd.Quotas)-1]; account.Limit != 50 || account.Used <= ours+others {
		t.Errorf("the account's quota is %+v", account)
	}
}
