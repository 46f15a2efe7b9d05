package move

import (
	"errors"

	"github.com/go-sql-driver/mysql"
)

// The server's error numbers.
const (
	accessDenied      = 1044
	unknownDatabase   = 1049
	tableExists       = 1050
	unknownThread     = 1094
	noSuchGrant       = 1141
	noSuchTable       = 1146
	noSuchKey         = 1176
	noFulltextKey     = 1191
	deadlock          = 1213
	noFulltextSupport = 1214
	wrongValue        = 1231
	notBaseTable      = 1347
	invalidView       = 1356 // what a fenced table gives
	noSuchDefiner     = 1449
	unknownEvent      = 1539
	notPartitioned    = 1747
	readOnlySchema    = 3989
	sequenceRunOut    = 4084
	notVersioned      = 4124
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
