// Package transport is the only caller of the driver's connection. It logs in,
// sends commands one by one or as flights, and closes the socket.
package transport

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
)

// Noop is a command that does nothing, and that a proxy passes on.
const Noop = "DO 0"

// A Conn is an open connection. It has one holder at a time; only Abort, Progress
// and the exported fields other than IDs, which never change, are for others.
type Conn struct {
	dialect.Facts
	Addr         string
	Login        *mysql.Config // what it was dialled with
	TimeTruncate time.Duration // the DSN's
	Trip         time.Duration // how long its first command took
	Origin       Origin
	IDs          flight.IDs

	driver     driverConn
	results    mysql.Result // the driver's, of the present command
	tap        tap
	compressed bool
	life       context.Context
	abort      context.CancelFunc
	answered   *atomic.Bool
	arg        driver.NamedValue // kept here so that checking it allocates nothing
	row        []driver.Value    // likewise, for one that is skipped

	flies           bool
	cachesResults   bool
	untried         *Trials        // set until a switch has shown that the server runs what follows a USE
	flight          *flight.Flight // the one that has boarded
	multi           multi
	turnOn, turnOff flight.Step
}

// Exec runs stmt, or sends sql as text if stmt is nil, behind any steps that have boarded.
func (c *Conn) Exec(stmt *Stmt, sql string, args []driver.Value) (result driver.Result, err error) {
	if err := c.begin(stmt, sql, args); err != nil {
		return nil, err
	}
	if stmt == nil {
		result, err = c.driver.Exec(sql, args)
	} else {
		result, err = stmt.driver.Exec(args) //nolint:staticcheck // the context is the connection's: see connect
	}
	return result, c.finish(err)
}

// Query is Exec for a statement whose rows are wanted.
func (c *Conn) Query(stmt *Stmt, sql string, args []driver.Value) (Rows, error) {
	err := c.begin(stmt, sql, args)
	if err != nil {
		return nil, err
	}
	var raw driver.Rows
	if stmt == nil {
		raw, err = c.driver.Query(sql, args)
	} else {
		raw, err = stmt.driver.Query(args) //nolint:staticcheck // as in Exec
	}
	if err == nil && stmt != nil && stmt.replayed {
		err = c.dropReplay(raw)
	}
	if err = c.finish(err); err != nil {
		return nil, err
	}
	rows, ok := raw.(Rows)
	if !ok {
		c.Abort()
		return nil, errOtherDriver
	}
	return rows, nil
}

var errReplayed = errors.New("the server's query cache gave a result without its columns")

// dropReplay reads past rows that cannot be decoded. The server has not run their statement.
func (c *Conn) dropReplay(rows driver.Rows) error {
	if err := rows.Close(); err != nil {
		return err
	}
	c.cachesResults, c.flight.Replayed = true, true
	return errReplayed
}

// CountWarnings says whether Warned will be asked about the next statements.
func (c *Conn) CountWarnings(count bool) { c.tap.follows = count && !c.compressed }

// Warned reports whether the statement whose reply has just been read had warnings, if that can be known.
func (c *Conn) Warned() (warned, known bool) {
	return c.tap.follows && c.tap.warnings() > 0, c.tap.follows
}

// Command sends one of the pool's own commands, and awaits it.
func (c *Conn) Command(text string) error {
	_, err := c.Exec(nil, text, nil)
	return err
}

// Select runs one of the pool's own queries.
func (c *Conn) Select(query string) ([]dialect.Row, error) {
	return c.read(c.Query(nil, query, nil))
}

func (c *Conn) read(rows Rows, err error) ([]dialect.Row, error) {
	if err != nil {
		return nil, err
	}
	columns := rows.Columns()
	values := make([]driver.Value, len(columns))
	var all []dialect.Row
	for err = rows.Next(values); err == nil; err = rows.Next(values) {
		all = append(all, textRow(columns, values))
	}
	if closeErr := rows.Close(); errors.Is(err, io.EOF) {
		err = closeErr
	}
	return all, err
}

func textRow(columns []string, values []driver.Value) dialect.Row {
	row := make(dialect.Row, len(columns))
	for i, column := range columns {
		column = dialect.ColumnName(column)
		switch v := values[i].(type) {
		case nil:
		case []byte:
			row[column] = string(v)
		case bool: // with tinyInt1IsBool
			row[column] = map[bool]string{false: "0", true: "1"}[v]
		case float64: // as SQL spells a DOUBLE
			row[column] = strconv.FormatFloat(v, 'e', -1, 64)
		default:
			row[column] = fmt.Sprint(v)
		}
	}
	return row
}

// Ping sends the protocol's ping.
func (c *Conn) Ping() error {
	c.tap.begin()
	return c.finish(c.driver.Ping(context.Background()))
}

// Within runs f, and aborts the connection if ctx ends first.
func (c *Conn) Within(ctx context.Context, f func() error) error {
	stop := context.AfterFunc(ctx, c.abort)
	err := f()
	if !stop() {
		c.abort()
		return ctx.Err()
	}
	return err
}

// Alive reports whether the server has not closed the connection, as far as a
// read that does not block can tell.
func (c *Conn) Alive() bool {
	return c.life.Err() == nil && len(c.tap.unread) == 0 && c.driver.ResetSession(c.life) == nil
}

// Lost reports whether the connection is unusable after err.
func (c *Conn) Lost(err error) bool {
	return c.Means(err, dialect.Fatal) || c.life.Err() != nil || !c.driver.IsValid() ||
		errors.Is(err, mysql.ErrMalformPkt) || errors.Is(err, mysql.ErrBusyBuffer)
}

// noteAnswer reads before it writes, since all of a server's connections share the flag.
func (c *Conn) noteAnswer(err error) {
	if c.answered != nil && !c.answered.Load() && (err == nil || dialect.Number(err) != 0 && !c.Means(err, dialect.Fatal)) {
		c.answered.Store(true)
	}
}

// Abort closes the socket with nothing more sent, which fails whatever is in
// progress. Any goroutine may call it.
func (c *Conn) Abort() { c.abort() }

// Close ends the connection. The server rolls back whatever is open.
func (c *Conn) Close() {
	c.tap.finish()
	c.tap.silent = c.life.Err() != nil
	_ = c.driver.Close() // a goodbye that fails changes nothing
	c.abort()
}
