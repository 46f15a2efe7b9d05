package matrix

import (
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/internal/testdb/mimic"
	"github.com/caelus/caelus/internal/transport"
	h "github.com/caelus/caelus/test/harness"
)

func TestAProductIsKnownWhateverVersionItClaims(t *testing.T) {
	t.Parallel()
	r := dbtest.New(t, 1)
	want := map[bool]string{true: dialect.MySQL, false: dialect.MariaDB}[r.Server.IsMySQL()]
	for _, version := range []string{"8.0.36", "10.11.6-MariaDB", "8.0.11-TiDB-v8.5.0", "8.0.40-Vitess", "0"} {
		mimic.Version(r.Relay, r.Server, version)
		for _, behindProxy := range []string{"", "true", "false"} {
			f := factsAt(t, r, behindProxy)
			if f.Version != version || f.Product != want && version != "8.0.40-Vitess" {
				t.Errorf("%s as %s (behind_proxy %q) was taken for %s %s", want, version, behindProxy, f.Product, f.Version)
			}
			if f.KeepsTypes != r.Server.IsMySQL() || f.CallsSwitchSchema == r.Server.IsMySQL() {
				t.Errorf("%s as %s (behind_proxy %q) has the traits %+v", want, version, behindProxy, f.Traits)
			}
		}
	}
}

func factsAt(t *testing.T, r *dbtest.Rig, behindProxy string) dialect.Facts {
	settings := config.Settings{DSN: r.FleetDSN()}
	if behindProxy != "" {
		settings.Set("behind_proxy", behindProxy)
	}
	plan := h.Must(config.Resolve(config.Config{Settings: settings, Hosts: []config.Host{{Addr: r.Relay.Addr, Schemas: r.Schemas}}}))(t)
	conn := h.Must(transport.Dial(t.Context(), plan.Hosts[0], r.Relay.Addr, transport.Options{}))(t)
	defer conn.Close()
	return conn.Facts
}

func TestAMariaDBThatClaimsToBeMySQLKeepsItsRules(t *testing.T) {
	t.Parallel()
	if dbtest.Shared(t).IsMySQL() {
		t.Skip("only MariaDB has --version=")
	}
	flags := []string{"--version=8.0.36"}
	primary, replica := dbtest.Start(t, testdb.Options{Binlog: true, Flags: flags}), dbtest.Start(t, testdb.Options{Flags: flags})
	r := dbtest.NewOn(t, primary, 2)
	r.Exec("CREATE PROCEDURE " + r.Schemas[0] + ".wander() EXECUTE IMMEDIATE 'USE " + r.Schemas[1] + "'")
	cfg := withReplicas(r, 0, replica.Addr)
	cfg.MaxConns = 1
	h.Check(t, replica.ReplicateFrom(t.Context(), primary))
	_, db := h.Pool(t, cfg)
	h.Must(db.ExecContext(onPrimary(t), "CALL wander()"))(t)
	h.Want(onPrimary(t), t, db, r.Schemas[0], "SELECT who FROM t WHERE id = 1")

	ctx := caelus.WithWrites(onPrimary(t), new(caelus.Writes))
	h.Must(db.ExecContext(ctx, "UPDATE t SET v = 7 WHERE id = 1"))(t)
	h.Check(t, replica.CatchUp(ctx, primary))
	h.Want(caelus.WithReplica(ctx), t, db, "7 1", "SELECT CONCAT(v, ' ', @@read_only + 0) FROM t WHERE id = 1")
}
