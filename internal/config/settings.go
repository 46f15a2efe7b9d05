package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Values are a host's settings after inheritance and defaults, with zero for none.
//
// A tagged field is all that makes a setting: its key in the file, its pool_ parameter,
// its validation and its default. The root package's Settings shows it to users, in a
// field with the key's name in CamelCase. The tag "words" lists what a number may be
// besides positive, or all that any other value may be, with true first for a bool.
type Values struct {
	// Under AutoMaxConns, MaxConns is the base from which the pool grows: 16, or
	// MinConns if that is more. MaxIdle may then be above it, and by default is
	// above any size that the pool can reach.
	MaxConns          int `key:"max_conns" default:"auto" words:"auto"`
	TotalConns        int `key:"total_conns" default:"none" words:"none"`
	MinConns          int `key:"min_conns" default:"0" words:"0"`
	MaxIdle           int `key:"max_idle" default:"auto" words:"0,auto"`
	MaxConnsPerSchema int `key:"max_conns_per_schema" default:"none" words:"none"`

	AcquireTimeout time.Duration `key:"acquire_timeout" default:"10s"`
	QueryTimeout   time.Duration `key:"query_timeout" default:"none"`
	IdleTimeout    time.Duration `key:"idle_timeout" default:"10m"`
	MaxLifetime    time.Duration `key:"max_lifetime" default:"30m"`
	Keepalive      time.Duration `key:"keepalive" default:"1m"`
	Heartbeat      string        `key:"heartbeat" default:"ping"` // SQL, or "" for the protocol's ping
	LeakThreshold  time.Duration `key:"leak_threshold" default:"none"`

	ClientPrepare  bool      `key:"prepare" default:"server" words:"client,server"`
	StatementCache int       `key:"statement_cache" default:"auto" words:"0,auto"` // may be Auto
	StrictSessions bool      `key:"strict_sessions" default:"true"`
	ResetSessions  ResetMode `key:"reset_sessions" default:"changed" words:"changed,always,seen"`
	BehindProxy    Switch    `key:"behind_proxy" default:"auto" words:"auto,true,false"` // On, Off or Auto

	MaxReplicaLag    time.Duration `key:"max_replica_lag" default:"none"`
	ReplicaFallback  bool          `key:"replica_fallback" default:"true"`
	FollowPrimary    bool          `key:"follow_primary" default:"false"`
	AutocommitGroups bool          `key:"autocommit_groups" default:"false"`

	SchemaRole   string `key:"schema_role" default:"none"` // a template: see [HostPlan.RoleFor]
	AdminRole    string `key:"admin_role" default:"none"`
	PasswordFile string `key:"password_file"`

	AutoMaxConns  bool
	DialTimeout   time.Duration // the DSN's timeout; never zero
	RetryReadOnly bool          // the DSN had rejectReadOnly
}

// Keys holds settings as the file spells them.
type Keys map[string]string

// A setting is a tagged field of Values.
type setting struct {
	key, fallback string
	words         []string
	field         reflect.StructField
}

var table = func() (rows []setting) {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[Values]()) {
		row := setting{f.Tag.Get("key"), f.Tag.Get("default"), strings.FieldsFunc(f.Tag.Get("words"), func(r rune) bool { return r == ',' }), f}
		if f.Type.Kind() == reflect.Bool && len(row.words) == 0 {
			row.words = []string{"true", "false"}
		}
		if row.key != "" {
			rows = append(rows, row)
		}
	}
	return rows
}()

func findSetting(key string) (setting, bool) {
	i := slices.IndexFunc(table, func(row setting) bool { return row.key == key })
	if i < 0 {
		return setting{}, false
	}
	return table[i], true
}

func settingNames(prefix string) []string {
	var names []string
	for _, row := range table {
		names = append(names, prefix+row.key)
	}
	return append(names, prefix+limitsKey)
}

// KeysOf returns the settings that are set in the root package's Settings, to which public points.
func KeysOf(public any) Keys {
	keys := Keys{}
	for _, row := range table {
		if field := row.publicField(public); !field.IsZero() {
			keys[row.key] = spell(field)
		}
	}
	return keys
}

// CopyTo sets the fields of the root package's Settings, to which public points, from a loaded file's keys.
func (k Keys) CopyTo(public any) {
	for _, row := range table {
		if text, set := k[row.key]; set {
			row.store(row.publicField(public), text, Off)
		}
	}
}

func (s setting) publicField(public any) reflect.Value {
	name := strings.ReplaceAll(s.key, "_", "")
	return reflect.ValueOf(public).Elem().FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
}

func isSetting(key string) bool {
	_, found := findSetting(key)
	return found || key == limitsKey
}

// parse checks a setting's value and sets it. It refuses to change one that a DSN's parameter has set.
func (s *Settings) parse(key, text string) (err error) {
	earlier := s.text(key)
	row, found := findSetting(key)
	switch {
	case key == limitsKey:
		s.SchemaLimits, err = parseLimits(text)
	case found:
		text, err = row.normalize(text)
		s.Set(key, text)
	default:
		err = errors.New("is the value of no known setting")
	}
	if err == nil && earlier != "" && earlier != s.text(key) {
		return fmt.Errorf("sets it twice, as a parameter of the dsn makes it %s; keep one", shown(earlier))
	}
	return err
}

// text returns a setting's value, or "" if it is not set.
func (s Settings) text(key string) string {
	if key == limitsKey {
		return formatLimits(s.SchemaLimits)
	}
	return s.Keys[key]
}
