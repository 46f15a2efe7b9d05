package main

import (
	"context"
	"database/sql"

	"github.com/caelus/caelus"
)

// A service keeps notes for many tenants, each in a schema of its own.
type service struct {
	pool *caelus.Pool
	db   *sql.DB
}

// logNotes takes the user from the variable that addNote sets.
const logNotes = "CREATE TRIGGER log_notes AFTER INSERT ON notes FOR EACH ROW INSERT INTO note_log VALUES (NEW.id, @user_id)"

// signUp makes a tenant's schema and its role, on whichever host the configuration gives it.
func (s *service) signUp(ctx context.Context, name string) error {
	tenant, err := s.pool.Schema(name)
	if err != nil {
		return err
	}
	if err := tenant.Create(ctx); err != nil {
		return err
	}
	for _, statement := range []string{
		"CREATE TABLE notes (id BIGINT AUTO_INCREMENT PRIMARY KEY, body TEXT NOT NULL)",
		"CREATE TABLE note_log (note_id BIGINT PRIMARY KEY, user_id BIGINT)",
		logNotes,
	} {
		if _, err := tenant.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// addNote returns a cookie, with which the user's next request is sure to see the note.
func (s *service) addNote(ctx context.Context, tenant string, user int, body string) (cookie []byte, err error) {
	var seen caelus.Writes
	ctx = caelus.WithWrites(caelus.WithSchema(ctx, tenant), &seen)
	ctx = caelus.WithVars(ctx, map[string]any{"@user_id": user})
	if _, err := s.db.ExecContext(ctx, "INSERT INTO notes (body) VALUES (?)", body); err != nil {
		return nil, err
	}
	return seen.MarshalText()
}

// lastNote reads from a replica, unless that lacks the cookie's writes.
func (s *service) lastNote(ctx context.Context, tenant string, cookie []byte) (body string, user int, err error) {
	var seen caelus.Writes
	if err := seen.UnmarshalText(cookie); err != nil {
		return "", 0, err
	}
	ctx = caelus.WithReplica(caelus.WithWrites(caelus.WithSchema(ctx, tenant), &seen))
	err = s.db.QueryRowContext(ctx, "SELECT body, user_id FROM notes JOIN note_log ON note_id = id ORDER BY id DESC LIMIT 1").Scan(&body, &user)
	return body, user, err
}

// countNotes has a flaw, as real services do: it puts its caller's text in a query.
// Whatever that text names, the tenant's role opens only the tenant's own tables.
func (s *service) countNotes(ctx context.Context, tenant, table string) (n int, err error) {
	err = s.db.QueryRowContext(caelus.WithSchema(ctx, tenant), "SELECT COUNT(*) FROM "+table).Scan(&n)
	return n, err
}

// migrate runs a statement in every tenant. ForEachSchema gives way to requests.
func (s *service) migrate(ctx context.Context, statement string, report func(caelus.Progress)) error {
	names, err := s.pool.Schemas(ctx)
	if err != nil {
		return err
	}
	return s.pool.ForEachSchema(ctx, names, func(ctx context.Context, tenant *caelus.Shard) error {
		_, err := tenant.Exec(ctx, statement)
		return err
	}, caelus.OnProgress(report))
}

// move takes a tenant to another host. Its calls wait meanwhile, and none fails.
func (s *service) move(ctx context.Context, name, from, to string) error {
	tenant, err := s.pool.Schema(name)
	if err != nil {
		return err
	}
	if err := tenant.Move(ctx, to, nil); err != nil {
		return err
	}
	return tenant.DropOldCopy(ctx, from)
}

// delete ends a tenant's calls, and drops its schema and its role.
func (s *service) delete(ctx context.Context, name string) error {
	tenant, err := s.pool.Schema(name)
	if err != nil {
		return err
	}
	return tenant.Drop(ctx)
}
