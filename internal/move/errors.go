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
	wrongValue      = 1231
	notBaseTable    = 1347
	invalidView     = 1356 // what a fenced table gives
	unknownEvent    = 1539
	readOnlySchema  = 3989
	sequenceRunOut  = 4084
)

// IsFence reports whether a fenced schema gives this error. Other causes give each of them too.
func IsFence(number uint16) bool {
	return number == invalidView || number == notBaseTable || number == readOnlySchema || number == sequenceRunOut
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
