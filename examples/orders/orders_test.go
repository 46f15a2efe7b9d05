//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestOrdersLandOnTheirCustomersShardAndSalesCoverAll(t *testing.T) {
	s := start(t, dbtest.Shared(t), "max_conns: 8", "max_conns: 2")
	harness.Parallel(12, func(customer int) {
		quantity := fmt.Sprintf(`"quantity":%d,`, customer+1)
		s.want(s.order(customer, "a", customer+1), http.StatusCreated, quantity)
		s.want(s.get(fmt.Sprintf("/customers/%d/orders", customer)), http.StatusOK, quantity)
	})
	for shard := range 4 {
		s.wantStored(shard, 3, 3*shard+1+5+9)
	}
	s.want(s.get("/sales/tea"), http.StatusOK, `{"sold":78}`)
	s.want(s.get("/sales/Tea"), http.StatusOK, `{"sold":0}`)
	s.want(s.get("/customers/99/orders"), http.StatusOK, "[]")
	s.awaitLog(`method=POST path=/customers/7/orders route="key 7" status=201`)
}

func TestAKeyPlacesOneOrder(t *testing.T) {
	s := start(t, dbtest.Shared(t))
	var created atomic.Int32
	harness.Parallel(8, func(int) {
		if got := s.order(1, "a", 2); got.status == http.StatusCreated {
			created.Add(1)
		} else {
			s.want(got, http.StatusOK, `"quantity":2,`)
		}
	})
	if n := created.Load(); n != 1 {
		t.Errorf("%d requests created the order", n)
	}
	s.want(s.order(1, "a", 3), http.StatusUnprocessableEntity, "different order")
	s.wantStored(1, 1, 2)
}

func TestARequestIsSafeToRepeatAfterALostConnection(t *testing.T) {
	s := start(t, dbtest.Shared(t))
	for shard, c := range []struct {
		statement     string
		fault         testdb.Fault
		first, second int
		text          string
	}{
		{"COMMIT", testdb.LoseReply, http.StatusBadGateway, http.StatusOK, "outcome is unknown"},
		{"COMMIT", testdb.DropCommand, http.StatusBadGateway, http.StatusCreated, "outcome is unknown"},
		{"INSERT INTO sales", testdb.LoseReply, http.StatusServiceUnavailable, http.StatusCreated, "nothing was changed"},
	} {
		s.disturb(c.statement, func() testdb.Action { return testdb.Action{Fault: c.fault} })
		s.want(s.order(shard, "a", 2), c.first, c.text)
		s.Relay.Intercept(nil)
		s.want(s.order(shard, "a", 2), c.second, `"quantity":2,`)
		s.wantStored(shard, 1, 2)
	}
}

func TestBadRequestsSayWhatIsWrongAndStoreNothing(t *testing.T) {
	s := start(t, dbtest.Shared(t))
	const good = `{"item": "tea", "quantity": 1}`
	long := strings.Repeat("x", maxText+1)
	for _, c := range []struct{ customer, key, body, text string }{
		{"one", "a", good, "whole number"},
		{"-1", "a", good, "negative"},
		{"1", "", good, "Idempotency-Key"},
		{"1", long, good, "Idempotency-Key"},
		{"1", "a", good + good, "invalid character"},
		{"1", "a", good + strings.Repeat(" ", maxBody), "too large"},
		{"1", "a", `{"quantity": 1}`, "item"},
		{"1", "a", `{"item": "` + long + `", "quantity": 1}`, "item"},
		{"1", "a", `{"item": "tea"}`, "quantity"},
		{"1", "a", `{"item": "tea", "quantity": 1001}`, "quantity"},
	} {
		s.want(s.do(http.MethodPost, "/customers/"+c.customer+"/orders", c.body, "Idempotency-Key", c.key), http.StatusBadRequest, c.text)
	}
	s.wantStored(1, 0, 0)
}

func TestDatabaseFailuresMapToStatuses(t *testing.T) {
	s := start(t, dbtest.Shared(t))
	s.want(s.order(1, "a", 2), http.StatusCreated, "tea")

	s.Exec("DROP TABLE " + s.Schemas[2] + ".sales")
	s.want(s.get("/sales/tea"), http.StatusInternalServerError, `{"error":"internal error"}`)
	s.awaitLog(`status=500 err=.*failed: shard 2 `)

	s.reload("msg=reloaded", "query_timeout: 5s", "query_timeout: 1s")
	blocker := harness.Must(s.Server.Admin.Begin())(t)
	harness.Must(blocker.Exec("UPDATE " + s.Schemas[1] + ".sales SET quantity = 0"))(t)
	s.want(s.order(1, "b", 3), http.StatusGatewayTimeout, "nothing was changed")
	harness.Check(t, blocker.Rollback())
	s.wantStored(1, 1, 2)

	s.Relay.Refuse(true)
	s.Relay.CutAll()
	s.want(s.order(1, "b", 3), http.StatusServiceUnavailable, "unavailable")
}

func TestReadsGoToTheReplicaUnlessTheyMustBeFresh(t *testing.T) {
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true}), dbtest.Start(t, testdb.Options{})
	s := start(t, primary, "# replicas: [127.0.0.1:3307]", "replicas: "+replica.Addr)
	s.want(s.order(1, "a", 2), http.StatusCreated, "tea")
	harness.Check(t, replica.ReplicateFrom(t.Context(), primary))
	harness.Check(t, replica.StopReplication(t.Context()))
	s.want(s.order(2, "a", 3), http.StatusCreated, "tea")

	s.want(s.get("/customers/1/orders"), http.StatusOK, `"quantity":2,`)
	s.want(s.get("/customers/2/orders"), http.StatusOK, "[]")
	s.want(s.get("/sales/tea"), http.StatusOK, `{"sold":2}`)
	s.want(s.get("/customers/2/orders", "Cache-Control", "no-cache"), http.StatusOK, `"quantity":3,`)
	s.want(s.get("/sales/tea", "Cache-Control", "no-cache"), http.StatusOK, `{"sold":5}`)
	s.awaitLog(`route="key 1 \(replica\)"`)
}

func TestSIGHUPMovesAHostUnderLoadAndRefusesABadFile(t *testing.T) {
	s := start(t, dbtest.Shared(t))
	var placed atomic.Int32
	var done atomic.Bool
	var load sync.WaitGroup
	finish := func() { done.Store(true); load.Wait() }
	defer finish()
	load.Go(func() {
		for !done.Load() {
			s.want(s.order(3, fmt.Sprint(placed.Add(1)), 1), http.StatusCreated, "tea")
		}
	})

	s.reload(`reload refused.*did you mean max_conns`, "max_conns: 8", "max_con: 8")
	s.reload(`reload refused.*would move keys`, "shards: orders_{0..3}", "shards: orders_{0..1}")
	moved := dbtest.NewRelay(t, s.Server.Addr)
	s.reload("msg=reloaded", "${DB_ADDR}", moved.Addr)
	dbtest.Eventually(t, "only the new address is in use", func() bool { return moved.Trips() > 20 && s.Relay.Live() == 0 })

	finish()
	s.wantStored(3, int(placed.Load()), int(placed.Load()))
}

func TestSIGTERMLetsARequestInProgressFinish(t *testing.T) {
	s := start(t, dbtest.Shared(t))
	var begun atomic.Bool
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	s.disturb("INSERT INTO orders", func() testdb.Action {
		begun.Store(true)
		<-held
		return testdb.Action{}
	})
	answer := make(chan response, 1)
	go func() { answer <- s.order(1, "a", 2) }()
	dbtest.Eventually(t, "the order has begun", begun.Load)

	harness.Check(t, s.process.Signal(syscall.SIGTERM))
	dbtest.Eventually(t, "new requests are refused", func() bool { return s.get("/").status == 0 })
	release()
	s.want(<-answer, http.StatusCreated, "tea")
	harness.Check(t, s.wait())
	s.wantStored(1, 1, 2)
}
