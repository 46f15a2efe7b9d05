package caelusetcd_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/caelusetcd/internal/movetest"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

type moveScene struct {
	*testing.T
	*movetest.Fleet
}

func newMoveScene(t *testing.T) moveScene { return moveScene{t, movetest.New(t)} }

func (s moveScene) join(client *clientv3.Client) *caelus.Shard {
	member := h.Must(caelusetcd.Join(s.Context(), client, s.Prefix))(s)
	s.Cleanup(func() { _ = member.Close() })
	return h.Must(member.Pool().Schema(s.Tenant))(s)
}

func (s moveScene) move(host string, options ...caelusetcd.Option) error {
	return caelusetcd.Move(s.Context(), s.Client, s.Prefix, s.Tenant, host, options...)
}

func (s moveScene) wantMoves(want ...caelusetcd.MoveStatus) {
	s.Helper()
	if got := h.Must(caelusetcd.Moves(s.Context(), s.Client, s.Prefix))(s); !reflect.DeepEqual(got, want) {
		s.Errorf("the moves are %+v; want %+v", got, want)
	}
}

func (s moveScene) wantRows(server *testdb.Server, n int64) {
	s.Helper()
	h.Want(s.Context(), s, server.Admin, fmt.Sprint(n), "SELECT COUNT(*) FROM "+s.Tenant+".log")
}

func (s moveScene) insert(tenant *caelus.Shard) error {
	_, err := tenant.Exec(h.Within(s, time.Minute), "INSERT INTO log VALUES (?)", lastLogged.Add(1))
	return err
}

var lastLogged atomic.Int64

func atStep(step string, fn func()) caelusetcd.Option {
	once := sync.OnceFunc(fn)
	return caelusetcd.WithProgress(func(p caelus.MoveProgress) {
		if p.Step == step {
			once()
		}
	})
}

func TestMovesBackAndForthFailNoCall(t *testing.T) {
	s := newMoveScene(t)
	var stop atomic.Bool
	var acknowledged atomic.Int64
	var load sync.WaitGroup
	defer load.Wait()
	defer stop.Store(true)
	transact := func(tenant *caelus.Shard) error {
		tx, err := tenant.Begin(t.Context())
		if err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond) // so far it has no lock for the fence to wait on
		if _, err := tx.Exec(t.Context(), "INSERT INTO log VALUES (?)", lastLogged.Add(1)); err != nil {
			return errors.Join(err, tx.Rollback(t.Context()))
		}
		return tx.Commit(t.Context())
	}
	startMember := func() {
		tenant := s.join(s.Client)
		for _, write := range []func(*caelus.Shard) error{s.insert, transact} {
			load.Go(func() {
				for ; !stop.Load(); time.Sleep(2 * time.Millisecond) {
					if err := write(tenant); err != nil {
						t.Error(err)
						return
					}
					acknowledged.Add(1)
				}
			})
		}
	}
	startMember()
	h.Check(t, s.move("db2", atStep("holding", startMember)))
	s.wantMoves(caelusetcd.MoveStatus{Schema: s.Tenant, Host: "db2", OldCopies: []string{"db1"}})
	h.WantError(t, s.move("db1"), caelus.ErrSchemaExists)
	h.Check(t, caelusetcd.DropOldCopy(t.Context(), s.Client, s.Prefix, s.Tenant, "db1"))
	h.Check(t, s.move("db1", atStep("copying", startMember)))
	h.Check(t, s.move("db1"))
	s.wantMoves(caelusetcd.MoveStatus{Schema: s.Tenant, Host: "db1", OldCopies: []string{"db2"}})
	stop.Store(true)
	load.Wait()
	s.wantRows(s.DB1, acknowledged.Load())
}

func TestAMoveOverridesTheFile(t *testing.T) {
	s := newMoveScene(t)
	tenant := s.join(s.Client)
	publish := func(file string) error { return caelusetcd.Publish(t.Context(), s.Client, s.Prefix, []byte(file)) }
	withoutDB2 := strings.Replace(s.File, "name: db2", "name: db3", 1)
	h.Check(t, s.move("db2", atStep("copying", func() {
		if publish(withoutDB2) == nil {
			t.Error("a file without the move's target was published")
		}
	})))
	if publish(withoutDB2) == nil {
		t.Error("a file without the tenant's host was published")
	}
	h.Check(t, publish(s.File+"max_conns: 3\n"))
	h.Check(t, errors.Join(s.insert(tenant), s.insert(s.join(s.Client))))
	s.wantRows(s.DB2, 2)
	if err := tenant.Move(t.Context(), "db1", nil); err == nil || !strings.Contains(err.Error(), "caelusetcd") {
		t.Errorf("a member's own move gave %v", err)
	}
	for _, kv := range h.Must(s.Client.Get(t.Context(), s.Prefix, clientv3.WithPrefix()))(t).Kvs {
		if strings.Contains(string(kv.Value), movetest.Password) {
			t.Errorf("%s has the password", kv.Key)
		}
	}
}

// deafWatcher's watches bring nothing, while its client's other requests work.
type deafWatcher struct{ clientv3.Watcher }

func (w deafWatcher) Watch(ctx context.Context, _ string, options ...clientv3.OpOption) clientv3.WatchChan {
	return w.Watcher.Watch(ctx, "/nothing/", options...)
}

func TestAMemberThatMeetsTheFenceLooksTheTenantUp(t *testing.T) {
	s := newMoveScene(t)
	client := etcdtest.Client(t, s.Etcd.Endpoints()...)
	client.Watcher = deafWatcher{client.Watcher}
	early, late := s.join(client), s.join(client)
	during := make(chan error, 1)
	h.Check(t, s.move("db2", caelusetcd.WithPatience(50*time.Millisecond), atStep("copying", func() {
		go func() { during <- s.insert(early) }()
	})))
	h.Check(t, errors.Join(<-during, s.insert(late)))
	s.wantRows(s.DB2, 2)
}

func TestAMemberThatIsCutOffGetsErrorsAndThenFollows(t *testing.T) {
	s := newMoveScene(t)
	link := etcdtest.NewLink(t, s.Etcd.Endpoints()...)
	tenant := s.join(etcdtest.Client(t, link.Endpoints...))
	h.Check(t, s.insert(tenant))
	link.Cut(true)
	h.Check(t, s.move("db2", caelusetcd.WithPatience(50*time.Millisecond)))
	if err := s.insert(tenant); h.Number(err) != 1356 {
		t.Errorf("a write to the old copy gave %v", err)
	}
	link.Cut(false)
	dbtest.Eventually(t, "the member to follow", func() bool { return s.insert(tenant) == nil })
	s.wantRows(s.DB2, 2)
}

func TestAnyoneCanTakeOverFromAFrozenMover(t *testing.T) {
	s := newMoveScene(t)
	tenant := s.join(s.Client)
	var rows int64
	for _, step := range []string{"holding", "fencing", "copying", "comparing", "opening"} {
		wake := s.FreezeMove(step)
		s.wantMoves(caelusetcd.MoveStatus{Schema: s.Tenant, Host: "db1", To: "db2", Step: step})
		h.WantError(t, s.move("db1"), caelus.ErrMoveUnfinished)
		h.WantError(t, caelusetcd.DropOldCopy(t.Context(), s.Client, s.Prefix, s.Tenant, "db2"), caelus.ErrMoveUnfinished)
		h.Check(t, caelusetcd.UndoMove(t.Context(), s.Client, s.Prefix, s.Tenant))
		h.Check(t, s.insert(tenant))
		if wake() == nil {
			t.Errorf("the move that was undone while %s succeeded", step)
		}
		rows++
		s.wantRows(s.DB1, rows)
		s.wantMoves()
	}
	wake := s.FreezeMove("opening")
	h.Check(t, caelusetcd.ResumeMove(t.Context(), s.Client, s.Prefix, s.Tenant))
	h.Check(t, s.insert(tenant))
	if wake() == nil {
		t.Error("the mover that was displaced succeeded")
	}
	s.wantRows(s.DB2, rows+1)
	h.WantError(t, caelusetcd.UndoMove(t.Context(), s.Client, s.Prefix, s.Tenant), caelusetcd.ErrNoMove)
}

func TestAHoldEndsWithItsMover(t *testing.T) {
	s := newMoveScene(t)
	tenant := s.join(s.Client)
	before := h.Must(s.Client.Leases(t.Context()))(t).Leases
	wake := s.FreezeMove("fencing")
	_, err := tenant.Exec(h.Within(t, 200*time.Millisecond), "DO 1")
	h.WantError(t, err, context.DeadlineExceeded)
	for _, lease := range h.Must(s.Client.Leases(t.Context()))(t).Leases {
		if !slices.Contains(before, lease) {
			h.Must(s.Client.Revoke(t.Context(), lease.ID))(t)
		}
	}
	h.Check(t, s.insert(tenant))
	s.wantMoves(caelusetcd.MoveStatus{Schema: s.Tenant, Host: "db1", To: "db2", Step: "fencing", Abandoned: true})
	h.Check(t, s.move("db2"))
	_ = wake()
	s.wantRows(s.DB2, 1)
}

func TestWithEtcdDownAMoveIsUndoneAndNoTenantStaysHeld(t *testing.T) {
	h.Slow(t)
	s := newMoveScene(t)
	link := etcdtest.NewLink(t, s.Etcd.Endpoints()...)
	client := etcdtest.Client(t, link.Endpoints...)
	tenant := s.join(client)
	ctx, cancel := context.WithCancel(t.Context())
	moved, cut := make(chan error, 1), make(chan struct{})
	go func() {
		moved <- caelusetcd.Move(ctx, client, s.Prefix, s.Tenant, "db2", atStep("copying", func() {
			link.Cut(true)
			cancel()
			close(cut)
		}))
	}()
	<-cut
	h.Check(t, s.insert(tenant))
	link.Cut(false)
	h.WantError(t, <-moved, context.Canceled)
	s.wantRows(s.DB1, 1)
	s.wantMoves()
}

func TestMovesTakeTurnsOnAHost(t *testing.T) {
	s := newMoveScene(t)
	second := s.AddTenant()
	wake := s.FreezeMove("copying")
	h.WantError(t, caelusetcd.Move(h.Within(t, time.Second), s.Client, s.Prefix, second, "db2"), context.DeadlineExceeded)
	h.Check(t, wake())
	h.Check(t, caelusetcd.Move(t.Context(), s.Client, s.Prefix, second, "db2"))
}

func TestTheFirstFormatOfAMoveRecordIsRead(t *testing.T) {
	s := newMoveScene(t)
	record := `{"format":1,"record":{"home":"db2","old_copies":["db3"],"move":{"from":"db2","to":"db1","step":"copying","mover":7,"patience":5000000000}}}`
	h.Must(s.Client.Put(t.Context(), s.Prefix+"/state/moves/"+s.Tenant, record))(t)
	s.wantMoves(caelusetcd.MoveStatus{Schema: s.Tenant, Host: "db2", OldCopies: []string{"db3"}, To: "db1", Step: "copying", Abandoned: true})
}

func TestAMoveWhoseCopyFunctionFailsIsUndone(t *testing.T) {
	s := newMoveScene(t)
	tenant := s.join(s.Client)
	broken := errors.New("no copy")
	h.WantError(t, s.move("db2", caelusetcd.WithCopy(func(context.Context, caelus.MoveTables) error { return broken })), broken)
	h.Check(t, s.insert(tenant))
	s.wantRows(s.DB1, 1)
	s.wantMoves()
}
