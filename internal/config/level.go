package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/login"
	"github.com/caelus/caelus/internal/placement"
	"github.com/caelus/caelus/internal/suggest"
)

const (
	defaultDialTimeout = 10 * time.Second
	autoBase           = 16 // where max_conns: auto starts
	paramPrefix        = "pool_"
)

// A level is what the fleet, one host or a drop-in handle says for itself.
type level struct {
	owner
	Settings                   // normalized, with its DSN's pool_ parameters among them
	login    *login.Login      // nil if it has neither DSN nor MySQL
	limits   *placement.Limits // nil if it has none

	// withoutDSN is what the fleet passes on to a host whose own DSN replaces the fleet's.
	withoutDSN *level
}

func newFleetLevel(s Settings, limited *int) (*level, error) {
	l, err := newLevel(theFleet, s, limited)
	if err != nil {
		return nil, err
	}
	s.DSN, s.MySQL = "", nil
	l.withoutDSN, err = newLevel(theFleet, s, new(int))
	return l, err
}

// newLevel adds the names in the level's schema_limits to limited.
func newLevel(o owner, s Settings, limited *int) (*level, error) {
	l := &level{owner: o, Settings: Settings{Credentials: s.Credentials, OnConnect: s.OnConnect}}
	if err := l.readFleetLogin(s); err != nil {
		return nil, o.wrong("dsn", err)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Keys)) {
		if err := l.parse(key, s.Keys[key]); err != nil {
			return nil, o.wrong(key, fmt.Errorf("%s %w", shown(s.Keys[key]), err))
		}
	}
	if l.Keys["password_file"] != "" && s.Credentials != nil {
		return nil, o.wrong("password_file", errors.New("the callback Credentials is set as well; keep one"))
	}
	if err := l.expandLimits(s.SchemaLimits, limited); err != nil {
		return nil, o.wrong(limitsKey, err)
	}
	return l, nil
}

// readFleetLogin reads a DSN or a *mysql.Config that is to serve many addresses and schemas.
func (l *level) readFleetLogin(s Settings) error {
	if s.MySQL != nil {
		switch {
		case s.DSN != "":
			return errors.New("both DSN and MySQL are set; keep one")
		case !login.IsUnset(s.MySQL.Addr):
			return errors.New("MySQL.Addr is set; clear it and give the address as a host's Addr")
		case s.MySQL.DBName != "":
			return errors.New("MySQL.DBName is set; clear it and list the schema in a host's Schemas")
		}
		return l.setLogin(login.Copy(s.MySQL, l.setParam))
	}
	dsn, err := login.Split(s.DSN)
	switch {
	case err != nil || s.DSN == "":
		return err
	case strings.Contains(dsn.Schema, "@"):
		return login.ErrNoSlash
	case dsn.Addr != "":
		return errors.New("has an address; write it as user:password@/ and give the address as a host's addr")
	case dsn.Schema != "":
		return errors.New("has a schema; write it as user:password@/ and list the schema in a host's schemas")
	}
	return l.setLogin(dsn.Login(l.setParam))
}

// setLogin takes the results of parsing a login with [level.setParam].
func (l *level) setLogin(parsed *login.Login, err error) error {
	l.login = parsed
	if err != nil || !parsed.InterpolateParams {
		return err
	}
	if l.Keys["prepare"] == "server" {
		return errors.New("interpolateParams=true contradicts pool_prepare=server; keep one")
	}
	l.Set("prepare", "client")
	return nil
}

func (l *level) setParam(param, value string) error {
	key, prefixed := strings.CutPrefix(param, paramPrefix)
	if !prefixed || !isSetting(key) {
		return fmt.Errorf("unknown parameter %s; did you mean %s?", shown(param), suggest.Nearest(param, settingNames(paramPrefix)))
	}
	if err := l.parse(key, strings.TrimSpace(value)); err != nil {
		return fmt.Errorf("%s: %s %w", param, shown(value), err)
	}
	return nil
}

// over returns the plan of a host's level on top of the fleet's.
func (l *level) over(shared *level) (h *HostPlan, err error) {
	if l.login != nil {
		shared = cmp.Or(shared.withoutDSN, shared)
	}
	h = &HostPlan{login: cmp.Or(l.login, shared.login), credentials: shared.Credentials, keys: Keys{}}
	maps.Copy(h.keys, shared.Keys)
	if l.Keys["password_file"] != "" || l.Credentials != nil || l.login != nil && l.login.HasPassword {
		h.credentials = l.Credentials
		delete(h.keys, "password_file")
	}
	if l.Keys["schema_role"] == none {
		delete(h.keys, "admin_role") // a host that opts out of the fleet's roles opts out of both
	}
	maps.Copy(h.keys, l.Keys)
	for _, from := range []*level{l, shared} {
		if hook := from.OnConnect; hook != nil && h.OnConnect == nil {
			h.OnConnect = func(ctx context.Context, conn NewConn) error { return hook(login.WithoutValues(ctx), conn) }
		}
		if from.limits != nil {
			h.limitEntries, h.limits = append(h.limitEntries, from.SchemaLimits), append(h.limits, from.limits)
		}
	}
	if h.login == nil && h.credentials == nil {
		return nil, theFleet.wrong("dsn", errors.New("is missing; add one such as app:${DB_PASSWORD}@/"))
	}
	if h.login == nil {
		h.login, _ = login.DSN{}.Login(nil) // the driver's defaults
	}
	if path := h.keys["password_file"]; path != "" {
		// The process may change its directory between dials.
		if h.keys["password_file"], err = filepath.Abs(path); err != nil {
			return nil, l.blame(err, "password_file")
		}
	}
	h.fillValues()
	return h, l.checkTogether(h)
}

// fillValues adds the defaults to h.keys, and sets h.Values from them.
func (h *HostPlan) fillValues() {
	values := reflect.ValueOf(&h.Values).Elem()
	for _, row := range table {
		text := cmp.Or(h.keys[row.key], row.fallback)
		h.keys[row.key] = text
		if row.field.Type == reflect.TypeFor[string]() && text == row.fallback {
			continue // such a default, as none or ping, is a word for no text
		}
		row.store(values.FieldByIndex(row.field.Index), text, 0)
	}
	h.RetryReadOnly, h.DialTimeout = h.login.RejectReadOnly, cmp.Or(max(h.login.Timeout, 0), defaultDialTimeout)
	if h.MaxIdle == Auto {
		h.MaxIdle = maxCount
	}
	if h.MaxConns == Auto {
		h.AutoMaxConns, h.MaxConns = true, max(autoBase, h.MinConns)
	} else if h.MaxIdle > h.MaxConns {
		h.MaxIdle, h.keys["max_idle"] = h.MaxConns, h.keys["max_conns"]
	}
}

// checkTogether checks a host's settings against each other.
func (l *level) checkTogether(h *HostPlan) error {
	for _, most := range []struct {
		key   string
		value int
	}{{"max_conns", h.MaxConns}, {"max_idle", h.MaxIdle}, {"total_conns", cmp.Or(h.TotalConns, maxCount)}} {
		if h.MinConns > most.value {
			return l.blame(fmt.Errorf("min_conns %d is above %s %d; lower the one or raise the other", h.MinConns, most.key, most.value), "min_conns", most.key)
		}
	}
	if h.TotalConns == 1 {
		return l.blame(errors.New("must be at least 2, for a connection and the control connection that stops its statements"), "total_conns")
	}
	if h.ClientPrepare && h.login.UnsafeCharset {
		return l.blame(login.ErrUnsafeCharset, "prepare")
	}
	if key, err := h.checkRoles(h.login.MultiStatements); err != nil {
		return l.blame(err, key)
	}
	return nil
}

// blame places err at the first of the keys that this host sets, else at its
// DSN, else at the fleet's.
func (l *level) blame(err error, keys ...string) error {
	for _, key := range keys {
		if l.Keys[key] != "" {
			return l.wrong(key, err)
		}
	}
	if l.login != nil {
		return l.wrong("dsn", err)
	}
	return theFleet.wrong(keys[0], err)
}
