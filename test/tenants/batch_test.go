package tenants

import (
	"errors"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestABatchThatNamesAnotherTenantCommitsNothing(t *testing.T) {
	r := dbtest.New(t, 3)
	pool, _ := h.Pool(t, withRoles(r, 1))
	r.Exec("DROP ROLE rw_" + r.Schemas[2])
	run := func(tenant, other string) error {
		var b caelus.Batch
		b.Exec("UPDATE t SET v = v + ? WHERE id = 1", 1)
		b.Exec("UPDATE "+other+".t SET v = v + ? WHERE id = 1", 1)
		return b.Run(t.Context(), tenantOf(t, pool, tenant))
	}
	for turn := range 4 {
		own, neighbour := r.Schemas[turn%2], r.Schemas[1-turn%2]
		err := run(own, neighbour)
		wantNumber(t, "a batch", err, denied)
		if failed := new(caelus.BatchError); !errors.As(err, &failed) || failed.Index != 1 {
			t.Errorf("got %v; want the second statement's error", err)
		}
		h.Check(t, run(own, own))
		h.WantError(t, run(r.Schemas[2], own), caelus.ErrUnknownSchema)
	}
	for i, want := range []int{4, 4, 0} {
		if sum := r.Int("SELECT SUM(v) FROM " + r.Schemas[i] + ".t"); sum != want {
			t.Errorf("%s has %d; want %d", r.Schemas[i], sum, want)
		}
	}
}
