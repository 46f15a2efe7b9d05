// Tenants walks through a tenant's life in a schema-per-tenant service: sign-up, audited
// writes, reading them back from a replica, a migration, a move and deletion. The server
// keeps the tenants apart, with a role for each. See README.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	cfg, stopServers, err := startServers(ctx)
	defer stopServers()
	if err != nil {
		return err
	}
	pool, err := caelus.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer pool.Close()
	s := &service{pool: pool, db: pool.OpenDB()}
	defer s.db.Close()

	for _, step := range []func(context.Context, *service) error{showSignUp, showNotes, showWall, showMigration, showMove, showDeletion} {
		if err := step(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

const acme, globex = "tenant_acme", "tenant_globex"

func showSignUp(ctx context.Context, s *service) error {
	for _, tenant := range []string{acme, globex} {
		if err := s.signUp(ctx, tenant); err != nil {
			return err
		}
	}
	tenants, err := s.pool.Schemas(ctx)
	fmt.Println("Signed up:", tenants)
	return err
}

func showNotes(ctx context.Context, s *service) error {
	cookie, err := s.addNote(ctx, acme, 42, "Call back on Monday")
	if err != nil {
		return err
	}
	body, user, err := s.lastNote(ctx, acme, cookie)
	fmt.Printf("The next request reads %q, logged for user %d\n", body, user)
	return err
}

func showWall(ctx context.Context, s *service) error {
	n, err := s.countNotes(ctx, globex, acme+".notes")
	var refusal *mysql.MySQLError
	if errors.As(err, &refusal) {
		fmt.Printf("%s asks for the notes of %s: the server refuses, with error %d\n", globex, acme, refusal.Number)
		return nil
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("%s has counted %d notes of %s", globex, n, acme)
}

func showMigration(ctx context.Context, s *service) error {
	return s.migrate(ctx, "ALTER TABLE notes ADD COLUMN pinned BOOL NOT NULL DEFAULT FALSE", func(p caelus.Progress) {
		fmt.Printf("Migrated %d of %d tenants in the background\n", p.Done-p.Failed, p.Total)
	})
}

// showMove moves a tenant while a user keeps writing to it.
func showMove(ctx context.Context, s *service) error {
	const notes = 200
	begun, written := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < notes && err == nil; i++ {
			_, err = s.addNote(ctx, acme, 7, fmt.Sprint("note ", i))
			if i == 0 {
				close(begun)
			}
		}
		written <- err
	}()
	<-begun
	if err := s.move(ctx, acme, "db1", "db2"); err != nil {
		return err
	}
	if err := <-written; err != nil {
		return err
	}
	var stored, logged int
	err := s.db.QueryRowContext(caelus.WithSchema(ctx, acme),
		"SELECT COUNT(*), (SELECT COUNT(*) FROM note_log WHERE user_id = 7) FROM notes WHERE body LIKE 'note %'").Scan(&stored, &logged)
	fmt.Printf("Moved %s to db2 during %d writes: %d stored, %d logged\n", acme, notes, stored, logged)
	return err
}

func showDeletion(ctx context.Context, s *service) error {
	if err := s.delete(ctx, globex); err != nil {
		return err
	}
	_, err := s.addNote(ctx, globex, 42, "Anyone there?")
	fmt.Printf("Deleted %s; its next request finds no such tenant: %v\n", globex, errors.Is(err, caelus.ErrUnknownSchema))
	return nil
}
