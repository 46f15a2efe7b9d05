package transport

import (
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"
)

// A Stmt is a statement that the server has prepared, or is about to.
type Stmt struct {
	// ID and Params are not known on a compressed connection, nor Params for a statement that SQL's PREPARE made.
	ID     uint32
	Params []Param

	conn   *Conn
	driver driver.Stmt

	// From the reply to a prepare that the driver did not see:
	given       uint32 // the id
	columns     []byte // their packets, until the driver has them
	columnCount int
	// unseen means that the driver has yet to get the columns, and replayed that a result left them out all the same.
	unseen, replayed bool
}

// KeepsStatements reports whether a statement can be kept for later. Without its
// id, nothing shows when the server has given that id to another.
func (c *Conn) KeepsStatements() bool { return !c.compressed }

// Prepare prepares sql in the current schema, behind any steps that have boarded.
func (c *Conn) Prepare(sql string) (*Stmt, error) {
	t := &c.tap
	t.begin()
	t.recording = !c.compressed
	defer func() { t.recording, t.recorded = false, reuse(t.recorded) }()
	raw, err := c.driver.Prepare(sql)
	if errors.Is(err, driver.ErrBadConn) && c.driver.IsValid() {
		err = mysql.ErrPktTooLarge // which the driver reports as a bad connection here
	}
	if err = c.finish(err); err != nil {
		return nil, err
	}
	stmt := &Stmt{conn: c, driver: raw}
	if c.compressed {
		return stmt, nil
	}
	var ok bool
	if stmt.ID, stmt.Params, ok = parsePrepared(t.recorded); !ok {
		c.Abort()
		return nil, mysql.ErrMalformPkt
	}
	return stmt, nil
}

// Expect returns the statement that a flight will prepare, if it gets that id. It
// sends nothing, and must come before Board.
func (c *Conn) Expect(id uint32, placeholders int) (*Stmt, error) {
	t := &c.tap
	t.answerPrepare(id, placeholders)
	t.silent = true
	raw, err := c.driver.Prepare("")
	t.silent, t.made = false, nil
	return &Stmt{ID: id, conn: c, driver: raw, unseen: t.omitsColumns}, err
}

// NumInput returns the number of placeholders.
func (s *Stmt) NumInput() int { return s.driver.NumInput() }

// CheckCount gives database/sql's error for a wrong number of arguments.
func CheckCount(placeholders, args int) error {
	if args != placeholders {
		return fmt.Errorf("sql: expected %d arguments, got %d", placeholders, args)
	}
	return nil
}

// Close ends the statement with the next write, or with SendCloses. It has no
// reply, and a broken socket fails the next command.
func (s *Stmt) Close() {
	if s.conn.compressed {
		_ = s.driver.Close()
		return
	}
	s.conn.CloseID(s.ID)
}

// CloseID is Close for a statement that is known only by its id.
func (c *Conn) CloseID(id uint32) {
	c.tap.closes = appendForStatement(c.tap.closes, comStmtClose, id)
	if !c.flies {
		c.SendCloses()
	}
}

// SendCloses writes the closes that are waiting, for a connection that may now be idle.
func (c *Conn) SendCloses() {
	if len(c.tap.closes) > 0 && c.life.Err() == nil {
		_ = c.flush()
	}
}

// ForgetCloses is for a server that has restarted behind the open socket. It will
// give the old ids to other statements, so not even a close may name one.
func (c *Conn) ForgetCloses() { c.tap.closes = c.tap.closes[:0] }
