package move

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/roles"
)

// checkParents requires the target to have what the foreign keys name in other schemas.
func checkParents(ctx context.Context, source, target *session) error {
	keys, err := source.query(ctx, `SELECT constraint_name, referenced_table_schema, referenced_table_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE `+isCurrent("table_schema")+" AND CAST(referenced_table_schema AS BINARY) <> CAST(table_schema AS BINARY)")
	if err != nil {
		return err
	}
	for _, key := range keys {
		found, err := target.column(ctx, "SELECT 1 FROM information_schema.columns WHERE table_schema = ? AND table_name = ? AND column_name = ?", key[1], key[2], key[3])
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return fmt.Errorf("the foreign key %s needs %s.%s (%s), which host %s lacks or hides from the account",
				quote(key[0]), quote(key[1]), quote(key[2]), quote(key[3]), target.host.Name)
		}
	}
	return nil
}

// checkDefiners requires the target to have the accounts as which the schema's objects run, with their rights on it.
func checkDefiners(ctx context.Context, source, target *session) error {
	checked := map[string]bool{}
	if role := source.host.RoleFor(source.schema); role != "" { // which the move makes
		checked[role], checked[role+"@"], checked[role+"@%"] = true, true, true
	}
	for _, query := range []string{
		"SELECT 'TRIGGER', trigger_name, definer FROM information_schema.triggers WHERE " + isCurrent("trigger_schema"),
		"SELECT 'EVENT', event_name, definer FROM information_schema.events WHERE " + isCurrent("event_schema"),
		"SELECT routine_type, routine_name, definer FROM information_schema.routines WHERE security_type = 'DEFINER' AND " + isCurrent("routine_schema"),
		"SELECT 'VIEW', table_name, definer FROM information_schema.views WHERE security_type = 'DEFINER' AND " + isCurrent("table_schema"),
	} {
		rows, err := source.query(ctx, query)
		if err != nil {
			return err
		}
		for _, row := range rows {
			definer := row[2]
			if checked[definer] {
				continue
			}
			checked[definer] = true
			if err := checkDefiner(ctx, source, target, quoteAccount(definer)); err != nil {
				return fmt.Errorf("%v runs as %s: %w", object{row[0], row[1]}, definer, err)
			}
		}
	}
	return nil
}

func checkDefiner(ctx context.Context, source, target *session, account string) error {
	had, sourceErr := source.privilegesOf(ctx, account)
	if number(sourceErr) == noSuchGrant {
		return nil // the object is no better off where it is
	}
	has, err := target.privilegesOf(ctx, account)
	if number(err) == noSuchGrant {
		return fmt.Errorf("host %s has no such account", target.host.Name)
	}
	if number(err) != 0 {
		target.hidesAccounts = true
		return nil
	}
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(had, func(privilege string) bool { return slices.Contains(has, privilege) })
	if len(missing) > 0 {
		return fmt.Errorf("on host %s that account lacks %s on the schema", target.host.Name, strings.Join(missing, ", "))
	}
	return nil
}

func (s *session) privilegesOf(ctx context.Context, account string) ([]string, error) {
	return s.privileges(ctx, "SHOW GRANTS FOR "+account, "SELECT", "INSERT", "UPDATE", "DELETE", "EXECUTE", "TRIGGER", "EVENT")
}

// privileges returns those that a form of SHOW GRANTS gives on the whole schema.
func (s *session) privileges(ctx context.Context, show string, among ...string) ([]string, error) {
	q := s.roleQuery(ctx)
	syntax, err := roles.Learn(q)
	if err != nil {
		return nil, err
	}
	grants, err := syntax.Show(q, show)
	if err != nil {
		return nil, err
	}
	// A server that ignores the case of names keeps its grants in lower case.
	names, err := s.column(ctx, "SELECT IF(@@lower_case_table_names, LOWER(?), ?)", s.schema, s.schema)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(among), func(privilege string) bool { return !syntax.Holds(grants, privilege, names[0]) }), nil
}

// refuseMissingDefiner follows a CREATE, whose warning is all that an account learns if it may not read others' grants.
func (s *session) refuseMissingDefiner(ctx context.Context) error {
	if !s.hidesAccounts {
		return nil
	}
	warnings, err := s.query(ctx, "SHOW WARNINGS")
	for _, warning := range warnings {
		isOwnRole := strings.Contains(warning[2], "('"+s.host.RoleFor(s.schema)+"'@") // which is made last
		if warning[1] == fmt.Sprint(noSuchDefiner) && !isOwnRole {
			return s.blame(errors.New(warning[2]))
		}
	}
	return err
}

// quoteAccount takes a definer as information_schema gives it.
func quoteAccount(definer string) string {
	at := strings.LastIndex(definer, "@")
	if at < 0 {
		return quote(definer)
	}
	if at == len(definer)-1 { // a MariaDB role has no host
		return quote(definer[:at])
	}
	return quote(definer[:at]) + "@" + quote(definer[at+1:])
}
