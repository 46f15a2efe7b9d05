package chaos

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd"
	h "github.com/caelus/caelus/test/harness"
)

// A child's exit codes. Any higher one, as of a panic or a race, fails the test.
const (
	exitFailed = 1
	exitWrong  = 3
)

// freezing is what a mover prints just before it stops itself.
const freezing = "freezing"

// tenantTables adds to a tenant's log, which has no unique key to hide a doubled write. A transaction
// puts its id in pair as well, and a trigger puts each id in echo.
const tenantTables = `CREATE TABLE $.pair (id BIGINT); CREATE TABLE $.echo (id BIGINT);
	CREATE VIEW $.seen AS SELECT id FROM $.log;
	CREATE TRIGGER $.echoing AFTER INSERT ON $.log FOR EACH ROW INSERT INTO echo VALUES (NEW.id)`

func runChild(text string) (code int) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(exitFailed)
	}()
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		panic(err)
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: o.Endpoints, Logger: zap.NewNop()})
	if err != nil {
		panic(err)
	}
	if o.Act == "write" {
		o.write(client)
	}
	if err := o.operate(client); err != nil {
		fmt.Println(err)
		return exitFailed
	}
	return 0
}

func (o order) operate(client *clientv3.Client) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	strike := func() {
		if o.Signal == syscall.SIGSTOP {
			fmt.Println(freezing)
		}
		_ = syscall.Kill(os.Getpid(), o.Signal)
	}
	doom := sync.OnceFunc(func() {
		if o.After == 0 {
			strike()
		} else {
			time.AfterFunc(o.After, strike)
		}
	})
	options := []caelusetcd.Option{caelusetcd.WithPatience(300 * time.Millisecond), caelusetcd.WithProgress(func(p caelus.MoveProgress) {
		if o.Signal != 0 && p.Step == o.Step {
			doom()
		}
	})}
	switch o.Act {
	case "move":
		return caelusetcd.Move(ctx, client, o.Prefix, o.Tenant, o.Host, options...)
	case "resume":
		return caelusetcd.ResumeMove(ctx, client, o.Prefix, o.Tenant, options...)
	case "undo":
		return caelusetcd.UndoMove(ctx, client, o.Prefix, o.Tenant, options...)
	}
	return caelusetcd.DropOldCopy(ctx, client, o.Prefix, o.Tenant, o.Host)
}

// write never returns.
func (o order) write(client *clientv3.Client) {
	quiet := caelusetcd.WithConfig(func(cfg *caelus.Config) { cfg.Logger = slog.New(slog.DiscardHandler) })
	member, err := caelusetcd.Join(context.Background(), client, o.Prefix, quiet)
	for err != nil {
		time.Sleep(100 * time.Millisecond)
		member, err = caelusetcd.Join(context.Background(), client, o.Prefix, quiet)
	}
	record, err := os.OpenFile(o.Record, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		panic(err)
	}
	ids, db := new(atomic.Int64), member.Pool().OpenDB()
	ids.Store(o.Number * 1e9)
	for _, tenant := range o.Tenants {
		w := &writer{db, tenant, ids, record}
		go w.repeat(w.insert)
		go w.repeat(w.transact)
	}
	select {}
}

type writer struct {
	db     *sql.DB
	tenant string
	ids    *atomic.Int64
	record *os.File
}

func (w *writer) repeat(write func(context.Context, int64) error) {
	var migrated time.Time
	for ; ; time.Sleep(25 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(caelus.WithSchema(context.Background(), w.tenant), 3*time.Second)
		err := write(ctx, w.ids.Add(1))
		// A stale process does most harm by migrating just when its tables seem to be gone.
		if h.Number(err) == 1356 && time.Since(migrated) > 2*time.Second {
			w.migrate(ctx, w.ids.Add(1))
			migrated = time.Now()
		}
		cancel()
	}
}

func (w *writer) acknowledge(table string, id int64) {
	if _, err := fmt.Fprintln(w.record, w.tenant, table, id); err != nil {
		panic(err)
	}
}

func (w *writer) insert(ctx context.Context, id int64) error {
	if _, err := w.db.ExecContext(ctx, "INSERT INTO log VALUES (?)", id); err != nil {
		return err
	}
	w.acknowledge("log", id)
	err := w.db.QueryRowContext(ctx, "SELECT id FROM seen WHERE id = ?", id).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		fmt.Println("a read of", w.tenant, "missed the acknowledged write", id)
		os.Exit(exitWrong)
	}
	return err
}

func (w *writer) transact(ctx context.Context, id int64) error {
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, table := range []string{"pair", "log"} {
		if _, err := tx.ExecContext(ctx, "INSERT INTO "+table+" VALUES (?)", -id); err != nil {
			return err
		}
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	w.acknowledge("log", -id)
	return nil
}

// migrate goes on after errors, as a careless tool might.
func (w *writer) migrate(ctx context.Context, id int64) {
	table := fmt.Sprint("added_", id)
	for _, migration := range []string{
		"CREATE DATABASE IF NOT EXISTS " + w.tenant, "CREATE TABLE IF NOT EXISTS log (id BIGINT)", "CREATE TABLE IF NOT EXISTS " + table + " (id BIGINT)",
	} {
		_, _ = w.db.ExecContext(ctx, migration)
	}
	if _, err := w.db.ExecContext(ctx, "INSERT INTO "+table+" VALUES (?)", id); err == nil {
		w.acknowledge(table, id)
	}
}
