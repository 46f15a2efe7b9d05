package login

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// Masked stands in place of a secret.
const Masked = "***"

// String returns the login as a DSN with its secrets masked.
func (l *Login) String() string {
	cfg := l.driver.Clone()
	cfg.RejectReadOnly = l.RejectReadOnly
	return Mask(cfg)
}

// Mask returns cfg as a DSN with its secrets masked.
func Mask(cfg *mysql.Config) string {
	cfg = cfg.Clone()
	if cfg.Passwd != "" {
		cfg.Passwd = Masked
	}
	for key := range cfg.Params {
		if isSecretParam(key) {
			cfg.Params[key] = Masked
		}
	}
	return strings.ReplaceAll(cfg.FormatDSN(), "=%2A%2A%2A", "="+Masked)
}

// isSecretParam is true of user variables, which is how a DSN carries a key for
// AES_DECRYPT, and of anything named like a secret.
func isSecretParam(key string) bool {
	name := strings.ToLower(key)
	return strings.Count(name, "@") == 1 || strings.Contains(name, "pass") || strings.Contains(name, "pwd") ||
		strings.Contains(name, "secret") || strings.Contains(name, "token")
}

// Quote quotes a user's text for an error. It cuts long text short, and hides
// what may be a DSN in the wrong place.
func Quote(text string) string {
	const most = 80
	if MayBeDSN(text) {
		return "the value (not shown, as it may hold a password)"
	}
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "..."
	}
	return strconv.Quote(text)
}

// MayBeDSN reports whether text looks as if it could hold user:password@, or a password as other clients' connection strings do.
func MayBeDSN(text string) bool {
	_, afterColon, _ := strings.Cut(text, ":")
	return strings.Contains(afterColon, "@") || namedPassword.MatchString(text)
}

var namedPassword = regexp.MustCompile(`(?i)(password|pwd)\s*=`)
