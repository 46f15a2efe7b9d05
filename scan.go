package caelus

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

func scan(dest any, value driver.Value) error {
	switch d := dest.(type) {
	case sql.Scanner:
		return d.Scan(value)
	case *string:
		if b, ok := value.([]byte); ok && d != nil {
			*d = string(b)
			return nil
		}
		return convert(d, value)
	case *[]byte:
		return scanBytes(d, value)
	case *int:
		if n, ok := value.(int64); ok && d != nil && int64(int(n)) == n {
			*d = int(n)
			return nil
		}
		return convert(d, value)
	case *int8:
		return convert(d, value)
	case *int16:
		return convert(d, value)
	case *int32:
		return convert(d, value)
	case *int64:
		return convert(d, value)
	case *uint:
		return convert(d, value)
	case *uint8:
		return convert(d, value)
	case *uint16:
		return convert(d, value)
	case *uint32:
		return convert(d, value)
	case *uint64:
		return convert(d, value)
	case *float32:
		return convert(d, value)
	case *float64:
		return convert(d, value)
	case *bool:
		return convert(d, value)
	case *time.Time:
		return convert(d, value)
	}
	return fmt.Errorf("cannot scan into %T; use a pointer to a basic type or a time.Time, or a sql.Scanner", dest)
}

var errNilDestination = errors.New("the destination is a nil pointer")

// convert reaches database/sql's conversions through sql.Null, which exports them.
func convert[T any](dest *T, value driver.Value) error {
	if dest == nil {
		return errNilDestination
	}
	if v, ok := value.(T); ok {
		*dest = v
		return nil
	}
	if value == nil {
		return fmt.Errorf("cannot scan NULL into %T; use a sql.Null", dest)
	}
	var n sql.Null[T]
	if err := n.Scan(value); err != nil {
		return err
	}
	*dest = n.V
	return nil
}

// scanBytes always copies, since value lies in the driver's buffer. NULL is nil.
func scanBytes(dest *[]byte, value driver.Value) error {
	if dest == nil {
		return errNilDestination
	}
	var n sql.Null[[]byte]
	if err := n.Scan(value); err != nil {
		return err
	}
	*dest = n.V
	return nil
}
