package session

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

var errNamedArgument = errors.New("mysql: driver does not support the use of Named Parameters")

// Convert appends a call's arguments to values, as the driver converts them.
// They come from database/sql in named, or from the native API in plain. The
// errors read as those of database/sql and the driver do.
func (s *Session) Convert(values []driver.Value, named []driver.NamedValue, plain []any) ([]driver.Value, error) {
	for i := range len(named) + len(plain) {
		if named != nil {
			s.arg = named[i]
		} else if arg, ok := plain[i].(sql.NamedArg); ok {
			s.arg = driver.NamedValue{Name: arg.Name, Value: arg.Value}
		} else {
			s.arg = driver.NamedValue{Value: plain[i]}
		}
		if s.arg.Name != "" {
			return nil, errNamedArgument
		}
		if err := s.conn.CheckNamedValue(&s.arg); err != nil {
			return nil, fmt.Errorf("sql: converting argument $%d type: %w", i+1, err)
		}
		values = append(values, s.arg.Value)
	}
	s.arg.Value = nil
	return values, nil
}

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

func (p *Prepared) typeOf(v driver.Value) argType {
	switch v := v.(type) {
	case nil:
		return nullArg
	case int64:
		return intArg
	case string:
		return textType(v, stringArg, p.retypes)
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

func (p *Prepared) bytesType(b []byte) argType {
	if b == nil {
		return nullArg
	}
	return textType(b, bytesArg, p.retypes)
}

// textType is hugeArg for text that begins with a number of many digits, or with a
// long exponent.
func textType[T string | []byte](text T, plain argType, retypes bool) argType {
	digits, most := 0, 30
	for i := 0; retypes && i < len(text); i++ {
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

// accepts reports whether args agree with the types fixed so far. A wrong count
// is left for the run to report.
func (p *Prepared) accepts(args []driver.Value) bool {
	if len(args) != len(p.types) {
		return true
	}
	for i, fixed := range p.types {
		switch t := p.typeOf(args[i]); {
		case t == fixed:
		case t != nullArg && fixed != nullArg, p.retypes && p.ran && (t.numeric() || fixed.numeric()):
			return false
		}
	}
	return true
}

// Bind fixes the types that args are the first to give.
func (p *Prepared) Bind(args []driver.Value) error {
	if len(args) != len(p.types) {
		return fmt.Errorf("sql: expected %d arguments, got %d", len(p.types), len(args))
	}
	p.ran = true
	for i, fixed := range p.types {
		if fixed == nullArg {
			p.types[i] = p.typeOf(args[i])
		}
	}
	return nil
}
