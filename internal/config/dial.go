package config

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/login"
)

// Driver returns a fresh driver configuration for one dial to addr, with the
// credentials as they are now.
func (h *HostPlan) Driver(ctx context.Context, addr string) (*mysql.Config, error) {
	cfg := h.login.At(addr)
	cfg.Timeout, cfg.InterpolateParams = h.DialTimeout, h.ClientPrepare
	switch {
	case h.credentials != nil:
		user, password, err := h.credentials(login.WithoutValues(ctx), addr)
		if err != nil {
			return nil, fmt.Errorf("credentials callback: %w", err)
		}
		cfg.User, cfg.Passwd = cmp.Or(user, cfg.User), password
	case h.PasswordFile != "":
		text, err := readAtMost(h.PasswordFile, 64<<10, "64 KB")
		if err != nil {
			return nil, fmt.Errorf("password_file: %w", err)
		}
		cfg.Passwd = strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n")
	}
	return cfg, nil
}

// SameSessions reports whether connections dialled under old may go on serving h.
// Of the callbacks, only adding or removing one counts.
func (h *HostPlan) SameSessions(old *HostPlan) bool {
	return h.login.SameSessions(old.login) && h.ClientPrepare == old.ClientPrepare && h.BehindProxy == old.BehindProxy &&
		h.SchemaRole == old.SchemaRole && h.AdminRole == old.AdminRole && h.AutocommitGroups == old.AutocommitGroups &&
		(h.OnConnect == nil) == (old.OnConnect == nil) && (h.credentials == nil) == (old.credentials == nil)
}
