package stmtcache

import (
	"database/sql/driver"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caelus/caelus/internal/transport"
)

// An argType is an argument's Go type after conversion. MySQL converts a value
// to the type that its parameter had in an earlier run, so a statement is only
// ever run with the types of its first.
type argType uint8

const (
	nullArg argType = iota // fixes no type
	intArg
	uintArg
	floatArg
	boolArg
	hugeArg // text that a numeric parameter could hold only as a float
	stringArg
	bytesArg
	timeArg
	otherArg
)

func (t argType) numeric() bool { return intArg <= t && t <= hugeArg }

func (p *Statement) typeOf(v driver.Value) argType {
	switch v := v.(type) {
	case nil:
		return nullArg
	case int64:
		return intArg
	case string:
		return textType(v, stringArg, p.keepsTypes)
	case uint64:
		return uintArg
	case float64:
		return floatArg
	case bool:
		return boolArg
	case time.Time:
		return timeArg
	case []byte:
		return p.bytesType(v)
	case json.RawMessage:
		return p.bytesType(v)
	}
	return otherArg
}

func (p *Statement) bytesType(b []byte) argType {
	if b == nil {
		return nullArg
	}
	return textType(b, bytesArg, p.keepsTypes)
}

// textType is hugeArg for text that begins with a number of many digits, or with a
// long exponent.
func textType[T string | []byte](text T, plain argType, keepsTypes bool) argType {
	digits, most := 0, 30
	for i := 0; keepsTypes && i < len(text); i++ {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
			if digits++; digits > most {
				return hugeArg
			}
		case (c == 'e' || c == 'E') && digits > 0 && most > 1:
			digits, most = 0, 1
		case c != '.' && (digits > 0 || c != '+' && c != '-' && c > ' '):
			return plain
		}
	}
	return plain
}

// Types returns a hash of the arguments' types.
func Types(args []driver.Value) (hash uint64) {
	p := Statement{keepsTypes: true}
	for _, arg := range args {
		hash = hash*0x100000001b3 + uint64(p.typeOf(arg)) + 1
		if text, ok := arg.(string); ok && len(text) < 32 && strings.Trim(text, "+-0123456789.") == "" { // MySQL types these by their value
			hash += uint64(1+strings.Count(text, ".")) << 8
		}
	}
	return hash
}

// accepts reports whether args agree with the types fixed so far. A wrong count
// is left for the run to report.
func (p *Statement) accepts(args []driver.Value) bool {
	if len(args) != len(p.types) {
		return true
	}
	for i, fixed := range p.types {
		switch t := p.typeOf(args[i]); {
		case t == fixed:
		case t != nullArg && fixed != nullArg, p.keepsTypes && p.ran && (t.numeric() || fixed.numeric()):
			return false
		}
	}
	return true
}

// Bind fixes the types that args are the first to give.
func (p *Statement) Bind(args []driver.Value) {
	p.ran = true
	for i, fixed := range p.types {
		if fixed == nullArg {
			p.types[i] = p.typeOf(args[i])
		}
	}
}

// The protocol's numbers for the types that MySQL gives to parameters.
const (
	timestampParam = 7
	dateParam      = 10
	timeParam      = 11
	datetimeParam  = 12
	jsonParam      = 245
	longTextParam  = 251
	textParam      = 253

	// unicodeLength is the length of a text parameter whose character set holds all of Unicode.
	unicodeLength = 65532
)

// survivesMigration reports whether args would reach their columns as they do in
// a new statement, whatever has become of those columns since this one was prepared.
//
// MySQL first converts each argument to the type that its parameter had then. That
// is harmless only where it changes nothing: "00420" would become 420 on its way
// to a column that is no longer an INT, and a time would lose its fraction.
func (p *Statement) survivesMigration(args []driver.Value) bool {
	if !p.keepsTypes || len(args) != len(p.types) {
		return true
	}
	if len(p.Stmt.Params) != len(args) { // the server has not said
		return false
	}
	for i, param := range p.Stmt.Params {
		var unchanged bool
		switch v := args[i].(type) {
		case nil:
			unchanged = true
		case string:
			unchanged = takesText(param, v)
		case []byte:
			unchanged = v == nil || takesText(param, v)
		case json.RawMessage:
			unchanged = v == nil || takesText(param, []byte(v))
		case time.Time: // the driver sends it as text
			unchanged = takesText(param, "")
		default: // a number keeps its own type, unless it is read as a time
			unchanged = param.Type != timestampParam && param.Type != dateParam && param.Type != timeParam && param.Type != datetimeParam
		}
		if !unchanged {
			return false
		}
	}
	return true
}

func takesText[T string | []byte](param transport.Param, text T) bool {
	switch {
	case param.Type == jsonParam:
		return true
	case param.Type != textParam && param.Type != longTextParam:
		return false
	case param.Binary, param.Length == unicodeLength:
		return true
	}
	for i := range len(text) { // a narrower character set leaves only ASCII as it is
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
