package governor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/caelusetcd/internal/budget"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

const (
	listThreads = "SELECT id AS id, user AS who, host AS place FROM information_schema.processlist"
	// locksAtOnce keeps a question within the servers' limits on columns.
	locksAtOnce = 500
)

// Claim returns an error only if the server did not answer. One that has no named locks holds no claim.
func (g *governed) Claim(ctx context.Context, lock string, take func(restarted bool) bool) (claim budget.Claim, err error) {
	err = g.Control().Ask(ctx, func(control *transport.Conn) error {
		claim.Renew = control.WaitTimeout / 3
		var err error
		claim.Held, err = g.holdLock(control, lock, take)
		if err != nil && control.Unanswered(err) {
			return err
		}
		claim.Client, err = g.clientOf(control)
		if err != nil && control.Unanswered(err) {
			return err
		}
		return nil
	})
	return claim, err
}

func (g *governed) holdLock(control *transport.Conn, lock string, take func(restarted bool) bool) (bool, error) {
	held, err := heldLocks(control, []string{lock})
	if err != nil || held[lock] {
		return held[lock], err
	}
	g.mu.Lock()
	restarted := control.Run.After(g.claimed)
	g.mu.Unlock()
	if !take(restarted) {
		control.Abort() // it may be over the total
		return false, nil
	}
	row, err := dialect.SelectRow(control, fmt.Sprintf("SELECT GET_LOCK(%s, 0) AS taken", lockLiteral(lock)))
	if err != nil {
		return false, err
	}
	if !take(restarted) { // the process was frozen meanwhile
		control.Abort()
		return false, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.claimed = control.Run
	return row.Int("taken") == 1, nil
}

// clientOf asks once for each connection, since a process list is costly on a full server.
func (g *governed) clientOf(control *transport.Conn) (string, error) {
	if g.named != control {
		row, err := dialect.SelectRow(control, listThreads+" WHERE id = CONNECTION_ID()")
		if err != nil {
			return "", err
		}
		g.client, g.named = threadOf(row).Client, control
	}
	return g.client, nil
}

// Inspect lists the threads only if a lock is free.
func (g *governed) Inspect(ctx context.Context, locks []string, useControl bool) (found budget.Inspection, err error) {
	look := func(conn *transport.Conn) (err error) {
		found, err = inspect(conn, locks)
		return err
	}
	if useControl {
		err = g.Control().Ask(ctx, look)
		return found, err
	}
	conn, err := transport.Dial(ctx, g.Plan(), g.Addr(), transport.Options{})
	if err != nil {
		return found, err
	}
	defer conn.Close()
	err = conn.Within(ctx, func() error { return look(conn) })
	return found, err
}

func inspect(conn *transport.Conn, locks []string) (found budget.Inspection, err error) {
	found.Held, err = heldLocks(conn, locks)
	if err != nil && conn.Unanswered(err) {
		return found, err
	}
	if !slices.ContainsFunc(locks, func(lock string) bool { return !found.Held[lock] }) {
		return found, nil
	}
	rows, err := conn.Select(listThreads)
	for _, row := range rows {
		if thread := threadOf(row); thread.ID != conn.ID {
			found.Threads = append(found.Threads, thread)
		}
	}
	return found, err
}

// heldLocks has an entry for each lock, also after an error.
func heldLocks(conn *transport.Conn, locks []string) (held map[string]bool, err error) {
	held = make(map[string]bool, len(locks))
	for some := range slices.Chunk(locks, locksAtOnce) {
		columns := make([]string, len(some))
		for i, lock := range some {
			columns[i] = fmt.Sprintf("IS_USED_LOCK(%s) AS c%d", lockLiteral(lock), i)
		}
		var row dialect.Row
		if err == nil {
			row, err = dialect.SelectRow(conn, "SELECT "+strings.Join(columns, ", "))
		}
		for i, lock := range some {
			held[lock] = row[fmt.Sprint("c", i)] != ""
		}
	}
	return held, err
}

// lockLiteral uses hex, since a lock's name holds a member's id as etcd has it.
func lockLiteral(name string) string { return fmt.Sprintf("_utf8mb4 X'%x'", name) }

// threadOf drops the client's port.
func threadOf(row dialect.Row) budget.Thread {
	host := row["place"]
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 {
		host = host[:colon]
	}
	return budget.Thread{ID: uint64(row.Int("id")), Client: row["who"] + "@" + host}
}
