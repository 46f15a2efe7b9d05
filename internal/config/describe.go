package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/caelus/caelus/internal/login"
)

// Setting is a setting's name and its value, as the file would spell them.
type Setting struct{ Name, Value string }

// Describe returns the host's DSN, with its password masked, and then every
// setting that has a value.
func (h *HostPlan) Describe() []Setting {
	s := Settings{Keys: h.keys, SchemaLimits: map[string]int{}}
	for _, entries := range slices.Backward(h.limitEntries) {
		maps.Copy(s.SchemaLimits, entries)
	}
	return append([]Setting{{"dsn", h.login.String()}}, s.describe(Settings{})...)
}

// describe lists the settings that s has, or else its DSN's parameters.
func (s Settings) describe(params Settings) (set []Setting) {
	for _, key := range settingNames("") {
		if value := cmp.Or(s.text(key), params.text(key)); value != "" {
			set = append(set, Setting{key, value})
		}
	}
	return set
}

// LogValue gives log/slog the settings that are set, without the password.
func (s Settings) LogValue() slog.Value { return slog.GroupValue(s.attrs()...) }

// LogValue gives log/slog the host without its password.
func (h Host) LogValue() slog.Value {
	attrs := []slog.Attr{slog.String("name", h.Name), slog.String("addr", h.Addr)}
	if len(h.Replicas) > 0 {
		attrs = append(attrs, slog.Any("replicas", h.Replicas))
	}
	attrs = append(attrs, slog.Any("schemas", h.Schemas))
	return slog.GroupValue(append(attrs, h.attrs()...)...)
}

// LogValue gives log/slog the configuration without its passwords.
func (c Config) LogValue() slog.Value {
	attrs := c.attrs()
	if len(c.Shards) > 0 {
		attrs = append(attrs, slog.Any("shards", c.Shards))
	}
	hosts := make([]slog.Attr, len(c.Hosts))
	for i, h := range c.Hosts {
		hosts[i] = slog.Attr{Key: fmt.Sprint(i), Value: h.LogValue()}
	}
	return slog.GroupValue(append(attrs, slog.GroupAttrs("hosts", hosts...))...)
}

func (s Settings) attrs() []slog.Attr {
	var attrs []slog.Attr
	var params Settings
	if s.DSN != "" {
		dsn := login.Masked // there is no telling where the password is in a malformed one
		var l level
		err := l.readFleetLogin(Settings{DSN: s.DSN})
		if err == nil {
			dsn = l.login.String()
			params = l.Settings
		}
		attrs = append(attrs, slog.String("dsn", dsn))
	}
	if s.MySQL != nil {
		attrs = append(attrs, slog.String("mysql", login.Mask(s.MySQL)))
	}
	for _, set := range s.describe(params) {
		attrs = append(attrs, slog.String(set.Name, set.Value))
	}
	return attrs
}
