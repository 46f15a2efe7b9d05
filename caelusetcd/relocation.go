package caelusetcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

// ErrRelocation means that a file would put an existing schema on another server, without its data.
var ErrRelocation = errors.New("caelusetcd: the file relocates a schema")

// A change is from one plan to the next.
type change struct {
	before, after *config.Plan
	moved         []string // the schemas that moves have placed
	// cannotDial says why the plans have their variables unexpanded, if they do.
	cannotDial error
}

// checkPlacement asks each server that may lose a schema which ones it has.
func (c change) checkPlacement(ctx context.Context) error {
	for host, h := range c.before.Hosts {
		if !c.mayLose(host) {
			continue
		}
		lost, to, err := c.lostBy(ctx, host)
		if err != nil {
			return fmt.Errorf("%w of host %s, unless there is none, and that cannot be checked: %w; force it if you are sure", ErrRelocation, h.Name, err)
		}
		if len(lost) > 0 {
			return fmt.Errorf("%w: %s from host %s at %s to host %s at %s; keep it where it is in the file, and move it",
				ErrRelocation, someOf(lost), h.Name, h.Addr, to.Name, to.Addr)
		}
	}
	return nil
}

func someOf(schemas []string) string {
	slices.Sort(schemas)
	if len(schemas) == 1 {
		return fmt.Sprintf("%q", schemas[0])
	}
	return fmt.Sprintf("%q and %d more", schemas[0], len(schemas)-1)
}

// hasDataOf reports whether a host's primary is an earlier host's primary or one of its replicas.
func hasDataOf(h, earlier *config.HostPlan) bool {
	return h.Addr == earlier.Addr || slices.Contains(earlier.Replicas, h.Addr)
}

// destination returns the host to which a schema would go from an earlier one, or nil if it stays or is dropped from the file.
func (c change) destination(host int, schema string) *config.HostPlan {
	if !c.before.Places(host, schema) {
		return nil
	}
	if next, err := c.after.Locate(schema); err == nil && hasDataOf(c.after.Hosts[next], c.before.Hosts[host]) {
		return nil
	}
	var to *config.HostPlan
	for next, h := range c.after.Hosts {
		if !c.after.Places(next, schema) {
			continue
		}
		if hasDataOf(h, c.before.Hosts[host]) {
			return nil
		}
		to = h
	}
	return to
}

// mayLose is false if the two files alone show that no schema leaves a host.
func (c change) mayLose(host int) bool {
	h := c.before.Hosts[host]
	leaves := func(schema string) bool { return c.destination(host, schema) != nil }
	if slices.ContainsFunc(h.Schemas, leaves) || slices.ContainsFunc(c.moved, leaves) {
		return true
	}
	if len(h.Patterns) == 0 {
		return false
	}
	for _, other := range c.after.Hosts {
		if hasDataOf(other, h) {
			continue
		}
		if slices.ContainsFunc(other.Schemas, leaves) || slices.ContainsFunc(other.Patterns, func(p string) bool { return c.takesFrom(h, other, p) }) {
			return true
		}
	}
	return false
}

// takesFrom reports whether another host's pattern may now get names that one of h's had.
func (c change) takesFrom(h, other *config.HostPlan, pattern string) bool {
	for _, own := range h.Patterns {
		settled := hasPattern(c.before, other, pattern) && hasPattern(c.after, h, own)
		if !settled && overlap(own, pattern) {
			return true
		}
	}
	return false
}

// hasPattern reports whether a plan has a pattern on h's server.
func hasPattern(plan *config.Plan, h *config.HostPlan, pattern string) bool {
	return slices.ContainsFunc(plan.Hosts, func(other *config.HostPlan) bool {
		return (hasDataOf(other, h) || hasDataOf(h, other)) && slices.Contains(other.Patterns, pattern)
	})
}

// overlap is false only if no name matches both patterns.
func overlap(a, b string) bool {
	aPrefix, aSuffix := a[:strings.IndexByte(a, '*')], a[strings.LastIndexByte(a, '*')+1:]
	bPrefix, bSuffix := b[:strings.IndexByte(b, '*')], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(aPrefix, bPrefix) || strings.HasPrefix(bPrefix, aPrefix)) &&
		(strings.HasSuffix(aSuffix, bSuffix) || strings.HasSuffix(bSuffix, aSuffix))
}

// lostBy returns the existing schemas that would go from a host to one other server.
func (c change) lostBy(ctx context.Context, host int) (lost []string, to *config.HostPlan, err error) {
	if c.cannotDial != nil {
		return nil, nil, c.cannotDial
	}
	schemas, run, err := survey(ctx, c.before.Hosts[host])
	if err != nil {
		return nil, nil, err
	}
	leaving := map[*config.HostPlan][]string{}
	for _, schema := range schemas {
		if h := c.destination(host, schema); h != nil {
			leaving[h] = append(leaving[h], schema)
		}
	}
	for _, h := range c.after.Hosts {
		if leaving[h] == nil {
			continue
		}
		// A new name for the same server moves nothing.
		if _, other, err := survey(ctx, h); err != nil || !other.Same(run) {
			return leaving[h], h, nil
		}
	}
	return nil, nil, nil
}

// survey returns the schemas on a host's primary, and which server that is.
func survey(ctx context.Context, h *config.HostPlan) (schemas []string, run dialect.Run, err error) {
	if h.SchemaRole != "" && h.AdminRole == "" {
		return nil, run, errors.New("under schema_role, listing schemas needs admin_role")
	}
	conn, err := transport.Dial(ctx, h, h.Addr, transport.Options{})
	if err != nil {
		return nil, run, err
	}
	defer conn.Close()
	err = conn.Within(ctx, func() error {
		if h.AdminRole != "" {
			if err := conn.Command(dialect.SetRole(h.AdminRole)); err != nil {
				return err
			}
		}
		rows, err := conn.Select(conn.ListSchemas())
		for _, row := range rows {
			schemas = append(schemas, row.Sole())
		}
		return err
	})
	return schemas, conn.Run, err
}
