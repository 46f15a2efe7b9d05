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
	"time"

	"github.com/caelus/caelus/internal/login"
)

const (
	defaultDialTimeout = 10 * time.Second
	autoBase           = 16 // where max_conns: auto starts
)

// A level is what the fleet, or one host, says for itself.
type level struct {
	owner
	direct Settings      // what it sets outside its DSN
	source *source       // nil if it has neither DSN nor MySQL
	limits *schemaLimits // nil if it has none
}

// newLevel adds the names in the level's schema_limits to limited.
func newLevel(o owner, s Settings, limited *int) (l level, err error) {
	l = level{owner: o, direct: s}
	l.direct.Keys = nil
	for _, key := range slices.Sorted(maps.Keys(s.Keys)) {
		if err := l.direct.parse(key, s.Keys[key]); err != nil {
			return l, o.wrong(key, fmt.Errorf("%s %w", shown(s.Keys[key]), err))
		}
	}
	if s.DSN != "" || s.MySQL != nil {
		if l.source, err = fleetSource(s); err != nil {
			return l, o.wrong("dsn", err)
		}
		for _, param := range l.source.params.describe() {
			if direct := l.direct.text(param.Name); direct != "" && direct != param.Value {
				return l, o.wrong(param.Name, fmt.Errorf("is %s, but a parameter of the dsn makes it %s; keep one", shown(direct), shown(param.Value)))
			}
		}
	}
	all := l.all()
	if all.Keys["password_file"] != "" && s.Credentials != nil {
		return l, o.wrong("password_file", errors.New("the callback Credentials is set as well; keep one"))
	}
	if l.limits, err = expandLimits(all.SchemaLimits, limited); err != nil {
		return l, o.wrong(limitsKey, err)
	}
	return l, nil
}

// all returns a copy of the level's settings, with its DSN's pool_ parameters.
func (l level) all() Settings {
	if l.source == nil {
		return l.direct.over(Settings{})
	}
	return l.direct.over(l.source.params)
}

// resolve returns the plan of a host's level on top of the fleet's.
func (l level) resolve(shared level) (h *HostPlan, err error) {
	own, src := l.all(), cmp.Or(l.source, shared.source)
	if l.source != nil {
		shared.source = nil // replaced whole, with its parameters
		if len(shared.direct.SchemaLimits) == 0 {
			shared.limits = nil
		}
	}
	inherited := shared.all()
	h = &HostPlan{credentials: inherited.Credentials}
	h.limits = slices.DeleteFunc([]*schemaLimits{l.limits, shared.limits}, func(s *schemaLimits) bool { return s == nil })
	if own.Keys["password_file"] != "" || own.Credentials != nil || l.source != nil && l.source.HasPassword {
		h.credentials = own.Credentials
		delete(inherited.Keys, "password_file")
	}
	if own.Keys["schema_role"] == none {
		delete(inherited.Keys, "admin_role") // a host that opts out of the fleet's roles opts out of both
	}
	if own.OnConnect == nil {
		own.OnConnect = inherited.OnConnect
	}
	if hook := own.OnConnect; hook != nil {
		h.OnConnect = func(ctx context.Context, conn NewConn) error { return hook(login.WithoutValues(ctx), conn) }
	}
	if src == nil && h.credentials == nil {
		return nil, theFleet.wrong("dsn", errors.New("is missing; add one such as app:${DB_PASSWORD}@/"))
	}
	if src == nil {
		src, _ = fleetSource(Settings{}) // the driver's defaults
	}
	h.login, h.keys = src.Login, own.over(inherited).Keys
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
func (l level) checkTogether(h *HostPlan) error {
	for _, most := range []struct {
		key   string
		value int
	}{{"max_conns", h.MaxConns}, {"max_idle", h.MaxIdle}, {"total_conns", cmp.Or(h.TotalConns, maxCount)}} {
		if h.MinConns > most.value {
			return l.blame(fmt.Errorf("min_conns %d is above %s %d; lower the one or raise the other", h.MinConns, most.key, most.value), "min_conns", most.key)
		}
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
func (l level) blame(err error, keys ...string) error {
	own := l.all()
	for _, key := range keys {
		if own.Keys[key] != "" {
			return l.wrong(key, err)
		}
	}
	if l.source != nil {
		return l.wrong("dsn", err)
	}
	return theFleet.wrong(keys[0], err)
}
