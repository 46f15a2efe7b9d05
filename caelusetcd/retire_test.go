package caelusetcd_test

import (
	"strings"
	"testing"

	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	h "github.com/caelus/caelus/test/harness"
)

func (s moveScene) publish(file string) error {
	return caelusetcd.Publish(s.Context(), s.Client, s.Prefix, []byte(file))
}

func TestAHostCanBeRetiredOnceItsMovedTenantIsDropped(t *testing.T) {
	s := newMoveScene(t)
	ctx := t.Context()
	withoutDB2, _, _ := strings.Cut(s.File, "  - {name: db2")
	h.Check(t, s.move("db2"))
	h.WantError(t, s.publish(withoutDB2), caelusetcd.ErrRelocation)
	if caelusetcd.DropLastCopy(ctx, s.Client, s.Prefix, s.Tenant, "db1") == nil {
		t.Fatal("a live tenant's old copy was taken for its last")
	}
	h.Check(t, s.join(s.Client).Drop(ctx))
	h.Check(t, s.publish(withoutDB2))
	s.wantMoves(caelusetcd.MoveStatus{Schema: s.Tenant, OldCopies: []string{"db1"}})
	h.Check(t, caelusetcd.DropLastCopy(ctx, s.Client, s.Prefix, s.Tenant, "db1"))
	s.wantMoves()

	// A new host of the old name does not get the tenant.
	h.Check(t, s.publish(s.File))
	tenant := s.join(s.Client)
	h.Check(t, tenant.Create(ctx))
	h.Must(tenant.Exec(ctx, "CREATE TABLE log (id BIGINT)"))(t)
	s.wantRows(s.DB1, 0)
}

func TestAHostCanBeRenamedIfTheFileListsItsMovedTenant(t *testing.T) {
	s := newMoveScene(t)
	h.Check(t, s.move("db2"))
	deaf := etcdtest.Client(t, s.Etcd.Endpoints()...)
	deaf.Watcher = deafWatcher{deaf.Watcher}
	stale := s.join(deaf)

	renamed := strings.Replace(s.File, "name: db2", "name: east", 1)
	h.WantError(t, s.publish(renamed), caelusetcd.ErrRelocation)
	h.Check(t, s.publish(strings.Replace(renamed, "other_*", "[other_*, "+s.Tenant+"]", 1)))
	h.Check(t, s.insert(stale))
	h.Check(t, s.insert(s.join(s.Client)))
	s.wantRows(s.DB2, 2)
	h.WantError(t, s.publish(renamed), caelusetcd.ErrRelocation)
	h.Check(t, caelusetcd.DropOldCopy(t.Context(), s.Client, s.Prefix, s.Tenant, "db1"))
	s.wantMoves()
}
