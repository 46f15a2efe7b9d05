package bench

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/caelus/caelus/test/harness"
)

const (
	readSQL  = "SELECT who FROM t WHERE id=?"
	writeSQL = "UPDATE t SET v=v+1 WHERE id=?"
)

// A form is one way to set up a program's handles, of which it has one for each schema.
type form struct {
	name, driver, params string
	keeps                bool // whether the program keeps prepared statements
}

var (
	dropIn       = form{name: "caelus", driver: "caelus"}
	dropInKept   = form{name: "caelus-kept", driver: "caelus", keeps: true}
	dropInClient = form{name: "caelus-client", driver: "caelus", params: "pool_prepare=client"}
	stock        = form{name: "default", driver: "mysql"}
	interpolate  = form{name: "interpolate", driver: "mysql", params: "interpolateParams=true"}
	kept         = form{name: "kept", driver: "mysql", keeps: true}
)

// A client is a program's handle on one schema.
type client struct {
	schema      string
	db          *sql.DB
	read, write *sql.Stmt // nil unless the form keeps statements
}

// open returns a client for each schema at addr, with every connection open, and
// how many those are. Stock pools divide conns between them, but need one each.
func (f form) open(b *testing.B, addr string, schemas, conns int) (clients []client, total int) {
	server, params, share := login(b), f.params, max(1, conns/schemas)
	server.Addr, total = addr, share*schemas
	if f.driver == "caelus" {
		params, share, total = fmt.Sprintf("pool_max_conns=%d&%s", conns, params), workers, conns
	}
	var dbs []*sql.DB
	for i := range schemas {
		server.DBName = schemaName(i)
		c := client{schema: server.DBName, db: harness.Open(b, f.driver, server.FormatDSN()+"?"+params)}
		c.db.SetMaxOpenConns(share)
		c.db.SetMaxIdleConns(share)
		if f.keeps {
			c.read, c.write = harness.Must(c.db.Prepare(readSQL))(b), harness.Must(c.db.Prepare(writeSQL))(b)
		}
		clients, dbs = append(clients, c), append(dbs, c.db)
	}
	fill(b, dbs, total)
	return clients, total
}

func (c *client) readRow(ctx context.Context, id int) error {
	if c.read != nil {
		return c.check(c.read.QueryRowContext(ctx, id))
	}
	return c.check(c.db.QueryRowContext(ctx, readSQL, id))
}

// check reads a row that must hold the client's schema.
func (c *client) check(row *sql.Row) error {
	var who string
	if err := row.Scan(&who); err != nil {
		return err
	}
	return sameSchema(who, c.schema)
}

func sameSchema(got, want string) error {
	if got != want {
		return fmt.Errorf("a read of %s was answered by %s", want, got)
	}
	return nil
}

func (c *client) writeRow(ctx context.Context, id int) (err error) {
	if c.write != nil {
		_, err = c.write.ExecContext(ctx, id)
	} else {
		_, err = c.db.ExecContext(ctx, writeSQL, id)
	}
	return err
}

func (c *client) transact(ctx context.Context, id int) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if c.write != nil {
		_, err = tx.StmtContext(ctx, c.write).ExecContext(ctx, id)
	} else {
		_, err = tx.ExecContext(ctx, writeSQL, id)
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// callContext returns the context for one call. Its deadline is never reached.
func callContext(deadline bool) (context.Context, context.CancelFunc) {
	if deadline {
		return context.WithTimeout(background, time.Minute)
	}
	return background, func() {}
}
