package main

import (
	"strings"
	"testing"

	"github.com/caelus/caelus/caelusetcd/internal/movetest"
	"github.com/caelus/caelus/internal/cli"
)

func TestAMoveFromTheCommandLine(t *testing.T) {
	f := movetest.New(t)
	expect := func(wantCode int, words string, args ...string) {
		t.Helper()
		var text strings.Builder
		args = append(args, "--prefix", f.Prefix, "--endpoints", f.Etcd[0].Addr)
		code := program().Run(t.Context(), args, &cli.Console{Out: &text, Err: &text})
		if code != wantCode || !strings.Contains(text.String(), words) {
			t.Errorf("%v gave %d and %q; want %d and %q", args, code, text.String(), wantCode, words)
		}
	}
	if _, err := f.DB1.Admin.Exec("INSERT INTO " + f.Tenant + ".log VALUES (1)"); err != nil {
		t.Fatal(err)
	}
	expect(0, "No schema", "moves")
	expect(1, "did you mean db", "move", f.Tenant, "db9")
	expect(1, "no unfinished move", "resume", f.Tenant)

	wake := f.FreezeMove("copying")
	expect(0, "to db2, copying", "moves")
	expect(1, "caelus-fleet resume", "move", f.Tenant, "db1")
	expect(0, "Undoing the move", "undo", f.Tenant)
	_ = wake()

	wake = f.FreezeMove("comparing")
	expect(0, "lives on db2. It has a fenced old copy on db1", "resume", f.Tenant)
	_ = wake()
	expect(1, "drop that first", "move", f.Tenant, "db1")
	expect(1, "lives on host db2", "drop-old-copy", f.Tenant, "db2")
	expect(1, "has not been dropped", "drop-old-copy", "--last", f.Tenant, "db1")
	expect(0, "Dropped", "drop-old-copy", f.Tenant, "db1")
	expect(0, f.Tenant+" lives on db2.\n", "move", f.Tenant, "db2")
	expect(0, "Comparing", "move", f.Tenant, "db1")
}
