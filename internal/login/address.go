package login

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// What the driver fills in for a DSN that has no address.
const (
	stockTCPAddr  = "127.0.0.1:3306"
	stockUnixAddr = "/tmp/mysql.sock"
)

const maxAddrSize = 255 + len(":65535")

// IsUnset reports whether addr is empty, or what the driver puts in place of that.
func IsUnset(addr string) bool { return addr == "" || addr == stockTCPAddr || addr == stockUnixAddr }

func isTCP(network string) bool { return network == "tcp" || network == "tcp4" || network == "tcp6" }

// A host's name has a letter, so a bare port or a mistyped IP address is not one.
var hostSyntax = regexp.MustCompile(`^[\pL\pN_.-]*\pL[\pL\pN_.-]*$`)

// Address checks a server's address on the login's network, and adds a missing port.
func (l *Login) Address(addr string) (string, error) {
	switch {
	case addr == "":
		return "", errors.New("is missing; write host:port, or the path of a Unix socket")
	case len(addr) > maxAddrSize || strings.ContainsFunc(addr, unicode.IsControl):
		return "", notAnAddress(addr)
	case addr[0] == '/' || !isTCP(l.driver.Net):
		return addr, nil // only its dialer knows what another network's addresses look like
	}
	host, port, _ := net.SplitHostPort(WithPort(addr))
	if _, err := netip.ParseAddr(host); err != nil && !hostSyntax.MatchString(host) {
		return "", notAnAddress(addr)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", fmt.Errorf("the port of %s is not a number from 1 to 65535", Quote(host))
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func notAnAddress(addr string) error {
	return fmt.Errorf("%s is not an address; write host, host:port, [ipv6]:port or the absolute path of a Unix socket", Quote(addr))
}

// WithPort adds port 3306 to an address that has none.
func WithPort(addr string) string {
	if _, _, err := net.SplitHostPort(addr); err == nil {
		return addr
	}
	if strings.HasPrefix(addr, "[") && strings.HasSuffix(addr, "]") {
		addr = addr[1 : len(addr)-1]
	}
	return net.JoinHostPort(addr, "3306")
}
