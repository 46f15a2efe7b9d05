package session

import (
	"errors"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The servers' error numbers that the pool acts on.
const (
	ErrNoSchema          = 1046
	ErrKillDenied        = 1095
	ErrCommitFailed      = 1180 // possibly after a part of the commit
	ErrTooManyStatements = 1461
	ErrPrepareAgain      = 1615

	errRecordChanged     = 1020 // MariaDB, under innodb_snapshot_isolation
	errTooManyConns      = 1040
	errShutdown          = 1053
	errUnknown           = 1105
	errPacketTooLarge    = 1153
	errTooManyUserConns  = 1203
	errLockWaitTimeout   = 1205
	errLockTableFull     = 1206
	errDeadlock          = 1213
	errUserLimit         = 1226
	errUnknownStatement  = 1243
	errOptionPrevents    = 1290
	errReadOnlyTx        = 1792
	errReadOnlyMode      = 1836
	errConnectionKilled  = 1927 // MariaDB
	errSessionKilled     = 3169 // MySQL
	errClosedForIdleness = 4031 // MySQL; MariaDB uses the number for something else
)

// Number returns the server's error number, or zero for any other error. The
// driver returns its errors bare.
func Number(err error) uint16 {
	if e, ok := err.(*mysql.MySQLError); ok { //nolint:errorlint // a wrapped one is a hook's, not this command's
		return e.Number
	}
	return 0
}

// Lost reports whether the connection is unusable after err.
func (s *Session) Lost(err error) bool {
	switch Number(err) {
	case errShutdown, errPacketTooLarge, errConnectionKilled, errSessionKilled:
		return true
	case errClosedForIdleness:
		return Unread(err)
	}
	return s.life.Err() != nil || !s.conn.IsValid() ||
		errors.Is(err, mysql.ErrMalformPkt) || errors.Is(err, mysql.ErrBusyBuffer)
}

// Unread reports whether the server closed the connection without running the command.
func Unread(err error) bool {
	n := Number(err)
	return n == errPacketTooLarge || n == errClosedForIdleness && strings.Contains(err.Error(), "wait_timeout")
}

// EndsTransaction reports whether the server answered err by rolling back the
// whole transaction, and not only the statement.
func (s *Session) EndsTransaction(err error) bool {
	switch Number(err) {
	case errDeadlock, errLockTableFull, errRecordChanged:
		return true
	case errLockWaitTimeout:
		return s.rollbackOnTimeout
	}
	return false
}

// Spoils reports whether a prepared statement that failed with err must not run again.
func Spoils(err error) bool {
	switch Number(err) {
	case 0, errUnknown, errUnknownStatement, ErrPrepareAgain:
		return true
	}
	return false
}

// Full reports whether a dial was refused for the server's or the user's limit on connections.
func Full(err error) bool {
	n := Number(err)
	return n == errTooManyConns || n == errTooManyUserConns || n == errUserLimit
}

// ReadOnlyServer reports whether a write was refused because the server is read-only.
func ReadOnlyServer(err error) bool {
	switch Number(err) {
	case errOptionPrevents: // also given for secure_file_priv and others
		return strings.Contains(strings.ReplaceAll(err.Error(), "_", "-"), "read-only")
	case errReadOnlyMode:
		return true
	}
	return false
}

// ReadOnlyTransaction reports whether a write was refused because its transaction is read-only.
func ReadOnlyTransaction(err error) bool { return Number(err) == errReadOnlyTx }
