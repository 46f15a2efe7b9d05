package transport

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/flight"
)

// The kinds of step whose replies the tap treats in their own ways.
const (
	prepare flight.Kind = 0x80 + iota
	check
	reset
)

// Progress is how far the steps in front of a statement have come.
type Progress uint32

const (
	// Clear means that there were none, or that all have been answered.
	Clear Progress = iota
	// Guarded steps are unanswered. If one is killed, the statement does not run.
	Guarded
	// Unguarded steps are unanswered. The statement runs whatever becomes of them.
	Unguarded
)

// Progress may be called by any goroutine.
func (c *Conn) Progress() Progress { return Progress(c.tap.progress.Load()) }

// AwaitsNextResult returns a number for the wait, if the connection is waiting for a result of a
// guard's query, and otherwise zero. Any goroutine may call it.
func (c *Conn) AwaitsNextResult() uint32 {
	waits := c.tap.waits.Load()
	return waits * (waits & 1)
}

// maxQuery keeps a guarded text within one packet. A larger one takes long enough for a trip not to matter.
const maxQuery = 1 << 20

// Link returns what the connection has been shown to do.
func (c *Conn) Link() flight.Link {
	return flight.Link{
		Flies: c.flies, Forgets: c.OutlivesRestarts(), Proxied: c.Proxied, Untried: c.untried != nil, UTF8: strings.HasPrefix(c.Charset, "utf8"),
		CachesResults: c.cachesResults, MaxQuery: min(c.MaxPacket, maxQuery, cmp.Or(max(c.Login.MaxAllowedPacket, 0), maxQuery)),
	}
}

// Board puts a flight's steps in front of the next Exec, Query or Prepare, which must be for its statement.
func (c *Conn) Board(f *flight.Flight) {
	if f.Resets {
		c.tap.closes = c.tap.closes[:0]
		f.Reset.Kind, c.tap.resetAt = reset, time.Now()
		c.board(&f.Reset, comReset, "")
	}
	c.boardGuard(f.Guard, f.Form == flight.Text && !f.Apart, f.Form != flight.Cached)
	t := &c.tap
	if f.Form == flight.Predicted {
		f.Prepare.Kind = prepare
		t.ahead, t.leads = appendCommand(t.ahead, comStmtPrepare, f.Prepare.Text), append(t.leads, lead{Step: &f.Prepare, blocks: true})
	}
	if f.Checks {
		c.boardCheck(f)
	}
	c.flight = f
	t.showProgress()
}

// CheckAfter asks whether the flight's statement exists, if its error leaves that open.
func (c *Conn) CheckAfter(f *flight.Flight, err error) {
	if c.flies && f.MustCheck(err) {
		c.boardCheck(f)
		_ = c.flush() // with no answer, the statement counts as run
	}
}

func (c *Conn) boardCheck(f *flight.Flight) {
	t := &c.tap
	f.Check.Kind = check
	t.ahead, t.leads = appendForStatement(t.ahead, comStmtReset, f.ID), append(t.leads, lead{Step: &f.Check})
}

// Unboard takes back the steps of a statement that will not be sent.
func (c *Conn) Unboard() {
	c.tap.single = false
	_ = c.finish(nil)
}

func (c *Conn) board(s *flight.Step, command byte, argument string) {
	l := lead{Step: s}
	if command == comQuery || command == comPing {
		l.place = 1
	}
	c.tap.ahead, c.tap.leads = appendCommand(c.tap.ahead, command, argument), append(c.tap.leads, l)
}

// boardGuard makes one query of the steps, or with joined puts them in front of the next text.
func (c *Conn) boardGuard(steps []flight.Step, joined, blocks bool) {
	if len(steps) == 0 {
		return
	}
	if (joined || len(steps) > 1) && !c.tap.single {
		c.boardMulti()
	}
	t := &c.tap
	for i := range steps {
		t.guard = append(steps[i].AppendSQL(t.guard), ';')
		t.leads = append(t.leads, lead{Step: &steps[i], place: byte(i + 1), followed: joined || i < len(steps)-1, joined: joined, blocks: blocks})
	}
	if !joined {
		t.ahead = append(append(appendHeader(t.ahead, len(t.guard)), comQuery), t.guard[:len(t.guard)-1]...)
		t.guard = t.guard[:0]
	}
}

// multi is the state of multi-statements on a connection whose DSN did not ask for them.
type multi uint8

const (
	multiOff multi = iota
	multiOn
	multiUnsure
)

func (c *Conn) boardMulti() {
	if c.multi != multiOn && !c.Login.MultiStatements {
		c.boardOption(true)
	}
}

func (c *Conn) boardOption(on bool) {
	step, argument := &c.turnOff, "\x01\x00"
	if on {
		step, argument = &c.turnOn, "\x00\x00"
	}
	*step = flight.Step{}
	c.board(step, comSetOption, argument)
}

// Inspect returns a bound on the size of a text's arguments, and whether the text can end a guard's query.
//
// Multi-statements are on for that query, so it may hold no semicolon but a final one. This
// looks at bytes alone: no mistake in scanning or escaping can admit a second statement.
func (c *Conn) Inspect(sql string, args []driver.Value) (argumentBytes int, joinable bool) {
	argumentBytes, several := inspect(sql, args)
	// After a guard, the server would take an empty text for the end of the query.
	return argumentBytes, (!several || c.Login.MultiStatements) && strings.TrimRight(sql, ";"+spaces) != ""
}

func inspect(sql string, args []driver.Value) (size int, several bool) {
	const roomForNumber = 40
	several = strings.Contains(strings.TrimSuffix(strings.TrimRight(sql, spaces), ";"), ";")
	for _, arg := range args {
		size += roomForNumber
		switch v := arg.(type) {
		case string:
			size, several = size+len(v), several || strings.Contains(v, ";")
		case []byte:
			size, several = size+len(v), several || bytes.IndexByte(v, ';') >= 0
		case json.RawMessage:
			size, several = size+len(v), several || bytes.IndexByte(v, ';') >= 0
		}
	}
	return size, several
}

const spaces = " \t\r\n\v\f"

// NeedsSingle reports whether multi-statements must be turned off before this text.
func (c *Conn) NeedsSingle(sql string, args []driver.Value) bool {
	if c.multi == multiOff {
		return false
	}
	_, several := inspect(sql, args)
	return several
}

// Await sends a flight's reset and guard alone, in one trip where it can. It returns the first
// error. With single, multi-statements are off afterwards.
func (c *Conn) Await(f *flight.Flight, link flight.Link, single bool) (err error) {
	if f.CanGoTogether(link) {
		ahead := flight.Flight{Resets: f.Resets, Guard: f.Guard, Apart: true}
		c.Board(&ahead)
		defer func() { f.Reset = ahead.Reset }()
		if single && !c.Login.MultiStatements && (c.multi != multiOff || len(f.Guard) > 1) {
			c.boardOption(false)
		}
		err = c.flush()
		if failed := ahead.Failed(); failed != nil && err == nil {
			return failed.Err
		}
		return err
	}
	if f.Resets {
		err = c.awaitReset(&f.Reset)
	}
	for i := 0; i < len(f.Guard) && err == nil; i++ {
		err = c.awaitStep(&f.Guard[i])
	}
	return err
}

// awaitStep keeps a name from being read in another character set, where it would be
// another name, or could swallow its closing quote.
func (c *Conn) awaitStep(s *flight.Step) error {
	inUTF8 := !c.Link().UTF8 && !flight.IsASCII(s.Text)
	if inUTF8 {
		if err := c.Command("SET character_set_client=utf8mb4"); err != nil {
			c.Abort()
			return err
		}
	}
	err := answered(s, c.Command(string(s.AppendSQL(nil))))
	if inUTF8 {
		if err := c.Command("SET character_set_client=" + c.Charset); err != nil {
			c.Abort()
			return err
		}
	}
	return err
}

func answered(s *flight.Step, err error) error {
	s.Sent, s.Answered = true, err == nil || dialect.Number(err) != 0
	if s.Answered {
		s.Err = err
	}
	return err
}

// awaitReset sends the one command for which the driver has no method.
func (c *Conn) awaitReset(s *flight.Step) error {
	if !c.compressed {
		c.board(s, comReset, "")
		return cmp.Or(c.flush(), s.Err)
	}
	// A frame is three bytes of length, a sequence number, and the length before compression. That
	// is zero for what is too small to compress, as this command and its OK are.
	const frameHeader = 7
	reply := make([]byte, frameHeader)
	err := c.setDeadlines()
	if err == nil {
		_, err = c.tap.Conn.Write(appendCommand([]byte{headerSize + 1, 0, 0, 0, 0, 0, 0}, comReset, ""))
	}
	if err == nil {
		_, err = io.ReadFull(c.tap.Conn, reply)
	}
	if err == nil && payloadLength(reply[headerSize:]) == 0 {
		reply = make([]byte, payloadLength(reply))
		_, err = io.ReadFull(c.tap.Conn, reply)
		if payload, _, _ := cutPacket(reply); err == nil && len(payload) > 0 && payload[0] == okPacket {
			return answered(s, nil)
		}
	}
	c.Abort()
	return answered(s, mysql.ErrInvalidConn)
}

// Each runs statements that do not depend on each other, in one trip where it can, and returns their errors.
func (c *Conn) Each(statements []string) []error {
	errs := make([]error, len(statements))
	if !c.flies {
		for i, statement := range statements {
			errs[i] = c.Command(statement)
		}
		return errs
	}
	steps := make([]flight.Step, len(statements))
	for i, statement := range statements {
		c.board(&steps[i], comQuery, statement)
	}
	err := c.flush()
	for i := range steps {
		if errs[i] = steps[i].Err; !steps[i].Answered {
			errs[i] = err
		}
	}
	return errs
}

// Ahead puts a statement, or a ping if that has no text, in front of the next call, which runs whatever
// becomes of it. It needs a connection that takes flights.
func (c *Conn) Ahead(s *flight.Step) {
	if s.Text == "" {
		c.board(s, comPing, "")
	} else {
		c.board(s, comQuery, s.Text)
	}
}

// Behind lets the next text, which is the pool's own, hold several statements, and has another follow it
// in the same write. It comes before Board, on a connection that takes flights. AwaitBehind must come once
// that text's reply has been read.
func (c *Conn) Behind(statement string) {
	c.boardMulti()
	c.tap.behind, c.tap.single = appendCommand(c.tap.behind, comQuery, statement), true
}

// AwaitBehind reads the reply to Behind's statement, if that was sent.
func (c *Conn) AwaitBehind(sent bool) error {
	t, step := &c.tap, new(flight.Step)
	t.single = false
	if !sent {
		return nil
	}
	t.leads, t.written = append(t.leads, lead{Step: step, place: 1}), true
	return cmp.Or(c.awaitLeads(c.setDeadlines()), step.Err)
}

// flush sends what is waiting with no command of the driver's behind it, and reads the replies.
func (c *Conn) flush() error {
	t := &c.tap
	t.begin()
	if !t.armed {
		return c.finish(nil)
	}
	err := c.setDeadlines()
	if err == nil {
		_, err = t.Write(nil)
	}
	return c.awaitLeads(err)
}

func (c *Conn) awaitLeads(err error) error {
	if err == nil {
		err = c.tap.takeReplies()
	}
	if err != nil {
		c.Abort()
		err = mysql.ErrInvalidConn // as the driver has it; a timeout must not pass for the caller's
	}
	return c.finish(err)
}

func (c *Conn) setDeadlines() (err error) {
	if limit := c.Login.WriteTimeout; limit > 0 {
		err = c.tap.SetWriteDeadline(time.Now().Add(limit))
	}
	if limit := c.Login.ReadTimeout; limit > 0 && err == nil {
		err = c.tap.SetReadDeadline(time.Now().Add(limit))
	}
	return err
}

// begin comes before each statement, so that no text gains multi-statements
// whoever wrote it: a caller, a hook, a heartbeat or the pool.
func (c *Conn) begin(stmt *Stmt, sql string, args []driver.Value) error {
	if stmt == nil && !c.tap.single && c.NeedsSingle(sql, args) {
		if len(c.tap.leads) > 0 {
			c.Abort()
			return c.finish(errors.New("caelus: a text that may hold several statements was put in a flight"))
		}
		c.boardOption(false)
		if err := c.flush(); c.multi != multiOff {
			c.Abort()
			return cmp.Or(c.turnOff.Err, err, mysql.ErrInvalidConn)
		}
	}
	c.tap.stmt = stmt
	c.tap.begin()
	return nil
}

// finish comes after each call to the driver, and returns that call's error.
func (c *Conn) finish(err error) error {
	c.noteAnswer(err)
	t := &c.tap
	if t.single && c.multi == multiOn && c.Answered() == 1 && c.Means(err, dialect.Syntax) { // as in noteMulti
		c.multi = multiUnsure
	}
	if f := c.flight; f != nil && f.Prepare.Done() {
		f.PreparedID = t.stmt.given
	}
	c.flight = nil
	for i := range t.leads {
		l := &t.leads[i]
		c.noteMulti(l)
		if c.untried != nil && l.Kind == flight.Use && (l.Done() || c.Means(l.Err, dialect.Syntax)) {
			err = c.concludeTrialOfUse(t.leads[i+1:], err)
		}
		// A server that hangs up says why in its next reply, whichever command that belongs to.
		if c.Means(l.Err, dialect.Fatal) {
			err = l.Err
		}
	}
	t.finish()
	return err
}

func (c *Conn) noteMulti(l *lead) {
	isOption := l.Step == &c.turnOn || l.Step == &c.turnOff
	switch {
	case l.Step == &c.turnOn && l.Done():
		c.multi = multiOn
	case isOption && l.Done():
		c.multi = multiOff
	case isOption && l.Sent,
		c.multi == multiOn && l.followed && c.Means(l.Err, dialect.Syntax): // a restart behind the socket turns them off
		c.multi = multiUnsure
	}
}
