// Package flights tests that sending several commands in one write never runs a
// statement in the wrong schema, in the wrong mode, or twice.
package flights

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const bump = "UPDATE t SET v=v+1 WHERE id=?"

// A scene is two schemas that share one connection.
type scene struct {
	*dbtest.Rig
	t    *testing.T
	pool *caelus.Pool
	db   *sql.DB
	log  h.Log
	a, b context.Context
}

func newScene(t *testing.T, params ...string) *scene { return sceneOn(t, dbtest.New(t, 2), params...) }

func sceneOn(t *testing.T, r *dbtest.Rig, params ...string) *scene {
	return sceneWith(t, r, h.Config(r, 1, params...))
}

func sceneWith(t *testing.T, r *dbtest.Rig, cfg caelus.Config) *scene {
	s := &scene{Rig: r, t: t, a: caelus.WithShard(t.Context(), 0), b: caelus.WithShard(t.Context(), 1)}
	cfg.Logger = s.log.Logger()
	s.pool, s.db = h.Pool(t, cfg)
	s.warm()
	return s
}

// warm checks that both schemas answer as themselves, and leaves b current.
func (s *scene) warm() {
	s.t.Helper()
	for i, ctx := range []context.Context{s.a, s.b} {
		h.Want(ctx, s.t, s.db, s.Schemas[i], h.ReadWho, 1)
		h.Check(s.t, s.exec(ctx, bump, 100))
	}
}

// eachMode runs a test with prepared statements, and with guarded texts.
func eachMode(t *testing.T, test func(*testing.T, *scene), params ...string) {
	t.Parallel()
	for _, mode := range []string{"server", "client"} {
		t.Run(mode, func(t *testing.T) { test(t, newScene(t, append(params, "pool_prepare="+mode)...)) })
	}
}

func (s *scene) exec(ctx context.Context, query string, args ...any) error {
	_, err := s.db.ExecContext(ctx, query, args...)
	return err
}

// values returns v of a row in both schemas, once the writers that hold or await its lock are done.
func (s *scene) values(id int) (v [2]int) {
	for i := range v {
		v[i] = s.Int("SELECT v FROM "+s.Schemas[i]+".t WHERE id=? FOR UPDATE", id)
	}
	return v
}

func (s *scene) wantValues(id, a, b int) {
	s.t.Helper()
	if got := s.values(id); got != [2]int{a, b} {
		s.t.Errorf("row %d holds %v in the two schemas; want [%d %d]", id, got, a, b)
	}
}

// on has the relay act on each command whose text starts with prefix.
func (s *scene) on(prefix string, action testdb.Action) {
	s.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if strings.HasPrefix(c.Text, prefix) {
			return action
		}
		return testdb.Action{}
	})
}

// onCode has the relay act on each command of one kind.
func (s *scene) onCode(code byte, action testdb.Action) {
	s.Relay.Intercept(func(c testdb.Command) testdb.Action {
		if c.Code == code {
			return action
		}
		return testdb.Action{}
	})
}

func (s *scene) threadsIn(state string) int {
	return s.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE user=? AND state LIKE ?", s.User, state)
}

func (s *scene) awaitNone(state string) {
	dbtest.Eventually(s.t, "no thread is "+state, func() bool { return s.threadsIn(state) == 0 })
}
