package differential

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

// A side runs a program through one of the two pools, on schemas of its own.
type side struct {
	t        *testing.T
	rig      *dbtest.Rig
	stock    bool
	exact    bool // as for a variant
	handles  [schemas]*sql.DB
	holders  [schemas]holder
	kept     map[keptKey]*sql.Stmt
	failed   bool // the last statement did
	failures int
}

type holder struct {
	conn    *sql.Conn
	tx      *sql.Tx
	vars    map[string]any
	changed bool
}

func (h *holder) caller() caller {
	if h.tx != nil {
		return h.tx
	}
	return h.conn
}

// A caller is a *sql.DB, *sql.Conn or *sql.Tx.
type caller interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

type keptKey struct {
	by  caller
	sql string
}

// params turn a lock that one side holds by mistake into an error.
var params = []string{"parseTime=true", "lock_wait_timeout=10", "innodb_lock_wait_timeout=10"}

func newSide(t *testing.T, rig *dbtest.Rig, v variant) *side {
	s := &side{t: t, rig: rig, exact: v.exact(), kept: map[keptKey]*sql.Stmt{}}
	for schema := range schemas {
		s.operate(schema, dropTenant+";"+restoreTenant)
	}
	return s
}

// operate runs an operator's statements on a schema, past both pools.
func (s *side) operate(schema int, statements string) {
	if !s.rig.Server.IsMySQL() && strings.HasSuffix(statements, fixture) {
		statements += ";" + mariaDBFixture
	}
	harness.Must(s.rig.Server.Admin.Exec(strings.ReplaceAll(statements, "{}", s.rig.Schemas[schema])))(s.t)
}

func openStock(t *testing.T, rig *dbtest.Rig, v variant) *side {
	s := newSide(t, rig, v)
	s.stock = true
	params := append([]string{fmt.Sprint("interpolateParams=", v.prepare == "client"), v.login}, params...)
	for i, schema := range rig.Schemas {
		s.handles[i] = harness.Open(t, "mysql", rig.DSNAt(rig.Server.Addr, schema, params...))
	}
	t.Cleanup(s.letGoOfAll)
	return s
}

func openCaelus(t *testing.T, rig *dbtest.Rig, v variant) *side {
	s := newSide(t, rig, v)
	params := append([]string{
		"pool_prepare=" + v.prepare, "pool_statement_cache=" + v.cache, fmt.Sprint("pool_max_conns=", v.conns),
		"pool_reset_sessions=" + v.resets, v.path, v.login,
	}, params...)
	if v.handle == "drop-in" {
		for i, schema := range rig.Schemas {
			s.handles[i] = harness.Open(t, "caelus", rig.DSNAt(rig.Server.Addr, schema, params...))
		}
	} else {
		cfg := harness.Config(rig, 0, params...)
		cfg.Hosts[0].Addr = rig.Server.Addr
		pool, routed := harness.Pool(t, cfg)
		for i := range schemas {
			if s.handles[i] = routed; v.handle == "shard" {
				s.handles[i] = harness.Must(pool.Shard(i))(t).OpenDB()
				t.Cleanup(func() { harness.Check(t, s.handles[i].Close()) })
			}
		}
	}
	t.Cleanup(s.letGoOfAll)
	return s
}

// letGoOfAll keeps a program that stopped halfway from blocking the next.
func (s *side) letGoOfAll() {
	for _, h := range s.holders {
		if h.tx != nil {
			_ = h.tx.Rollback()
		}
		if h.conn != nil {
			_ = h.conn.Close()
		}
	}
}

// run returns all that the caller of a step can see, as text.
func (s *side) run(st step) string {
	ctx := caelus.WithShard(context.Background(), st.schema)
	h := &s.holders[st.schema]
	if st.vars != nil {
		ctx = caelus.WithVars(ctx, st.vars)
	} else if st.held && h.vars != nil { // a program passes its request's context to every call
		ctx = caelus.WithVars(ctx, h.vars)
	}
	if st.verb == operate {
		s.operate(st.schema, st.sql)
		return ""
	}
	if st.verb != exec && st.verb != query {
		return describeError(s.control(ctx, st, h))
	}
	if st.follows && s.failed {
		return "skipped"
	}
	outcome, err := s.statement(ctx, st, h)
	if s.failed = err != nil; s.failed {
		s.failures++
	}
	if st.held {
		h.changed = h.changed || st.changes
	} else if st.changes || st.vars != nil {
		s.discardIdle(st.schema)
	}
	if st.away && (st.tableless || errors.Is(err, caelus.ErrUnknownSchema) || slices.Contains([]int{1046, 1049, 1146}, harness.Number(err))) {
		return "away"
	}
	if (st.kept != "" || !s.exact) && strings.HasPrefix(st.sql, "REPLACE INTO morph") && slices.Contains([]int{1366, 3988}, harness.Number(err)) {
		return "the column cannot hold the value"
	}
	if strings.HasPrefix(st.sql, "CALL note") && harness.Number(err) == 1406 { // MariaDB names an earlier statement's row
		return "the argument is too long"
	}
	if err != nil && harness.Number(err) == 0 {
		outcome += "not the server's: "
	}
	return s.anonymous(outcome + describeError(err))
}

func (s *side) control(ctx context.Context, st step, h *holder) (err error) {
	db := s.handles[st.schema]
	switch {
	case st.verb == ping && st.held:
		return h.conn.PingContext(ctx)
	case st.verb == ping:
		return db.PingContext(ctx)
	case st.verb == take:
		h.conn = harness.Must(db.Conn(ctx))(s.t)
	case st.verb == begin && st.held:
		h.tx = harness.Must(h.conn.BeginTx(ctx, &st.options))(s.t)
	case st.verb == begin:
		h.tx = harness.Must(db.BeginTx(ctx, &st.options))(s.t)
	case st.verb == commit:
		err, h.tx = h.tx.Commit(), nil
	case st.verb == rollback:
		err, h.tx = h.tx.Rollback(), nil
	case st.verb == release:
		s.closeKept(h.conn)
		err, h.conn = h.conn.Close(), nil
	}
	if st.vars != nil {
		h.vars, h.changed = st.vars, true
		s.setVars(ctx, h.caller(), st.vars)
	}
	if h.changed && h.conn == nil && h.tx == nil {
		h.vars, h.changed = nil, false
		s.discardIdle(st.schema)
	}
	return err
}

// setVars is the stock side's WithVars.
func (s *side) setVars(ctx context.Context, by caller, vars map[string]any) {
	if !s.stock {
		return
	}
	for name, value := range vars {
		if value == nil { // MySQL gives a bound NULL a collation, which an unset variable lacks
			harness.Must(by.ExecContext(ctx, "SET "+name+" = _binary '', "+name+" = NULL"))(s.t)
		} else {
			harness.Must(by.ExecContext(ctx, "SET "+name+" = ?", value))(s.t)
		}
	}
}

// discardIdle is how the stock side keeps a changed session from the next borrower.
func (s *side) discardIdle(schema int) {
	if s.stock {
		s.handles[schema].SetMaxIdleConns(0)
		s.handles[schema].SetMaxIdleConns(2)
	}
}

func (s *side) closeKept(by caller) {
	for key, stmt := range s.kept {
		if key.by == by {
			harness.Check(s.t, stmt.Close())
			delete(s.kept, key)
		}
	}
}

func (s *side) statement(ctx context.Context, st step, h *holder) (string, error) {
	var by caller = s.handles[st.schema]
	if st.held {
		by = h.caller()
	} else if s.stock && st.vars != nil {
		conn := harness.Must(s.handles[st.schema].Conn(ctx))(s.t)
		defer conn.Close()
		s.setVars(ctx, conn, st.vars)
		by = conn
	}
	if st.mayRebind {
		s.closeKept(by)
	}
	text := st.sql
	for i, schema := range s.rig.Schemas {
		text = strings.ReplaceAll(text, fmt.Sprintf("{%d}", i), schema)
	}
	switch {
	case st.kept != "":
		return s.keptStatement(ctx, st, by, text)
	case st.verb == query:
		return describeRows(by.QueryContext(ctx, text, st.args...))
	}
	return describeResult(by.ExecContext(ctx, text, st.args...))
}

func (s *side) keptStatement(ctx context.Context, st step, by caller, text string) (_ string, err error) {
	key := keptKey{by, text}
	if st.kept == onHandle && !s.stock {
		key.by = s.handles[st.schema]
	}
	stmt := s.kept[key]
	if stmt == nil {
		if stmt, err = key.by.PrepareContext(ctx, text); err != nil {
			return "", err
		}
		if s.stock {
			defer stmt.Close()
		} else {
			s.kept[key] = stmt
		}
	}
	if tx, ok := by.(*sql.Tx); ok && key.by != by {
		stmt = tx.StmtContext(ctx, stmt)
	}
	if st.verb == query {
		return describeRows(stmt.QueryContext(ctx, st.args...))
	}
	return describeResult(stmt.ExecContext(ctx, st.args...))
}

// tables reads what is committed, past both pools.
func (s *side) tables() string {
	var b strings.Builder
	for _, schema := range s.rig.Schemas {
		for _, table := range tableNames {
			rows, err := describeRows(s.rig.Server.Admin.Query("SELECT * FROM " + schema + "." + table + " ORDER BY id"))
			fmt.Fprintf(&b, "\n%s.%s: %s%s", schema, table, rows, describeError(err))
		}
	}
	return s.anonymous(b.String())
}

// anonymous hides the one thing in which the two sides' data differ.
func (s *side) anonymous(text string) string {
	return strings.ReplaceAll(text, s.rig.User+"_", "schema_")
}

func describeError(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func describeResult(result sql.Result, err error) (string, error) {
	if err != nil {
		return "", err
	}
	affected, affectedErr := result.RowsAffected()
	id, idErr := result.LastInsertId()
	return fmt.Sprintf("%d affected, id %d", affected, id), errors.Join(affectedErr, idErr)
}

func describeRows(rows *sql.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var b strings.Builder
	for more := true; more; more = rows.NextResultSet() {
		if err := describeResultSet(&b, rows); err != nil {
			return b.String(), err
		}
	}
	return b.String(), rows.Err()
}

func describeResultSet(b *strings.Builder, rows *sql.Rows) error {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values, pointers := make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		fmt.Fprintf(b, "%s %s; ", column.Name(), column.DatabaseTypeName())
		pointers[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return err
		}
		for _, v := range values {
			if text, ok := v.([]byte); ok {
				v = string(text)
			}
			fmt.Fprintf(b, "%#v ", v)
		}
		b.WriteString("| ")
	}
	return rows.Err()
}
