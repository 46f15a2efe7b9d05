package transport

import (
	"context"
	"database/sql/driver"
	"errors"
	"net"
	"reflect"
	"time"

	"github.com/go-sql-driver/mysql"
)

// driverConn is what the pool needs of the driver's connection.
type driverConn interface {
	driver.Conn
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	driver.NamedValueChecker
	Exec(query string, args []driver.Value) (driver.Result, error)
	Query(query string, args []driver.Value) (driver.Rows, error)
}

// Rows is all that the driver's rows offer.
type Rows interface {
	driver.RowsNextResultSet
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
	driver.RowsColumnTypeScanType
}

var errOtherDriver = errors.New("this version of github.com/go-sql-driver/mysql lacks something that Caelus needs; use the one in Caelus's go.mod")

// connect logs in, and then reaches past the driver's API, which has no accessor for its socket.
// A DialFunc would sit below TLS, and bypass the dialers that users have registered.
//
// It installs the tap. And it has the driver's watcher close the socket when c.life ends, which spares
// each call two switches to that goroutine and lets Abort reach a connection that is running nothing.
func (c *Conn) connect(ctx context.Context) error {
	connector, err := mysql.NewConnector(c.Login)
	if err != nil {
		return err
	}
	raw, err := connector.Connect(ctx)
	if err != nil {
		return err
	}
	var ok bool
	c.driver, ok = raw.(driverConn)
	socket, watcher := field[net.Conn](raw, "netConn"), field[chan<- context.Context](raw, "watcher")
	compressed, status := field[bool](raw, "compress"), field[uint16](raw, "status")
	capabilities, extended := field[uint32](raw, "capabilities"), field[uint32](raw, "extCapabilities")
	truncate := field[time.Duration](c.Login, "timeTruncate")
	if result := reflect.ValueOf(raw).Elem().FieldByName("result"); result.IsValid() {
		c.results, _ = reflect.NewAt(result.Type(), result.Addr().UnsafePointer()).Interface().(mysql.Result)
	}
	if !ok || socket == nil || watcher == nil || compressed == nil || status == nil || capabilities == nil || extended == nil ||
		truncate == nil || c.results == nil {
		_ = raw.Close()
		return errOtherDriver
	}
	c.life, c.abort = context.WithCancel(context.Background())
	*watcher <- c.life
	c.compressed, c.TimeTruncate = *compressed, *truncate
	c.tap = tap{Conn: *socket, status: status, sendsEOF: *capabilities&deprecateEOF == 0, omitsColumns: *extended&cacheMetadata != 0}
	*socket = &c.tap
	return nil
}

// field returns a private field of one of the driver's structs, or nil if it has none of that name and representation.
func field[T, Pointer any](of Pointer, name string) *T {
	f, want := reflect.ValueOf(of).Elem().FieldByName(name), reflect.TypeFor[T]()
	if !f.IsValid() || f.Kind() != want.Kind() || !f.Type().ConvertibleTo(want) {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}

// InTransaction reports what the last reply that was no error said. A proxy may make that up.
func (c *Conn) InTransaction() bool { return *c.tap.status&inTransaction != 0 }

// Autocommits is like InTransaction.
func (c *Conn) Autocommits() bool { return *c.tap.status&autocommit != 0 }

// EscapesQuotesOnly reports whether the driver would now escape an argument for NO_BACKSLASH_ESCAPES.
func (c *Conn) EscapesQuotesOnly() bool { return *c.tap.status&noBackslashEscapes != 0 }

// Results has an entry for each statement of the last text whose reply has begun, until its rows are closed.
func (c *Conn) Results() mysql.Result { return c.results }

// Answered returns the number of those entries.
func (c *Conn) Answered() int { return reflect.ValueOf(c.results).Elem().Field(0).Len() }

// Numbered gives arguments the form that database/sql's newer interfaces take.
func Numbered(args []driver.Value) []driver.NamedValue {
	named := make([]driver.NamedValue, len(args))
	for i, v := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	return named
}
