package move

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/roles"
)

// DropOldCopy drops the data that a schema left on a host, provided that it is live at its
// home. The stubs stay, so that a process which still has the old placement cannot revive it.
func DropOldCopy(ctx context.Context, schema string, old, home *config.HostPlan) error {
	if old.Name == home.Name {
		return fmt.Errorf("caelus: the old copy of %q is not dropped: the schema lives on host %s", schema, home.Name)
	}
	return withOldCopy(ctx, schema, old, func(s *session) error {
		if err := requireLive(ctx, home, schema); err != nil {
			return err
		}
		return s.dropCopy(ctx)
	})
}

// DropLastCopy is DropOldCopy for a schema that none of the hosts has any more. If its
// home is the old host again, no process belongs elsewhere, and the stubs go too.
func DropLastCopy(ctx context.Context, schema string, old, home *config.HostPlan, hosts []*config.HostPlan) error {
	return withOldCopy(ctx, schema, old, func(s *session) error {
		for _, host := range hosts {
			err := requireGone(ctx, host, schema)
			couldNotTakeIt := number(err) == accessDenied && host.Name != home.Name && host.Name != s.record.Peer
			if err != nil && !couldNotTakeIt {
				return err
			}
		}
		if err := s.dropCopy(ctx); err != nil || old.Name != home.Name {
			return err
		}
		if err := s.protect(ctx, false); err != nil {
			return err
		}
		return s.exec(ctx, "DROP DATABASE "+quote(schema))
	})
}

// withOldCopy calls drop with a session that holds the schema's lock, if the host has given the schema up.
func withOldCopy(ctx context.Context, schema string, old *config.HostPlan, drop func(*session) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("caelus: the old copy of %q is not dropped: %w", schema, err)
		}
	}()
	s, err := connect(ctx, old, schema)
	if err != nil {
		return err
	}
	defer s.close()
	locked, err := s.lock(ctx)
	if err != nil {
		return err
	}
	if !locked {
		return fmt.Errorf("a mover is at work on host %s", old.Name)
	}
	if err := s.readRecord(ctx); err != nil {
		return err
	}
	if !s.record.isFinal() {
		return fmt.Errorf("host %s has no copy that a finished move left behind", old.Name)
	}
	return drop(s)
}

func (s *session) dropCopy(ctx context.Context) error {
	if err := s.refuseNewTables(ctx); err != nil {
		return fmt.Errorf("%w; no other copy has them, so save and drop them first", err)
	}
	if err := s.becomeShell(ctx); err != nil {
		return err
	}
	_, err := roles.Drop(s.roleQuery(ctx), s.host, s.schema)
	return err
}

func requireLive(ctx context.Context, host *config.HostPlan, schema string) error {
	s, err := connect(ctx, host, schema)
	if err != nil {
		return err
	}
	defer s.close()
	if !s.exists || s.record.State != live {
		return fmt.Errorf("the schema is missing or fenced on host %s, where it should live; "+
			"if it was dropped on purpose, use DropLastCopy, or caelus-fleet drop-old-copy --last", host.Name)
	}
	return nil
}

func requireGone(ctx context.Context, host *config.HostPlan, schema string) error {
	s, err := connect(ctx, host, schema)
	if err != nil {
		return err
	}
	defer s.close()
	if s.exists && !s.record.isFinal() {
		return fmt.Errorf("the schema has not been dropped: it is live or being moved on host %s", host.Name)
	}
	return nil
}

// discard removes what one move has put on its target.
func (s *session) discard(ctx context.Context, id string) error {
	if !s.exists {
		return nil
	}
	if s.record.State == live {
		return s.dropIfBare(ctx)
	}
	if s.record.ID != id || s.record.State != arriving {
		return nil
	}
	if err := s.refuseNewTables(ctx); err != nil {
		return err
	}
	if s.record.WasShell {
		return s.becomeShell(ctx)
	}
	return s.exec(ctx, "DROP DATABASE "+quote(s.schema))
}

// dropIfBare drops a schema whose mover stopped between making it and writing its record.
func (s *session) dropIfBare(ctx context.Context) error {
	bare, err := s.isBare(ctx)
	if err != nil || !bare {
		return err
	}
	return s.exec(ctx, "DROP DATABASE "+quote(s.schema))
}

func (s *session) isBare(ctx context.Context) (bool, error) {
	all, err := s.objects(ctx)
	if err != nil {
		return false, err
	}
	delete(all, recordTable)
	programs, err := s.programs(ctx)
	return len(all)+len(programs) == 0, err
}

func (s *session) becomeShell(ctx context.Context) error {
	if err := s.unprotectAs(ctx, shell); err != nil {
		return err
	}
	if err := s.dropData(ctx); err != nil {
		return err
	}
	return s.protect(ctx, true)
}

// dropData drops the kept tables, with their triggers, and the programs.
func (s *session) dropData(ctx context.Context) error {
	programs, err := s.programs(ctx)
	if err != nil {
		return err
	}
	for _, o := range slices.Backward(programs) {
		drop := definition{Statement: []byte("DROP " + o.String())}
		if strings.HasPrefix(o.kind, "PACKAGE") { // before MariaDB 11.4, no other mode has the word
			drop.Settings = map[string]string{"sql_mode": "ORACLE"}
		}
		if err := s.define(ctx, drop); err != nil {
			return err
		}
	}
	return s.dropObjects(ctx, func(name, _ string) bool { return isReserved(name) && name != recordTable })
}
