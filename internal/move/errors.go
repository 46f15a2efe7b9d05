package move

import (
	"errors"

	"github.com/go-sql-driver/mysql"
)

// The server's error numbers.
const (
	unknownDatabase = 1049
	unknownThread   = 1094
	noSuchTable     = 1146
	deadlock        = 1213
	notBaseTable    = 1347
	unknownEvent    = 1539
	readOnlySchema  = 3989
	sequenceRunOut  = 4084
)

// InvalidView is the error that a fenced table gives.
const InvalidView = 1356

// FenceCheck is a statement that fails with FenceCheckFailed if the current schema is fenced, and otherwise does nothing.
const (
	FenceCheck = "SET sql_warnings=IF(EXISTS(SELECT 1 FROM information_schema.tables WHERE table_schema=DATABASE() AND table_name='" +
		recordTable + "'),2,@@sql_warnings)"
	FenceCheckFailed = 1231
)

// IsFence reports whether a fenced schema gives this error. Other causes give each of them too.
func IsFence(number uint16) bool {
	return number == InvalidView || number == notBaseTable || number == readOnlySchema || number == sequenceRunOut
}

// IsAbsence reports whether a server that has not got all of a schema gives this error.
func IsAbsence(number uint16) bool { return number == unknownDatabase || number == noSuchTable }

func number(err error) uint16 {
	var refusal *mysql.MySQLError
	if errors.As(err, &refusal) {
		return refusal.Number
	}
	return 0
}
