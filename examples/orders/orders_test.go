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

	"github.com/caelus/caelus/caelustest"
)

func TestOrdersLandOnTheirCustomersShardAndSalesCoverAll(t *testing.T) {
	s := start(t, "max_conns: 8", "max_conns: 2")
	inParallel(12, func(customer int) {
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
	s := start(t)
	var created atomic.Int32
	inParallel(8, func(int) {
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

func TestARequestIsSafeToRepeatAfterALostReply(t *testing.T) {
	s := start(t)
	s.db.LoseNextReply("COMMIT")
	s.want(s.order(1, "a", 2), http.StatusBadGateway, "outcome is unknown")
	s.want(s.order(1, "a", 2), http.StatusOK, `"quantity":2,`)
	s.wantStored(1, 1, 2)
}

func TestBadRequestsSayWhatIsWrongAndStoreNothing(t *testing.T) {
	s := start(t)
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
	s := start(t)
	s.want(s.order(1, "a", 2), http.StatusCreated, "tea")

	_, err := s.db.Admin.Exec("DROP TABLE orders_2.sales")
	s.check(err)
	s.want(s.get("/sales/tea"), http.StatusInternalServerError, `{"error":"internal error"}`)
	s.awaitLog(`status=500 err=.*failed: shard 2 `)

	s.reload("msg=reloaded", "query_timeout: 5s", "query_timeout: 1s")
	release := s.blockOrders(1)
	s.want(s.order(1, "b", 3), http.StatusGatewayTimeout, "nothing was changed")
	release()
	s.wantStored(1, 1, 2)

	s.db.Down()
	s.want(s.order(1, "b", 3), http.StatusServiceUnavailable, "unavailable")
	s.db.Up()
	s.await("the service has recovered", func() bool { return s.order(1, "b", 3).status < http.StatusBadRequest })
	s.wantStored(1, 2, 5)
}

func TestReadsGoToTheReplicaUnlessTheyMustBeFresh(t *testing.T) {
	s := start(t)
	s.want(s.order(1, "a", 2), http.StatusCreated, "tea")
	replica := caelustest.Start(t, caelustest.ReplicaOf(s.db))
	_, err := replica.Admin.Exec("STOP REPLICA")
	s.check(err)
	s.reload("msg=reloaded", "# replicas: [127.0.0.1:3307]", "replicas: "+replica.Addr)
	s.want(s.order(2, "a", 3), http.StatusCreated, "tea")

	s.want(s.get("/customers/1/orders"), http.StatusOK, `"quantity":2,`)
	s.want(s.get("/customers/2/orders"), http.StatusOK, "[]")
	s.want(s.get("/sales/tea"), http.StatusOK, `{"sold":2}`)
	s.want(s.get("/customers/2/orders", "Cache-Control", "no-cache"), http.StatusOK, `"quantity":3,`)
	s.want(s.get("/sales/tea", "Cache-Control", "no-cache"), http.StatusOK, `{"sold":5}`)
	s.awaitLog(`route="key 1 \(replica\)"`)
}

func TestSIGHUPMovesAHostUnderLoadAndRefusesABadFile(t *testing.T) {
	s := start(t)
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
	const connections = "SELECT COALESCE(%s(ID), 0) FROM information_schema.PROCESSLIST WHERE USER = ?"
	newest := s.number(fmt.Sprintf(connections, "MAX"), s.db.User)
	s.reload("msg=reloaded", "${DB_ADDR}", strings.Replace(s.db.Addr, "127.0.0.1", "localhost", 1))
	s.await("only new connections are in use", func() bool { return s.number(fmt.Sprintf(connections, "MIN"), s.db.User) > newest })

	finish()
	s.wantStored(3, int(placed.Load()), int(placed.Load()))
}

func TestSIGTERMLetsARequestInProgressFinish(t *testing.T) {
	s := start(t)
	release := s.blockOrders(1)
	answer := make(chan response, 1)
	go func() { answer <- s.order(1, "a", 2) }()
	s.await("the order waits for its lock", func() bool {
		return s.number("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = ? AND INFO LIKE '%INTO sales%'", s.db.User) > 0
	})

	s.check(s.process.Signal(syscall.SIGTERM))
	s.await("new requests are refused", func() bool { return s.get("/").status == 0 })
	release()
	s.want(<-answer, http.StatusCreated, "tea")
	s.check(s.wait())
	s.wantStored(1, 1, 2)
}
