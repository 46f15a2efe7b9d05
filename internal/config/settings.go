package config

import (
	"fmt"
	"time"
)

// A setting is one row of the table that YAML keys, pool_ parameters,
// validation and the reference in the docs all follow.
type setting struct {
	name     string
	fallback string // the default, as the file would spell it
	field    field
	meaning  string
}

const noDefault = ""

var table = []setting{
	{"max_conns", "auto",
		bind(count{auto: true}, func(s *Settings) *int { return &s.MaxConns }),
		"The most connections to one server, over all its schemas. Dials and closes in progress count. `auto` is 16, and more while callers wait and the server has room."},
	{"total_conns", "none",
		bind(count{off: "none"}, func(s *Settings) *int { return &s.TotalConns }),
		"Under `caelusetcd`, the most connections to one server from all members together."},
	{"min_conns", "0",
		bind(count{off: "0"}, func(s *Settings) *int { return &s.MinConns }),
		"Connections kept open to each server. At most `max_conns` and `max_idle`."},
	{"max_idle", "auto",
		bind(count{off: "0", auto: true}, func(s *Settings) *int { return &s.MaxIdle }),
		"A connection returned beyond this many idle ones is closed. `auto` follows `max_conns`."},
	{"max_conns_per_schema", "none",
		bind(count{off: "none"}, func(s *Settings) *int { return &s.MaxConnsPerSchema }),
		"The most connections that one schema may borrow at once."},
	{schemaLimitsKey, "none",
		limitsField{},
		"Overrides `max_conns_per_schema` for some schemas. A name wins over a pattern, and a host's entries add to the fleet's."},
	{"acquire_timeout", "10s",
		bind(duration{}, func(s *Settings) *time.Duration { return &s.AcquireTimeout }),
		"The longest wait for a connection. A sooner context deadline wins."},
	{"query_timeout", "none",
		bind(duration{}, func(s *Settings) *time.Duration { return &s.QueryTimeout }),
		"The longest that a statement may run, reading its rows included."},
	{"idle_timeout", "10m",
		bind(duration{}, func(s *Settings) *time.Duration { return &s.IdleTimeout }),
		"Closes connections above `min_conns` that have been idle for so long."},
	{"max_lifetime", "30m",
		bind(duration{}, func(s *Settings) *time.Duration { return &s.MaxLifetime }),
		"Replaces connections of about this age, with jitter."},
	{"keepalive", "1m",
		bind(duration{}, func(s *Settings) *time.Duration { return &s.Keepalive }),
		"The interval between heartbeats on an idle connection, lowered to fit the server's `wait_timeout`."},
	{"heartbeat", ping,
		bind(heartbeat{}, func(s *Settings) *string { return &s.Heartbeat }),
		"The protocol's ping, or a statement for proxies that answer pings themselves."},
	{"leak_threshold", "none",
		bind(duration{}, func(s *Settings) *time.Duration { return &s.LeakThreshold }),
		"Logs who has held a connection for longer."},
	{"prepare", "server",
		bind(choice{string(PrepareServer), string(PrepareClient)}, func(s *Settings) *string { return (*string)(&s.Prepare) }),
		"`client` has the driver escape arguments, as the DSN's `interpolateParams=true` does."},
	{"statement_cache", "auto",
		bind(count{off: "0", auto: true}, func(s *Settings) *int { return &s.StatementCache }),
		"Prepared statements kept on each connection. `auto` keeps up to 256, and fewer when the server runs short."},
	{"strict_sessions", "true",
		bind(toggle{}, func(s *Settings) *Switch { return &s.StrictSessions }),
		"Counting on session state from one call to the next, outside a `*sql.Conn` or a transaction, is an error. When false, it is logged."},
	{"reset_sessions", "changed",
		bind(choice{string(ResetChanged), string(ResetAlways), string(ResetSeen)}, func(s *Settings) *string { return (*string)(&s.ResetSessions) }),
		"`changed` cleans a session that was seen to change, and resets one that called a procedure before it serves another schema. " +
			"`always` resets after every lease. `seen` trusts procedures."},
	{"behind_proxy", "auto",
		bind(toggle{auto: true}, func(s *Settings) *Switch { return &s.BehindProxy }),
		"Assumes no more of the server than a stock client does. `auto` turns it on for the proxies that can be recognised."},
	{"max_replica_lag", "none",
		bind(duration{}, func(s *Settings) *time.Duration { return &s.MaxReplicaLag }),
		"Takes a replica out of use while it is further behind, or its replication is stopped."},
	{"replica_fallback", "true",
		bind(toggle{}, func(s *Settings) *Switch { return &s.ReplicaFallback }),
		"Replica reads go to the primary while no replica is healthy."},
	{"follow_primary", "false",
		bind(toggle{}, func(s *Settings) *Switch { return &s.FollowPrimary }),
		"When the primary turns read-only, looks for the one writable server among the host's addresses."},
	{"autocommit_groups", "false",
		bind(toggle{}, func(s *Settings) *Switch { return &s.AutocommitGroups }),
		"Transactions run under `autocommit=0`, on connections that are grouped by that mode."},
	{"schema_role", "none",
		bind(role{perSchema: true}, func(s *Settings) *string { return &s.SchemaRole }),
		"The only role that is active while a statement of that schema runs."},
	{"admin_role", "none",
		bind(role{}, func(s *Settings) *string { return &s.AdminRole }),
		"The role for `Create`, `Drop` and `Schemas` when `schema_role` is set."},
	{"password_file", noDefault,
		bind(filePath{}, func(s *Settings) *string { return &s.PasswordFile }),
		"A file that holds the password in place of the DSN's, read again at each dial."},
}

var defaults = func() (s Settings) {
	for _, row := range table {
		if row.fallback == noDefault {
			continue
		}
		if err := row.field.parse(&s, row.fallback); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", row.name, err))
		}
	}
	return s
}()

func findSetting(name string) (setting, bool) {
	for _, row := range table {
		if row.name == name {
			return row, true
		}
	}
	return setting{}, false
}

func settingNames(prefix string) []string {
	names := make([]string, len(table))
	for i, row := range table {
		names[i] = prefix + row.name
	}
	return names
}

// inherit fills the table's unset fields of s from another level.
func inherit(s, from *Settings) {
	for _, row := range table {
		row.field.inherit(s, from)
	}
}

// A field is a member of Settings together with the kind of value that it holds.
type field interface {
	parse(s *Settings, text string) error
	check(s *Settings) error
	text(s *Settings) string // "" when unset
	inherit(s, from *Settings)
	accepts() string
}

// A kind reads, bounds and prints one type of value. The zero value means
// unset, so parse never returns it and valid and format never see it.
type kind[T comparable] interface {
	parse(text string) (T, error)
	valid(v T) bool
	format(v T) string
	accepts() string
}

type boundField[T comparable] struct {
	kind kind[T]
	in   func(*Settings) *T
}

func bind[T comparable](k kind[T], in func(*Settings) *T) field { return boundField[T]{k, in} }

func (f boundField[T]) isSet(s *Settings) bool {
	var unset T
	return *f.in(s) != unset
}

func (f boundField[T]) parse(s *Settings, text string) error {
	v, err := parseValid(f.kind, text)
	if err == nil {
		*f.in(s) = v
	}
	return err
}

func parseValid[T comparable](k kind[T], text string) (T, error) {
	v, err := k.parse(text)
	if err == nil && !k.valid(v) {
		err = notAllowed(k.accepts())
	}
	return v, err
}

func (f boundField[T]) check(s *Settings) error {
	if f.isSet(s) && !f.kind.valid(*f.in(s)) {
		return fmt.Errorf("%s %w", shown(f.text(s)), notAllowed(f.kind.accepts()))
	}
	return nil
}

func (f boundField[T]) text(s *Settings) string {
	if !f.isSet(s) {
		return ""
	}
	return f.kind.format(*f.in(s))
}

func (f boundField[T]) inherit(s, from *Settings) {
	if !f.isSet(s) {
		*f.in(s) = *f.in(from)
	}
}

func (f boundField[T]) accepts() string { return f.kind.accepts() }
