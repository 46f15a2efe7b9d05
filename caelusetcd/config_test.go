package caelusetcd_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/etcdtest"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

func publishFile(f *fleet, file []byte, options ...caelusetcd.Option) error {
	return caelusetcd.Publish(f.t.Context(), f.client, testPrefix, file, options...)
}

func (p *peer) awaitVersion(version int64) {
	p.f.t.Helper()
	dbtest.Eventually(p.f.t, fmt.Sprint("version ", version), func() bool { return p.status().Version == version })
}

func TestMembersApplyEachVersionUnderLoad(t *testing.T) {
	f := newFleet(t)
	f.publish("max_conns: 2")
	peers := f.joinMany(2)
	l := peers[0].load(8, work)
	f.publish("max_conns: 2")
	f.publish("max_conns: 6")
	for _, p := range peers {
		p.awaitVersion(2)
	}
	peers[0].awaitBorrowed(6)
	f.ok(l.stop())
	dbtest.Eventually(t, "the list to show it", func() bool {
		r := f.roster()
		return r.Version == 2 && len(r.Members) == 2 && r.Members[0].Version == 2 && r.Members[1].Version == 2
	})
}

func TestAMemberThatCannotApplyAVersionKeepsTheLastGoodOne(t *testing.T) {
	f := newFleet(t)
	f.publish("max_conns: 2")
	p := f.join()
	f.publish("max_conns: ${CAELUS_TEST_NEVER_SET}")
	dbtest.Eventually(t, "the list to show it", func() bool { return f.roster().Members[0].Rejected == 2 })
	if s := p.status(); s.Version != 1 || s.RejectedVersion != 2 || !strings.Contains(s.RejectedReason, "CAELUS_TEST_NEVER_SET") {
		t.Errorf("the member says %+v", s)
	}
	f.ok(p.call())
	if _, err := caelusetcd.Join(t.Context(), f.client, testPrefix); !errors.As(err, new(*caelus.ConfigError)) {
		t.Errorf("a newcomer got %v", err)
	}

	f.publish("max_conns: 3")
	p.awaitVersion(3)
	if s := p.status(); s.RejectedVersion != 0 || s.RejectedReason != "" {
		t.Errorf("the member still says %+v", s)
	}
}

func TestAMemberOutlivesTheLossOfAllItsKeys(t *testing.T) {
	f := newFleet(t)
	f.publish("total_conns: 20")
	p := f.join()
	l := p.load(4, work)
	_, err := f.client.Delete(t.Context(), testPrefix, clientv3.WithPrefix())
	f.ok(err)
	dbtest.Eventually(t, "the member to notice", func() bool { return strings.Contains(p.status().RejectedReason, "deleted") })
	f.ok(p.call())
	f.publish("total_conns: 30")
	dbtest.Eventually(t, "the new total", func() bool { return p.stats().TotalConns == 30 })
	f.ok(p.call())
	f.ok(l.stop())
}

func TestAMemberCatchesUpAfterACompactionAndTheLossOfItsLease(t *testing.T) {
	f := newFleet(t)
	f.publish("total_conns: 20")
	p := f.join()
	l := p.load(4, work)
	p.link.Cut(true)
	dbtest.Eventually(t, "the link to be down", func() bool { return !p.status().Linked })
	f.publish("total_conns: 21")
	f.publish("total_conns: 22")
	f.awaitVanished(true)
	last, err := f.client.Put(t.Context(), "another's key", "")
	f.ok(err)
	_, err = f.client.Compact(t.Context(), last.Header.Revision)
	f.ok(err)
	p.link.Cut(false)
	p.awaitVersion(3)
	dbtest.Eventually(t, "the member to be listed again", func() bool {
		r := f.roster()
		return len(r.Members) == 1 && !r.Members[0].Vanished && r.Servers[0].Total == 22
	})
	f.ok(l.stop())
}

func TestMembersFollowWhileOneNodeOfEtcdIsFrozen(t *testing.T) {
	f := newFleet(t)
	f.etcd = etcdtest.Start(t, 3)
	f.client = etcdtest.Client(t, f.etcd[1].Addr)
	f.publish("total_conns: 20")
	peers := f.joinMany(4)
	f.etcd[0].Freeze(true)
	dbtest.Eventually(t, "etcd to take a new version", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		return caelusetcd.Publish(ctx, f.client, testPrefix, f.file("total_conns: 30")) == nil
	})
	for _, p := range peers {
		p.awaitVersion(2)
		f.ok(p.call())
	}
}

func TestJoinSaysWhatIsMissing(t *testing.T) {
	f := newFleet(t)
	f.publish()
	if _, err := caelusetcd.Join(t.Context(), f.client, testPrefix+"2"); !errors.Is(err, caelusetcd.ErrNotPublished) {
		t.Errorf("another prefix gave %v", err)
	}
	f.etcd[0].Crash()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := caelusetcd.Join(ctx, f.client, testPrefix); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "etcd") {
		t.Errorf("with etcd down, Join gave %v", err)
	}
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	f := newFleet(t)
	f.publish("total_conns: 20")
	p := f.join()
	f.ok(p.call())
	f.ok(errors.Join(p.Close(), p.Close()))
	keys, err := f.client.Get(t.Context(), testPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	f.ok(err)
	if len(keys.Kvs) != 1 {
		t.Errorf("etcd has more than the file: %v", keys.Kvs)
	}
	dbtest.Eventually(t, "the connections to close", func() bool { return f.Threads() == 0 })
}

func TestPublishStoresTheFileAsWrittenAndNoPassword(t *testing.T) {
	t.Setenv("CAELUS_TEST_PASSWORD", "hunter2")
	client := etcdtest.Client(t, etcdtest.Start(t, 1).Endpoints()...)
	const hosts = "hosts:\r\n  - {addr: 127.0.0.1:1, schemas: a} # the first\r\n"
	for _, refused := range []string{"dsn: app:hunter2@/\n" + hosts, "dsn: app@/\nmax_cons: 3\n" + hosts, "", "x: " + strings.Repeat("y", 2<<20)} {
		err := caelusetcd.Publish(t.Context(), client, testPrefix, []byte(refused))
		if !errors.As(err, new(*caelus.ConfigError)) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gave %v", refused, err)
		}
	}
	const file = "\uFEFFdsn: app:${CAELUS_TEST_PASSWORD}@/\r\n" + hosts
	if err := caelusetcd.Publish(t.Context(), client, testPrefix+"/", []byte(file)); err != nil {
		t.Fatal(err)
	}
	state, err := store.New(client, testPrefix).State(t.Context())
	if err != nil || state.Version != 1 || string(state.File) != file {
		t.Errorf("etcd has %+v, %v", state, err)
	}
}

func TestPublishRefusesToRelocateAnExistingSchema(t *testing.T) {
	f := newFleet(t)
	second := dbtest.Start(t, testdb.Options{})
	f.AddSchema("tenant_1")
	f.AddSchema("orders_0")
	f.AddSchema("orders_1")
	_, port, _ := strings.Cut(f.Server.Addr, ":")
	words := strings.NewReplacer("ONE", f.Server.Addr, "TWO", second.Addr, "ALIAS", "localhost:"+port, "DOWN", "127.0.0.1:1", "USER", f.User)
	const base = `{dsn: USER@/, hosts: [{name: a, addr: "ONE", schemas: [tenant_*, orders_0, orders_1, later]}, {name: b, addr: "TWO", schemas: other_*}]}`
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(base) }
	sharded := edit("{dsn", "{shards: [orders_0, orders_1], dsn")
	for i, c := range []struct {
		name, before, after string
		want                error
	}{
		{"a listed schema", base, edit("orders_1, ", "", "other_*", "[other_*, orders_1]"), caelusetcd.ErrRelocation},
		{"a tenant by its name", base, edit("other_*", "[other_*, tenant_1]"), caelusetcd.ErrRelocation},
		{"tenants by a tighter pattern", base, edit("other_*", "[other_*, tenant_1*]"), caelusetcd.ErrRelocation},
		{"tenants by their pattern", base, edit("tenant_*, ", "", "other_*", "tenant_*"), caelusetcd.ErrRelocation},
		{"tenants to a looser pattern", edit("other_*", `"*"`), edit("other_*", `"*"`, "tenant_*, ", ""), caelusetcd.ErrRelocation},
		{"a host to another server", base, edit("ONE", "TWO", "TWO", "ONE"), caelusetcd.ErrRelocation},
		{"from a server that is down", edit("ONE", "DOWN"), base, caelusetcd.ErrRelocation},
		{"with a variable that is not set", edit("USER", `"USER:${CAELUS_TEST_NEVER_SET}`, "@/", `@/"`), edit("other_*", "[other_*, tenant_2]"), caelusetcd.ErrRelocation},
		{"shards in another order", sharded, strings.Replace(sharded, "orders_0, orders_1", "orders_1, orders_0", 1), caelus.ErrReshard},
		{"a tenant that does not exist", base, edit("other_*", "[other_*, tenant_2]"), nil},
		{"a listed schema that does not exist", base, edit(", later", "", "other_*", "[other_*, later]"), nil},
		{"a schema that is dropped from the file", base, edit("orders_1, ", ""), nil},
		{"a host's name", edit("ONE", "DOWN"), edit("ONE", "DOWN", "name: a", "name: c"), nil},
		{"a pattern that is apart", edit("ONE", "DOWN"), edit("ONE", "DOWN", "other_*", "[other_*, new_*]"), nil},
		{"another name for the server", base, edit("ONE", "ALIAS"), nil},
		{"a failover to a replica", edit(`"ONE"`, `"DOWN", replicas: "ONE"`), base, nil},
	} {
		prefix, after := fmt.Sprint("/case", i), []byte(words.Replace(c.after))
		f.ok(caelusetcd.Publish(t.Context(), f.client, prefix, []byte(words.Replace(c.before))))
		checked, published := caelusetcd.Check(t.Context(), f.client, prefix, after), caelusetcd.Publish(t.Context(), f.client, prefix, after)
		if !errors.Is(checked, c.want) || !errors.Is(published, c.want) {
			t.Errorf("%s: Check gave %v, and Publish %v", c.name, checked, published)
		}
		f.ok(caelusetcd.Publish(t.Context(), f.client, prefix, after, caelusetcd.Force()))
	}
}

func TestPublishersThatRaceAreEachChecked(t *testing.T) {
	f := newFleet(t)
	errs := make([]error, 8)
	var publishers sync.WaitGroup
	for i := range errs {
		publishers.Go(func() { errs[i] = publishFile(f, f.file(fmt.Sprintf("shards: %s_%d", f.User, i))) })
	}
	publishers.Wait()
	if version := f.roster().Version; version != 1 || !errors.Is(errors.Join(errs...), caelus.ErrReshard) {
		t.Errorf("version %d is published, after %v", version, errs)
	}
}
