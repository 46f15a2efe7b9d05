package chaos

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// A path is a pool's way of sending statements. The default one is listed thrice, to get half the calls.
type path struct{ name, params string }

var behindProxy = path{"behind a proxy", "pool_behind_proxy=true"}

var paths = []path{
	{"default", ""}, {"default", ""}, {"default", ""},
	{"interpolating", "pool_prepare=client"}, behindProxy, {"compressed", "compress=true"},
}

func TestEveryRowIsInItsSchemaAndAsSentWhileTenantsChange(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	e := newEstate(t)
	entrances, pools := map[path]*entrance{}, []*caelus.Pool{}
	due := []string{"error: deadline or query timeout", "error: connection lost", errorWhileAbsent, errorWhileNarrow}
	for _, p := range slices.Compact(slices.Clone(paths)) {
		entrances[p] = openEntrance(t, e.config(p), addNote, addSignedNote, callAddNote)
		pools, due = append(pools, entrances[p].pool), append(due, "succeeded: on the path "+p.name)
	}
	var deck []errand
	for _, er := range errands {
		if !er.mariaDBOnly || !e.server.IsMySQL() {
			deck, due = append(deck, slices.Repeat([]errand{er}, er.weight)...), append(due, "succeeded: "+er.name)
		}
	}
	e.run(12, func(c caller) {
		p, errand := pick(c.rng, paths), pick(c.rng, deck)
		if !errand.needsWall || p != behindProxy {
			e.send(c, p, entrances[p], errand)
		}
	}, e.lanes(), due)

	for shard := range tenantCount {
		dbtest.Eventually(t, "a named lock has ended with its lease", func() bool { return !e.isLocked(shard) })
	}
	e.close(pools...)
	e.report(e.journal.auditNotes(e.readNotes(), e.tally))
	e.wantSeen(notesInWideColumns)
}

func newEstate(t *testing.T) *estate {
	server := dbtest.Start(t, testdb.Options{})
	e := &estate{server: &node{server, dbtest.NewRelay(t, server.Addr)}}
	e.trial = &trial{t: t, nodes: []*node{e.server}, tally: newTally()}
	harness.Check(t, e.alter("CREATE USER "+user+" IDENTIFIED BY 'pw'", "GRANT SELECT, INSERT, EXECUTE, CREATE TEMPORARY TABLES ON *.* TO "+user))
	harness.Check(t, e.create(archive))
	for i := range e.tenants {
		tn := &e.tenants[i]
		tn.schema = schemaOf(i)
		harness.Check(t, e.create(tn.schema))
		tn.present.set(true)
	}
	return e
}

// config has fewer connections than tenants, so that most leases switch.
func (e *estate) config(p path) caelus.Config {
	cfg := caelus.Config{Settings: calmSettings(), Logger: slog.New(slog.DiscardHandler)}
	cfg.DSN, cfg.MaxConns, cfg.QueryTimeout = cfg.DSN+"&"+p.params, 3, 300*time.Millisecond
	for i := range tenantCount {
		cfg.Shards = append(cfg.Shards, schemaOf(i))
	}
	cfg.Hosts = []caelus.Host{{Addr: e.server.relay.Addr, Schemas: cfg.Shards}}
	return cfg
}

func (e *estate) isLocked(shard int) (locked bool) {
	harness.Check(e.t, e.server.Admin.QueryRow("SELECT IS_USED_LOCK(?) IS NOT NULL", schemaOf(shard)).Scan(&locked))
	return locked
}

const (
	errorWhileAbsent = "error: the tenant was away"
	errorWhileNarrow = "error: the columns were too narrow"
)

// send runs an errand. An error that a change of the tenant explains is allowed only if the call overlapped it.
func (e *estate) send(c caller, p path, in *entrance, errand errand) {
	shard := c.rng.IntN(tenantCount)
	ctx, cancel := c.impatience()
	defer cancel()
	tn, w := &e.tenants[shard], pick(c.rng, ways)
	k := clerk{
		caller: c, via: w.api(in, shard), shard: shard, wasWide: tn.wide.watch(), wasPresent: tn.present.watch(),
		what: fmt.Sprintf("%s, in %s, path %s, %s", errand.name, tn.schema, p.name, w.name),
	}
	err := errand.run(k, caelus.WithShard(ctx, shard))
	var number int
	if serverErr := (*mysql.MySQLError)(nil); errors.As(err, &serverErr) {
		number = int(serverErr.Number)
	}
	switch {
	case err == nil:
		e.tally.add("succeeded: "+errand.name, 1)
		e.tally.add("succeeded: on the path "+p.name, 1)
	case slices.Contains([]int{1049, 1146, 1305, 1356}, number) && !k.wasPresent():
		e.tally.add(errorWhileAbsent, 1)
	case slices.Contains([]int{1366, 3988}, number) && !k.wasWide():
		e.tally.add(errorWhileNarrow, 1)
	default:
		c.classify(k.what, err)
	}
}
