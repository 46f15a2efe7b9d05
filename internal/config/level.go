package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"time"
)

const (
	defaultDialTimeout = 10 * time.Second
	autoBase           = 16 // where max_conns: auto starts
)

// A level is what the fleet, or one host, says for itself.
type level struct {
	owner
	keys Settings // what it sets directly
	dsn  *source  // nil if it has neither DSN nor MySQL

	limits *schemaLimits // nil if it has none
}

// newLevel adds the names in the level's schema_limits to limited.
func newLevel(o owner, s Settings, limited *int) (level, error) {
	for _, row := range table {
		if err := row.field.check(&s); err != nil {
			return level{}, o.wrong(row.name, err)
		}
	}
	s.SchemaLimits = maps.Clone(s.SchemaLimits)
	l := level{owner: o, keys: s}
	var err error
	switch {
	case s.DSN != "" && s.MySQL != nil:
		err = errors.New("both DSN and MySQL are set; keep one")
	case s.DSN != "":
		l.dsn, err = fleetSource(s.DSN)
	case s.MySQL != nil:
		l.dsn, err = driverSource(s.MySQL)
	}
	if err != nil {
		return level{}, o.wrong("dsn", err)
	}
	if l.limits, err = expandLimits(l.all().SchemaLimits, limited); err != nil {
		return level{}, o.wrong(schemaLimitsKey, err)
	}
	return l, l.checkAgreement()
}

// checkAgreement refuses a level that says one thing in two ways.
func (l level) checkAgreement() error {
	all := l.all()
	if all.PasswordFile != "" && all.Credentials != nil {
		return l.wrong("password_file", errors.New("the callback Credentials is set as well; keep one"))
	}
	if l.dsn == nil {
		return nil
	}
	for _, row := range table {
		if key, param := row.field.text(&l.keys), row.field.text(&l.dsn.params); key != "" && param != "" && key != param {
			return l.wrong(row.name, fmt.Errorf("is %s, but a parameter of the dsn makes it %s; keep one", shown(key), shown(param)))
		}
	}
	return nil
}

// all returns the level's keys together with its DSN's pool_ parameters.
func (l level) all() Settings {
	s := l.keys
	if l.dsn != nil {
		inherit(&s, &l.dsn.params)
	}
	return s
}

// over resolves a host's level on top of the fleet's.
func (l level) over(shared level) (*HostPlan, error) {
	s, dsn := l.all(), cmp.Or(l.dsn, shared.dsn)
	if l.dsn != nil {
		shared.dsn = nil // replaced whole, with its parameters
		if len(shared.keys.SchemaLimits) == 0 {
			shared.limits = nil
		}
	}
	inherited := shared.all()
	if s.PasswordFile != "" || s.Credentials != nil || l.dsn != nil && l.dsn.driver.Passwd != "" {
		inherited.PasswordFile = ""
	} else {
		s.Credentials = inherited.Credentials
	}
	if s.OnConnect == nil {
		s.OnConnect = inherited.OnConnect
	}
	inherit(&s, &inherited)

	if dsn == nil {
		if s.Credentials == nil {
			return nil, theFleet.wrong("dsn", errors.New("is missing; add one such as app:${DB_PASSWORD}@/"))
		}
		dsn = emptySource()
	}
	return l.finish(s, dsn, shared.limits)
}

// finish applies the defaults and checks the settings against each other.
func (l level) finish(s Settings, dsn *source, fleetLimits *schemaLimits) (*HostPlan, error) {
	h := &HostPlan{OnConnect: s.OnConnect}
	inherit(&h.settings, &s)
	inherit(&h.settings, &defaults)
	if most := h.settings.MaxConns; most != Auto && (h.settings.MaxIdle == Auto || h.settings.MaxIdle > most) {
		h.settings.MaxIdle = most
	}
	if strings.EqualFold(l.all().SchemaRole, none) && l.all().AdminRole == "" {
		h.settings.AdminRole = none // a host that opts out of the fleet's roles opts out of both
	}
	h.Values = valuesOf(&h.settings)
	for _, limits := range []*schemaLimits{l.limits, fleetLimits} {
		if limits != nil {
			h.limits = append(h.limits, limits)
		}
	}
	h.RetryReadOnly = dsn.rejectReadOnly
	h.DialTimeout = cmp.Or(max(dsn.driver.Timeout, 0), defaultDialTimeout)

	switch {
	case h.MinConns > h.MaxConns:
		return nil, l.blame(fmt.Errorf("min_conns %d is above max_conns %d; lower the one or raise the other", h.MinConns, h.MaxConns),
			"min_conns", "max_conns")
	case h.MinConns > h.MaxIdle:
		return nil, l.blame(fmt.Errorf("min_conns %d is above max_idle %d; lower the one or raise the other", h.MinConns, h.MaxIdle),
			"min_conns", "max_idle")
	case h.TotalConns > 0 && h.MinConns > h.TotalConns:
		return nil, l.blame(fmt.Errorf("min_conns %d is above total_conns %d; lower the one or raise the other", h.MinConns, h.TotalConns),
			"min_conns", "total_conns")
	case h.ClientPrepare && dsn.unsafeCharset:
		return nil, l.blame(errUnsafeCharset, "prepare")
	}
	if key, err := h.checkRoles(dsn.driver); err != nil {
		return nil, l.blame(err, key)
	}
	h.login = &login{source: dsn, credentials: s.Credentials}
	if s.PasswordFile != "" {
		// The process may change its directory between dials.
		path, err := filepath.Abs(s.PasswordFile)
		if err != nil {
			return nil, l.blame(err, "password_file")
		}
		h.login.passwordFile, h.settings.PasswordFile = path, path
	}
	return h, nil
}

// blame places err at the first of the keys that this host sets, else at its
// DSN, else at the fleet's.
func (l level) blame(err error, keys ...string) error {
	own := l.all()
	for _, key := range keys {
		if row, _ := findSetting(key); row.field.text(&own) != "" {
			return l.wrong(key, err)
		}
	}
	if l.dsn != nil {
		return l.wrong("dsn", err)
	}
	return theFleet.wrong(keys[0], err)
}

func valuesOf(s *Settings) Values {
	v := Values{
		MaxConns:          s.MaxConns,
		MinConns:          zeroIfOff(s.MinConns),
		MaxIdle:           zeroIfOff(s.MaxIdle),
		MaxConnsPerSchema: zeroIfOff(s.MaxConnsPerSchema),
		StatementCache:    zeroIfOff(s.StatementCache),
		AcquireTimeout:    zeroIfOff(s.AcquireTimeout),
		QueryTimeout:      zeroIfOff(s.QueryTimeout),
		IdleTimeout:       zeroIfOff(s.IdleTimeout),
		MaxLifetime:       zeroIfOff(s.MaxLifetime),
		Keepalive:         zeroIfOff(s.Keepalive),
		LeakThreshold:     zeroIfOff(s.LeakThreshold),
		MaxReplicaLag:     zeroIfOff(s.MaxReplicaLag),
		ClientPrepare:     s.Prepare == PrepareClient,
		StrictSessions:    s.StrictSessions == On,
		ReplicaFallback:   s.ReplicaFallback == On,
		FollowPrimary:     s.FollowPrimary == On,
		BehindProxy:       s.BehindProxy,
		ResetSessions:     s.ResetSessions,
		TotalConns:        zeroIfOff(s.TotalConns),
		AutocommitGroups:  s.AutocommitGroups == On,
	}
	if s.MaxConns == Auto {
		v.AutoMaxConns, v.MaxConns = true, max(autoBase, v.MinConns)
	}
	if s.MaxIdle == Auto {
		v.MaxIdle = maxCount
	}
	if !strings.EqualFold(s.SchemaRole, none) {
		v.SchemaRole = s.SchemaRole
	}
	if !strings.EqualFold(s.AdminRole, none) {
		v.AdminRole = s.AdminRole
	}
	if !strings.EqualFold(s.Heartbeat, ping) {
		v.Heartbeat = s.Heartbeat
	}
	return v
}

func zeroIfOff[T int | time.Duration](v T) T {
	if v == Off {
		return 0
	}
	return v
}
