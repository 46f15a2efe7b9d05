package config

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-sql-driver/mysql"
)

// A login is all that a dial needs but the address.
type login struct {
	*source
	passwordFile string
	credentials  func(ctx context.Context, addr string) (user, password string, err error)
}

// Driver returns a fresh driver configuration for one dial to addr, with the
// credentials as they are now.
func (h *HostPlan) Driver(ctx context.Context, addr string) (*mysql.Config, error) {
	cfg := h.login.driver.Clone()
	cfg.Addr, cfg.Timeout, cfg.InterpolateParams = addr, h.DialTimeout, h.ClientPrepare
	if isTCP(cfg.Net) && strings.HasPrefix(addr, "/") {
		cfg.Net = "unix"
	}
	if cfg.TLS != nil && cfg.TLS.ServerName == "" && !cfg.TLS.InsecureSkipVerify {
		cfg.TLS.ServerName, _, _ = net.SplitHostPort(addr) // a socket has no name
	}
	switch l := h.login; {
	case l.credentials != nil:
		user, password, err := l.credentials(ctx, addr)
		if err != nil {
			return nil, fmt.Errorf("credentials callback: %w", err)
		}
		cfg.User, cfg.Passwd = cmp.Or(user, cfg.User), password
	case l.passwordFile != "":
		text, err := readAtMost(l.passwordFile, maxPasswordSize, "64 KB")
		if err != nil {
			return nil, fmt.Errorf("password_file: %w", err)
		}
		cfg.Passwd = strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n")
	}
	return cfg, nil
}

func readAtMost(path string, limit int64, limitText string) ([]byte, error) {
	file, err := os.Open(path)
	if unopened := (*fs.PathError)(nil); errors.As(err, &unopened) && mayBeDSN(path) {
		unopened.Path = "the path (not shown, as it looks like a DSN)"
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, limitText)
	}
	return text, err
}

// SameSessions reports whether connections dialled under old may go on serving
// h. A new password or dial timeout does not matter to an open connection.
// Functions cannot be compared, so only adding or removing one counts.
func (h *HostPlan) SameSessions(old *HostPlan) bool {
	a, b := h.login.driver, old.login.driver
	return h.ClientPrepare == old.ClientPrepare && h.BehindProxy == old.BehindProxy &&
		h.SchemaRole == old.SchemaRole && h.AdminRole == old.AdminRole && h.AutocommitGroups == old.AutocommitGroups &&
		sessionDSN(a) == sessionDSN(b) &&
		sameTLS(a.TLS, b.TLS) &&
		(a.DialFunc == nil) == (b.DialFunc == nil) &&
		(h.OnConnect == nil) == (old.OnConnect == nil) &&
		(h.login.credentials == nil) == (old.login.credentials == nil)
}

func sessionDSN(cfg *mysql.Config) string {
	session := *cfg
	session.Passwd, session.Timeout = "", 0
	return session.FormatDSN()
}

func sameTLS(a, b *tls.Config) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.ServerName == b.ServerName && a.InsecureSkipVerify == b.InsecureSkipVerify &&
		a.MinVersion == b.MinVersion && a.RootCAs.Equal(b.RootCAs) &&
		slices.EqualFunc(a.Certificates, b.Certificates, func(x, y tls.Certificate) bool {
			return slices.EqualFunc(x.Certificate, y.Certificate, bytes.Equal)
		})
}

func isTCP(network string) bool { return network == "tcp" || network == "tcp4" || network == "tcp6" }

// A host's name has a letter, so a bare port or a mistyped IP address is not one.
var hostSyntax = regexp.MustCompile(`^[\pL\pN_.-]*\pL[\pL\pN_.-]*$`)

// address checks a host's or a replica's address, and adds a missing port.
func (l *login) address(addr string) (string, error) {
	switch {
	case addr == "":
		return "", errors.New("is missing; write host:port, or the path of a Unix socket")
	case len(addr) > maxHostName+len(":65535") || strings.ContainsFunc(addr, unicode.IsControl):
		return "", notAnAddress(addr)
	case addr[0] == '/' || !isTCP(l.driver.Net):
		return addr, nil // only its dialer knows what another network's addresses look like
	}
	full := withPort(addr)
	host, port, _ := net.SplitHostPort(full)
	if _, err := netip.ParseAddr(host); err != nil && !hostSyntax.MatchString(host) {
		return "", notAnAddress(addr)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", fmt.Errorf("the port of %s is not a number from 1 to 65535", shown(host))
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func notAnAddress(addr string) error {
	return fmt.Errorf("%s is not an address; write host, host:port, [ipv6]:port or the absolute path of a Unix socket", shown(addr))
}

func withPort(addr string) string {
	if _, _, err := net.SplitHostPort(addr); err == nil {
		return addr
	}
	if strings.HasPrefix(addr, "[") && strings.HasSuffix(addr, "]") {
		addr = addr[1 : len(addr)-1]
	}
	return net.JoinHostPort(addr, "3306")
}
