// Package demo shows members sharing a budget, and a tenant moving, on a throwaway etcd and two throwaway servers.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/store"
)

const (
	firstMembers = 5
	busyCallers  = 60
	// Each scene is looked at so many times, so far apart.
	looks, lookEvery = 3, 600 * time.Millisecond
)

type show struct {
	stage
	out   io.Writer
	began time.Time
}

// Run tells the story to out. A failed call, a lost write or a count above the budget
// is an error. However it ends, no server that this process started is left.
func Run(ctx context.Context, out io.Writer) error {
	s := &show{out: out}
	defer s.stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, act := range []func(context.Context) error{s.setUp, s.shareBudget, s.moveTenant, s.checkPeak} {
		if err := act(ctx); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

// say ignores a failure to write, which would leave nobody to tell.
func (s *show) say(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format+"\n", args...) }

func (s *show) setUp(ctx context.Context) error {
	s.say("Starting etcd and two database servers on loopback, and publishing this file:")
	if err := s.start(ctx); err != nil {
		return err
	}
	s.say("\n    %s", strings.ReplaceAll(s.file(), "\n", "\n    "))
	for range firstMembers {
		if _, err := s.join(ctx); err != nil {
			return err
		}
	}
	s.say("%d members have joined. Each has its own pool and etcd client, as a process of a service would.", firstMembers)
	return nil
}

func (s *show) shareBudget(ctx context.Context) error {
	s.say("\nEach member's share of db1's %d connections, and how many db1 itself counts:\n", totalConns)
	s.say("  time  web-1  web-2  web-3  web-4  web-5  web-6    db1")
	s.began = time.Now()
	if err := s.watch(ctx, "all are idle"); err != nil {
		return err
	}
	first := new(load).add(ctx, busyCallers, s.members[0].query)
	if err := s.watch(ctx, fmt.Sprint("web-1 gets ", busyCallers, " callers")); err != nil {
		return err
	}
	second := new(load).add(ctx, busyCallers, s.members[3].query)
	if err := errors.Join(s.watch(ctx, "so does web-4"), first.stop(), s.watch(ctx, "web-1 falls idle")); err != nil {
		return err
	}
	began := time.Now()
	newcomer, err := s.join(ctx)
	if err != nil {
		return err
	}
	if err := newcomer.query(ctx); err != nil {
		return err
	}
	return errors.Join(s.watch(ctx, fmt.Sprint("web-6 joins, and ends its first call in ", time.Since(began).Round(time.Millisecond))), second.stop())
}

func (s *show) watch(ctx context.Context, scene string) error {
	for range looks {
		store.Pause(ctx, lookEvery)
		counted, err := s.counted(ctx, "Threads_connected")
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%5.1fs", time.Since(s.began).Seconds())
		for _, m := range s.members {
			line += fmt.Sprintf("%7d", m.Pool().Stats().Servers[0].Share)
		}
		s.say("%s", strings.TrimRight(fmt.Sprintf("%-48s%7d   %s", line, counted, scene), " "))
		scene = ""
	}
	return nil
}

func (s *show) moveTenant(ctx context.Context) error {
	s.say("\nMoving %s from db1 to db2, while every member writes to it.", movingTenant)
	var acknowledged, lastID atomic.Int64
	writers := new(load)
	for _, m := range s.members {
		writers.add(ctx, 1, func(ctx context.Context) error {
			store.Pause(ctx, 5*time.Millisecond)
			_, err := m.moving.Exec(ctx, "INSERT INTO orders VALUES (?)", lastID.Add(1))
			if err == nil {
				acknowledged.Add(1)
			}
			return err
		})
	}
	store.Pause(ctx, time.Second)
	before, began := acknowledged.Load(), time.Now()
	err := caelusetcd.Move(ctx, s.operator, prefix, movingTenant, "db2", s.login)
	took := time.Since(began)
	store.Pause(ctx, time.Second)
	if err := errors.Join(err, writers.stop()); err != nil {
		return err
	}
	var arrived int64
	if err := s.db2.Admin.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+movingTenant+".orders").Scan(&arrived); err != nil {
		return err
	}
	s.say("The move took %v, and no call failed.", took.Round(time.Millisecond))
	s.say("%d writes were acknowledged, %d of them before the move. db2 has %d rows.", acknowledged.Load(), before, arrived)
	if arrived != acknowledged.Load() {
		return errors.New("the rows do not match the acknowledged writes")
	}
	_, err = s.db1.Admin.ExecContext(ctx, "INSERT INTO "+movingTenant+".orders VALUES (0)")
	if err == nil {
		return errors.New("the old copy still takes writes")
	}
	s.say("A write to the old copy on db1 is refused: %v", err)
	return nil
}

func (s *show) checkPeak(ctx context.Context) error {
	peak, err := s.counted(ctx, "Max_used_connections")
	if err != nil {
		return err
	}
	s.say("\nAt its peak, db1 counted %d connections of the %d.", peak, totalConns)
	if peak > totalConns {
		return errors.New("the budget was exceeded")
	}
	return nil
}
