package dbtest

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caelus/caelus/internal/testdb"
)

// Rows is the number of rows in each schema's table, with ids from 1.
const Rows = 100

// privileges are an application's: nothing that overrides read_only or reaches
// other users' connections. They cover every schema, so a missing one gives 1049.
const privileges = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, REFERENCES, TRIGGER, " +
	"CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, EXECUTE, CREATE TEMPORARY TABLES, LOCK TABLES"

// A Rig is one test's own user, schemas and relay on a server. Each schema holds
//
//	t(id INT PRIMARY KEY, v INT, who VARCHAR(64))
//
// with [Rows] rows, in which v is 0 and who is the schema's name. Its methods fail the test on error.
type Rig struct {
	Server         *testdb.Server
	Relay          *testdb.Relay
	User, Password string
	// Schemas are named <User>_0, <User>_1 and so on, followed by any added later.
	Schemas []string

	t testing.TB
}

var lastRig atomic.Int64

// New returns a rig with that many schemas on the [Shared] server.
func New(t testing.TB, schemas int) *Rig {
	t.Helper()
	return NewOn(t, Shared(t), schemas)
}

// NewOn returns a rig with that many schemas on the given server.
func NewOn(t testing.TB, server *testdb.Server, schemas int) *Rig {
	t.Helper()
	n := lastRig.Add(1)
	r := &Rig{Server: server, Relay: NewRelay(t, server.Addr), User: fmt.Sprint("u", n), Password: fmt.Sprint("s3cret-", n), t: t}
	for i := range schemas {
		r.Schemas = append(r.Schemas, fmt.Sprintf("%s_%d", r.User, i))
	}
	r.SeedOn(server)
	return r
}

// SeedOn creates the rig's user and fresh copies of its schemas on another server.
func (r *Rig) SeedOn(server *testdb.Server) {
	r.t.Helper()
	r.execOn(server, fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT %[3]s ON *.* TO %[1]s", r.User, r.Password, privileges))
	for _, name := range r.Schemas {
		r.createSchema(server, name)
	}
}

// AddSchema creates one more schema, under any legal name. It is dropped when
// the test ends, so that the name can be used again.
func (r *Rig) AddSchema(name string) {
	r.t.Helper()
	r.createSchema(r.Server, name)
	r.Schemas = append(r.Schemas, name)
	r.t.Cleanup(func() {
		r.Relay.CutAll() // an open transaction would block the drop
		_, _ = r.Server.Admin.Exec("DROP DATABASE IF EXISTS " + Quote(name))
	})
}

func (r *Rig) createSchema(server *testdb.Server, name string) {
	r.t.Helper()
	rows := make([]string, Rows)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 0, X'%x')", i+1, name)
	}
	r.execOn(server, fmt.Sprintf("CREATE DATABASE %[1]s; "+
		"CREATE TABLE %[1]s.t (id INT PRIMARY KEY, v INT, who VARCHAR(64)); "+
		"INSERT INTO %[1]s.t VALUES %[2]s", Quote(name), strings.Join(rows, ", ")))
}

// Quote returns name as an SQL identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// DSN reaches schema, which may be empty, through the relay. Each param is "name=value".
func (r *Rig) DSN(schema string, params ...string) string {
	return r.DSNAt(r.Relay.Addr, schema, params...)
}

// DSNAt is [Rig.DSN] for another TCP address, such as the server's own.
func (r *Rig) DSNAt(addr, schema string, params ...string) string {
	dsn := fmt.Sprintf("%s:%s@tcp(%s)/%s", r.User, r.Password, addr, url.PathEscape(schema))
	if len(params) > 0 {
		dsn += "?" + strings.Join(params, "&")
	}
	return dsn
}

// FleetDSN is a DSN with neither address nor schema, as a fleet's configuration takes.
func (r *Rig) FleetDSN(params ...string) string {
	return strings.Replace(r.DSNAt("", "", params...), "@tcp()/", "@/", 1)
}

// Exec runs statements as root, past the relay.
func (r *Rig) Exec(statements string, args ...any) {
	r.t.Helper()
	r.execOn(r.Server, statements, args...)
}

func (r *Rig) execOn(server *testdb.Server, statements string, args ...any) {
	r.t.Helper()
	if _, err := server.Admin.Exec(statements, args...); err != nil {
		r.t.Fatalf("%.200s: %v", statements, err)
	}
}

// Int runs a query for one number as root, past the relay.
func (r *Rig) Int(query string, args ...any) (n int) {
	r.t.Helper()
	if err := r.Server.Admin.QueryRow(query, args...).Scan(&n); err != nil {
		r.t.Fatalf("%s: %v", query, err)
	}
	return n
}

// LockRow blocks writers of one row of schema's table until unlock is called or the test ends.
func (r *Rig) LockRow(schema string, id int) (unlock func()) {
	r.t.Helper()
	tx, err := r.Server.Admin.BeginTx(context.Background(), nil)
	if err != nil {
		r.t.Fatal(err)
	}
	unlock = func() { _ = tx.Rollback() }
	r.t.Cleanup(unlock)
	if err := tx.QueryRow(fmt.Sprintf("SELECT id FROM %s.t WHERE id = %d FOR UPDATE", Quote(schema), id)).Scan(&id); err != nil {
		r.t.Fatalf("lock row %d of %s: %v", id, schema, err)
	}
	return unlock
}

// SetGlobal sets a server variable to an SQL expression until the test ends.
// It affects every user of the server, so parallel tests need a server of their own.
func (r *Rig) SetGlobal(name, value string) {
	r.t.Helper()
	var old any // keeps its type: the servers refuse a quoted number
	if err := r.Server.Admin.QueryRow("SELECT @@global." + name).Scan(&old); err != nil {
		r.t.Fatalf("read %s: %v", name, err)
	}
	if text, ok := old.([]byte); ok {
		old = string(text)
	}
	r.Exec("SET GLOBAL " + name + " = " + value)
	r.t.Cleanup(func() {
		if _, err := r.Server.Admin.Exec("SET GLOBAL "+name+" = ?", old); err != nil && r.Server.Admin.Ping() == nil {
			r.t.Errorf("restore %s: %v", name, err)
		}
	})
}

// Threads returns how many connections the server holds for the rig's user.
func (r *Rig) Threads() int {
	r.t.Helper()
	n, err := r.Server.Threads(r.User)
	if err != nil {
		r.t.Fatal(err)
	}
	return n
}
