// Package flight decides how a statement travels with the commands that must come before it, and
// what their replies mean. It does no I/O.
//
// A flight is several commands in one write. The server runs each of them even after one has
// failed, so a command that must succeed first goes in the guard: one text of several statements,
// which stops at its first error.
package flight

import (
	"encoding/hex"
	"strings"
	"time"
	"unicode/utf8"
)

// The names that the pool reserves on each connection, with @caelus_1, @caelus_2 and so on.
const (
	StatementName = "caelus_statement"
	TextVariable  = "@caelus_sql"
)

// A Kind is the purpose of a Step.
type Kind uint8

// The statements of a guard, in the order in which they go.
const (
	Rollback       Kind = iota + 1 // ends what a procedure may have left
	ClearFoundRows                 // overwrites the count that a reset keeps
	Set                            // the login's settings, a lease's variables, and the text for Name
	Autocommit                     // behind a proxy, which may take only one such variable at a time
	ClearLeftovers                 // drops another schema's profiles, or leaves its resource group
	Role
	Use
	Isolation
	Begin
	InSchema      // fails unless the lease's schema is still current
	InTransaction // fails unless the transaction is still open
	Plain         // any other, which changes nothing that the session records
	Name          // prepares the caller's statement under StatementName
)

// A Step is one of the pool's own commands, with what became of it.
type Step struct {
	Kind Kind
	// Text is a statement that returns no rows; for Set its assignments, and for Use a schema's name.
	Text string
	// Statement is the caller's text, which a Set gives to TextVariable, or which ends a Name in quotes.
	Statement string

	Sent, Answered bool
	Err            error         // the server's refusal
	InTransaction  bool          // as its OK said
	Took           time.Duration // until it was answered, if it is a reset that led a flight
}

// Done reports whether the server has run the step.
func (s *Step) Done() bool { return s.Answered && s.Err == nil }

// AppendSQL appends the step's statement.
func (s *Step) AppendSQL(b []byte) []byte {
	switch s.Kind {
	case Use:
		return append(append(append(b, "USE `"...), strings.ReplaceAll(s.Text, "`", "``")...), '`')
	case Set:
		b = append(append(b, "SET "...), s.Text...)
		if s.Statement == "" {
			return b
		}
		if s.Text != "" {
			b = append(b, ',')
		}
		return AppendHex(append(b, TextVariable+"="...), s.Statement)
	case Name:
		if b = append(b, s.Text...); s.Statement == "" {
			return b
		}
		return append(append(append(b, '\''), strings.ReplaceAll(s.Statement, "'", "''")...), '\'')
	default:
		return append(b, s.Text...)
	}
}

// AppendHex appends a literal that is just these bytes, under every sql_mode and character set.
func AppendHex(b []byte, s string) []byte {
	return append(hex.AppendEncode(append(b, "X'"...), []byte(s)), '\'')
}

// IsASCII reports whether every character set reads a text alike.
func IsASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// isQuotable reports whether a text in quotes, with its own doubled, reads alike under every sql_mode. It
// has no semicolon, so that not even a mistake in quoting could admit another statement.
func isQuotable(s string) bool {
	for i := range len(s) {
		if c := s[i]; c == 0 || c == '\\' || c == ';' || c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// A Form is the way in which the caller's statement follows the guard.
type Form uint8

const (
	// Text is a statement that is not prepared. It ends the guard's own query.
	Text Form = iota
	// Named is prepared by the guard's last statement, and run by the id that it is predicted to get.
	Named
	// Predicted needs no guard. The protocol prepares it, and it is run by the predicted id.
	Predicted
	// Cached is run by the id that it has.
	Cached
	// Awaited is only prepared. It runs in a later flight, once the replies are known.
	Awaited
)

// A Flight lists what goes to the server for one statement, in this order, and holds the replies.
type Flight struct {
	Text string // the caller's
	Form Form
	// Apart means that the statement waits for the replies to Reset and Guard.
	Apart bool
	// ID is that of the statement to run, unless the form is Text or Awaited.
	ID uint32

	Resets bool
	Reset  Step
	Guard  []Step
	// Prepare has the caller's text in the Predicted form, and PreparedID the id that it got.
	Prepare    Step
	PreparedID uint32
	// Checks means that a COM_STMT_RESET goes just ahead of the statement, to show whether ID exists.
	Checks bool
	Check  Step
	// Replayed means that the query cache answered in the statement's place, with rows that could not be read.
	Replayed bool
}
