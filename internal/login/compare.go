package login

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/go-sql-driver/mysql"
)

// Hash is equal for logins that are [Login.Same], and does not show the password.
func (l *Login) Hash() [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", l.driver.User, l.driver.Passwd, l.driver.FormatDSN()))
}

// Same reports whether two logins are certain to behave alike, so that either's
// connections may serve the other. In doubt it says no.
func (l *Login) Same(other *Login) bool {
	a, b := l.driver, other.driver
	_, _ = a.Loc.String(), b.Loc.String() // time.Local is filled in at its first use
	// The hash covers the parameters and their order, and each dial encodes its attributes afresh.
	return l.Hash() == other.Hash() && sameTLS(a.TLS, b.TLS) &&
		sameFields(a, b, func(f reflect.StructField) bool {
			return !slices.Contains([]string{"TLS", "Params", "paramOrder", "encodedAttributes"}, f.Name)
		})
}

// SameSessions reports whether a connection that is already open under old may go
// on serving l. A new password, dial timeout or dial function does not matter to it.
func (l *Login) SameSessions(old *Login) bool {
	a, b := *l.driver, *old.driver
	a.Passwd, a.Timeout, b.Passwd, b.Timeout = "", 0, "", 0
	return a.FormatDSN() == b.FormatDSN() && sameTLS(a.TLS, b.TLS) && (a.DialFunc == nil) == (b.DialFunc == nil)
}

func sameTLS(a, b *tls.Config) bool {
	if a == nil || b == nil {
		return a == b
	}
	sameChain := func(x, y tls.Certificate) bool { return slices.EqualFunc(x.Certificate, y.Certificate, bytes.Equal) }
	return a.RootCAs.Equal(b.RootCAs) && slices.EqualFunc(a.Certificates, b.Certificates, sameChain) &&
		sameFields(a, b, func(f reflect.StructField) bool {
			return f.IsExported() && f.Name != "RootCAs" && f.Name != "Certificates"
		})
}

// sameFields goes by reflection, so that it also covers the driver's unexported
// options, and those that a later version adds.
func sameFields[T any](a, b *T, matters func(reflect.StructField) bool) bool {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if matters(f) && !sameValue(fieldOf(a, f), fieldOf(b, f)) {
			return false
		}
	}
	return true
}

func sameValue(a, b reflect.Value) bool {
	// Copies of one function value have the same bits. Two closures of the same code
	// do not, though reflect would give them one pointer.
	if bytes.Equal(bitsOf(a), bitsOf(b)) {
		return true
	}
	if a.Kind() == reflect.Interface { // such as a logger, whose insides are in use
		return a.Comparable() && b.Comparable() && a.Equal(b)
	}
	return reflect.DeepEqual(a.Interface(), b.Interface())
}

func bitsOf(v reflect.Value) []byte {
	return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size())
}

// fieldOf makes a field readable even if it is not exported.
func fieldOf[T any](s *T, f reflect.StructField) reflect.Value {
	return reflect.NewAt(f.Type, unsafe.Add(unsafe.Pointer(s), f.Offset)).Elem()
}

// beforeConnect returns cfg's hook, for which the driver has no accessor.
func beforeConnect(cfg *mysql.Config) connectHook {
	f, found := reflect.TypeFor[mysql.Config]().FieldByName("beforeConnect")
	if !found {
		return nil
	}
	hook, _ := fieldOf(cfg, f).Interface().(connectHook)
	return hook
}
