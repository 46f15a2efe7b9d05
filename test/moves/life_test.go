package moves

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	h "github.com/caelus/caelus/test/harness"
)

// underRoles leaves the account with nothing but an admin role on both hosts.
func (s *scene) underRoles() {
	if s.db1.IsMySQL57() || strings.HasPrefix(s.text(s.db1, "SELECT VERSION()"), "8.0.") {
		s.Skip("this MySQL has no roles, or needs partial_revokes for them")
	}
	admin, makeRoles := s.user+"admin", "CREATE USER"
	if s.db1.IsMySQL() {
		makeRoles = "CREATE ROLE, DROP ROLE, ROLE_ADMIN"
	}
	for _, server := range []*testdb.Server{s.db1, s.db2} {
		h.Must(server.Admin.Exec(fmt.Sprintf("REVOKE ALL PRIVILEGES, GRANT OPTION FROM %[1]s; CREATE ROLE %[2]s; GRANT %[2]s TO %[1]s; "+
			"GRANT %[3]s ON *.* TO %[2]s; GRANT ALL ON `%[1]s\\_%%`.* TO %[2]s WITH GRANT OPTION", s.user, admin, makeRoles)))(s)
	}
	s.cfg.SchemaRole, s.cfg.AdminRole = "rw_{schema}", admin
}

func (s *scene) roleGrants(server *testdb.Server) []string {
	return slices.Sorted(strings.SplitSeq(s.text(server, "SHOW GRANTS FOR rw_"+s.schema), "\n"))
}

func TestAMovedRoleHasJustTheRightsThatItHad(t *testing.T) {
	for name, change := range map[string]string{
		"fewer": "REVOKE CREATE ROUTINE, DROP ON $schema FROM $role",
		"on objects alone": "REVOKE ALL ON $schema FROM $role; GRANT INSERT, SELECT (id) ON log TO $role; " +
			"CREATE DEFINER=$user PROCEDURE p() DO 1; GRANT EXECUTE ON PROCEDURE p TO $role",
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.underRoles()
			spell := strings.NewReplacer("$user", s.user, "$schema", "`"+s.user+"\\_acme`.*", "$role", "rw_"+s.schema).Replace
			tenant, stale := s.process(), s.process()
			wantErrorWith(t, tenant.Create(t.Context()), "1007")
			s.exec(s.db1, spell(change))
			want := s.roleGrants(s.db1)
			wantSame := func(server *testdb.Server) {
				t.Helper()
				if got := s.roleGrants(server); !slices.Equal(got, want) {
					t.Errorf("the role has %q; want %q", got, want)
				}
			}
			h.Check(t, tenant.Move(t.Context(), "db2", nil))
			wantSame(s.db2)
			h.Must(tenant.Exec(t.Context(), "INSERT INTO log VALUES (1)"))(t)

			// This leaves a role with every privilege where the tenant returns.
			h.Check(t, tenant.DropOldCopy(t.Context(), "db1"))
			wantErrorWith(t, stale.Create(t.Context()), "1007")
			h.Check(t, tenant.Move(t.Context(), "db1", nil))
			wantSame(s.db1)
		})
	}
}

func TestTheLastCopyGoesOnlyOnceTheTenantHasBeenDropped(t *testing.T) {
	s := newScene(t)
	ctx := t.Context()
	tenant, stale := s.process(), s.process()
	wantErrorWith(t, tenant.DropLastCopy(ctx, "db1"), "has no copy")
	h.Check(t, tenant.Move(ctx, "db2", nil))
	for _, process := range []*caelus.Shard{tenant, stale} {
		wantErrorWith(t, process.DropLastCopy(ctx, "db1"), "has not been dropped")
	}
	h.Check(t, tenant.Drop(ctx))
	wantErrorWith(t, tenant.DropOldCopy(ctx, "db1"), "DropLastCopy")
	const tables = "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE' AND table_name <> '_caelus_move'"
	s.want(s.db1, tables, "1")

	h.Check(t, tenant.DropLastCopy(ctx, "db1"))
	s.want(s.db1, tables, "0")
	wantErrorWith(t, stale.Create(ctx), "1007")

	// Where the configuration has it on its first host, the name becomes free.
	h.Check(t, stale.DropLastCopy(ctx, "db1"))
	h.Check(t, stale.Create(ctx))
}

func TestAPackageGoesWithTheOldCopy(t *testing.T) {
	s := newScene(t)
	if s.db1.IsMySQL() {
		t.Skip("only MariaDB has packages")
	}
	conn := s.session(s.db1)
	defer conn.Close()
	for _, statement := range []string{
		"SET sql_mode=ORACLE", "CREATE PACKAGE p AS FUNCTION f RETURN INT; END",
		"CREATE PACKAGE BODY p AS FUNCTION f RETURN INT AS BEGIN RETURN 7; END; END", "SET sql_mode=DEFAULT",
	} {
		h.Must(conn.ExecContext(t.Context(), statement))(t)
	}
	const routines = "SELECT COUNT(*) FROM information_schema.routines WHERE routine_schema = DATABASE()"
	tenant := s.process()
	h.Check(t, tenant.Move(t.Context(), "db2", nil))
	h.Check(t, tenant.DropOldCopy(t.Context(), "db1"))
	s.want(s.db1, routines, "0")
	h.Check(t, tenant.Move(t.Context(), "db1", nil))
	s.want(s.db1, routines, "2")
}
