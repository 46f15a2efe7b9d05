package chaos

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

const (
	addNote       = "INSERT INTO notes (id, ran_in, code, amount, body) VALUES (?, DATABASE(), ?, ?, ?)"
	addSignedNote = "INSERT INTO notes (id, ran_in, code, amount, body, author) VALUES (?, DATABASE(), ?, ?, ?, @user_id)"
	callAddNote   = "CALL add_note(?, ?, ?, ?)"
	// addDecoyNote is only ever prepared. It takes addNote's arguments, so if the pool ran it by a wrongly guessed id, the audit would find its row.
	addDecoyNote = "INSERT INTO notes (id, ran_in, code, amount, body) VALUES (?, -1, ?, ?, ?)"
)

// A clerk runs one errand for one tenant.
type clerk struct {
	caller
	via                 api
	shard               int
	what                string
	wasWide, wasPresent func() bool // all through the errand, so far
}

type errand struct {
	name        string
	weight      int
	run         func(clerk, context.Context) error
	mariaDBOnly bool
	needsWall   bool // a proxy shares its sessions anyway, so the pool resets none for a change of schema
}

// Errands that end in a reset are rare, since a reset empties the cache, and with it what could go stale.
var errands = []errand{
	{name: "a note", weight: 40, run: clerk.addNote},
	{name: "two notes in a transaction", weight: 15, run: clerk.addTwoNotes},
	{name: "two notes in a batch", weight: 10, run: clerk.batchTwoNotes},
	{name: "two notes in a batch with variables", weight: 5, run: clerk.batchTwoSignedNotes},
	{name: "a note by a procedure", weight: 1, run: clerk.callAddNote},
	{name: "a search by code", weight: 10, run: clerk.search},
	{name: "a look at the session", weight: 25, run: clerk.inspect},
	{name: "a note after SET and GET_LOCK", weight: 4, run: clerk.setAndLock},
	{name: "a temporary table that hides the notes", weight: 1, run: clerk.hideNotes},
	{name: "a note with variables", weight: 10, run: clerk.signNote},
	{name: "two notes in a transaction with variables", weight: 10, run: clerk.signTwoNotes},
	{name: "a look at the session with variables", weight: 5, run: clerk.inspectVars},
	{name: "a procedure that sets a variable", weight: 1, run: clerk.signIn},
	{name: "a procedure that changes the schema", weight: 1, run: clerk.wander, mariaDBOnly: true},
	{name: "a note by a procedure that prepares", weight: 2, run: clerk.callAddPreparedNote},
	{name: "a note by a procedure that then fails with 1243", weight: 2, run: clerk.callAddNoteAndFail},
	{name: "two notes around statements that were left prepared", weight: 3, run: clerk.addNotesAroundDecoys},
	{name: "a trigger that leaves traces", weight: 5, run: clerk.visit, needsWall: true},
	{name: "a function or a view that leaves traces", weight: 5, run: clerk.readTracing, needsWall: true},
	{name: "a look for another tenant's traces", weight: 20, run: clerk.lookForTraces, needsWall: true},
}

func (k clerk) newNote(author string) note {
	return note{
		code:   pick(k.rng, []string{"420", "0420", "00420"}),
		amount: fmt.Sprintf("0.%019d7", k.rng.Int64()),
		body:   pick(k.rng, []string{"plain", `it's \ "?"; --`, "süß", "🙂"}),
		author: author,
	}
}

func (k clerk) newUser() string { return fmt.Sprintf(`o'brien\ %d`, k.rng.IntN(1000)) }

// record puts a write in the journal. It stores the note that many times.
func (k clerk) record(n note, copies int, write func(args ...any) error) error {
	id := k.journal.open(k.shard, slices.Repeat([]note{n}, copies)...)
	err := write(id, n.code, n.amount, n.body)
	if k.journal.close(id, k.what, err); !k.wasWide() {
		k.journal.excuse(id)
	}
	return err
}

func (k clerk) transact(ctx context.Context, steps ...step) error {
	tx, err := k.via.begin(ctx)
	if err != nil {
		return err
	}
	defer tx.rollback()
	for _, s := range steps {
		if err := tx.exec(ctx, s.query, s.args...); err != nil {
			return err
		}
	}
	return tx.commit()
}

// insert is either statement, since with no @user_id they store the same.
func (k clerk) insert() string { return pick(k.rng, []string{addNote, addNote, addSignedNote}) }

func (k clerk) addNote(ctx context.Context) error {
	return k.record(k.newNote(""), 1, func(args ...any) error { return k.via.exec(ctx, k.insert(), args...) })
}

func (k clerk) addTwoNotes(ctx context.Context) error {
	return k.record(k.newNote(""), 2, func(args ...any) error { return k.transact(ctx, step{k.insert(), args}, step{k.insert(), args}) })
}

func (k clerk) batchTwoNotes(ctx context.Context) error {
	return k.batch(ctx, k.newNote(""), k.insert())
}

func (k clerk) batchTwoSignedNotes(ctx context.Context) error {
	n := k.newNote(k.newUser())
	return k.batch(k.asUser(ctx, n.author), n, addSignedNote)
}

func (k clerk) batch(ctx context.Context, n note, insert string) error {
	return k.record(n, 2, func(args ...any) error {
		var b caelus.Batch
		b.Exec(insert, args...).Affects(1)
		b.Exec(insert, args...)
		return k.via.run(ctx, &b)
	})
}

// call runs a procedure that writes, and then does more.
func (k clerk) call(ctx context.Context, query string, args []any) error {
	err := k.via.exec(ctx, query, args...)
	// An operator's kill can reach it after its write, and so can the loss of its table.
	if n := harness.Number(err); n == 1317 || n == 1146 || n == 1049 || n == 1213 {
		return errors.Join(err, caelus.ErrOutcomeUnknown)
	}
	return err
}

func (k clerk) callAddNote(ctx context.Context) error {
	return k.record(k.newNote(""), 1, func(args ...any) error { return k.call(ctx, callAddNote, args) })
}

func (k clerk) callAddPreparedNote(ctx context.Context) error {
	return k.record(k.newNote(""), 1, func(args ...any) error { return k.call(ctx, "CALL add_prepared_note(?, ?, ?, ?)", args) })
}

// callAddNoteAndFail gets the error of a statement that the server has forgotten, though this one has run.
func (k clerk) callAddNoteAndFail(ctx context.Context) error {
	return k.record(k.newNote(""), 1, func(args ...any) error {
		err := k.call(ctx, "CALL add_note_and_fail(?, ?, ?, ?)", args)
		if err == nil {
			k.t.Errorf("%s: its error was lost", k.what)
		}
		if harness.Number(err) == 1243 {
			return nil
		}
		return err
	})
}

// addNotesAroundDecoys has the server give out statement ids that the pool does not see.
func (k clerk) addNotesAroundDecoys(ctx context.Context) error {
	decoys := pick(k.rng, []step{
		{"CALL leave_prepared(?)", []any{1 + k.rng.IntN(3)}},
		{query: "CALL leave_prepared(1)"},
		{query: "/*!50000 PREPARE decoy FROM '" + addDecoyNote + "' */"},
	})
	return k.record(k.newNote(""), 2, func(args ...any) error {
		return k.transact(ctx, step{k.insert(), args}, decoys, step{k.insert(), args})
	})
}

func (k clerk) visit(ctx context.Context) error {
	if k.rng.IntN(2) == 0 {
		return k.transact(ctx, step{"INSERT INTO visits (locked) VALUES (?)", []any{0}})
	}
	return k.via.exec(ctx, "INSERT INTO visits (locked) VALUES (0)")
}

func (k clerk) readTracing(ctx context.Context) error {
	return k.queryRow(ctx, pick(k.rng, []string{"SELECT locked FROM tracing", "SELECT leave_traces()"}), nil, new(sql.NullInt64))
}

// lookForTraces allows the tenant's own, which a pool of its own would keep too.
func (k clerk) lookForTraces(ctx context.Context) error {
	locks := []string{"''"}
	for shard := range tenantCount {
		if shard != k.shard {
			locks = append(locks, fmt.Sprintf("IF(IS_USED_LOCK(CONCAT('trace ', CONNECTION_ID(), ' %[1]s')) IS NULL, '', '%[1]s')", schemaOf(shard)))
		}
	}
	var setting, id int
	var visitor, locked string
	query := "SELECT IFNULL(NULLIF(@@group_concat_max_len, @@GLOBAL.group_concat_max_len), 0), last_id DIV 1000000000, IFNULL(@visitor, ''), " +
		"CONCAT(" + strings.Join(locks, ", ") + ") FROM anchor, latest WHERE id = ?"
	err := k.queryRow(ctx, query, []any{1}, &setting, &id, &visitor, &locked)
	home := schemaOf(k.shard)
	own := []int{0, traceOf(home)}
	if err == nil && (!slices.Contains(own, setting) || !slices.Contains(own, id) || visitor != "" && visitor != home || locked != "") {
		k.t.Errorf("%s: found the setting of %d, the id of %d, the variable of %q and the locks of %q; its own number is %d", k.what, setting, id, visitor, locked, traceOf(home))
	}
	return err
}

// asUser sometimes changes the rules of escaping too.
func (k clerk) asUser(ctx context.Context, user string) context.Context {
	vars := map[string]any{"@user_id": user}
	if k.rng.IntN(4) == 0 {
		vars["sql_mode"] = "STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES"
	}
	return caelus.WithVars(ctx, vars)
}

func (k clerk) signNote(ctx context.Context) error {
	n := k.newNote(k.newUser())
	return k.record(n, 1, func(args ...any) error { return k.via.exec(k.asUser(ctx, n.author), addSignedNote, args...) })
}

func (k clerk) signTwoNotes(ctx context.Context) error {
	n := k.newNote(k.newUser())
	return k.record(n, 2, func(args ...any) error {
		return k.transact(k.asUser(ctx, n.author), step{addSignedNote, args}, step{addSignedNote, args})
	})
}

func (k clerk) setAndLock(ctx context.Context) error {
	n := k.newNote(k.newUser())
	return k.record(n, 1, func(args ...any) error {
		return k.transact(ctx, step{"SET @user_id = ?", []any{n.author}}, step{"DO GET_LOCK(?, 0)", []any{schemaOf(k.shard)}}, step{addSignedNote, args})
	})
}

// hideNotes leaves a table in which a later borrower's notes would go missing.
func (k clerk) hideNotes(ctx context.Context) error {
	return k.transact(ctx, step{query: "CREATE TEMPORARY TABLE notes LIKE " + archive + ".notes"}, step{query: "INSERT INTO notes (id) VALUES (-1)"})
}

func (k clerk) signIn(ctx context.Context) error {
	return k.via.exec(ctx, "CALL sign_in(?)", schemaOf(k.shard))
}

func (k clerk) wander(ctx context.Context) error { return k.via.exec(ctx, "CALL wander()") }

func (k clerk) queryRow(ctx context.Context, query string, args []any, into ...any) error {
	rows, err := k.via.query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if rows.Next() {
		return rows.Scan(into...)
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return sql.ErrNoRows
}

// search looks for a code that nobody stores, and that equals the others only as a number.
func (k clerk) search(ctx context.Context) error {
	var found int
	err := k.queryRow(ctx, "SELECT COUNT(*) FROM notes WHERE code = ?", []any{"000420"}, &found)
	if err == nil && found > 0 && k.wasWide() {
		k.t.Errorf("%s: %d rows matched a string as a number", k.what, found)
	}
	return err
}

func (k clerk) inspect(ctx context.Context) error { return k.wantSession(ctx, "SYSTEM") }

func (k clerk) inspectVars(ctx context.Context) error {
	zone, user := fmt.Sprintf("+0%d:00", k.rng.IntN(3)), k.newUser()
	return k.wantSession(caelus.WithVars(ctx, map[string]any{"time_zone": zone, "@user_id": user}), zone+" "+user)
}

// wantSession wants these variables and nothing of another borrower's, but for what a procedure of the same tenant set.
func (k clerk) wantSession(ctx context.Context, vars string) error {
	query, args := "SELECT CONCAT_WS(' ', home, DATABASE(), @@time_zone, @user_id, NULLIF(CAST(@visitor AS BINARY), home), "+
		"IF(IS_USED_LOCK(home) = CONNECTION_ID(), 'locked', NULL)) FROM anchor WHERE id = ", []any{1}
	if k.rng.IntN(2) == 0 {
		query, args = query+"1", nil
	} else {
		query += "?"
	}
	var got string
	err := k.queryRow(ctx, query, args, &got)
	if want := fmt.Sprintf("%[1]s %[1]s %s", schemaOf(k.shard), vars); err == nil && got != want {
		k.t.Errorf("%s: got %q; want %q", k.what, got, want)
	}
	return err
}
