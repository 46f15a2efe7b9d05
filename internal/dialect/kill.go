package dialect

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// noThread is an id that a server gives out last of all.
const noThread = "4294967295"

// No statement has these ids. They stand for a thread that must be spared, and one that the process list hides.
const sparedQuery, unlistedQuery = "-1", "-2"

// unknownQuery is the error of a KILL QUERY ID that finds no such statement.
const unknownQuery = 1957

var (
	// ErrSpared means that a thread was not killed, because that was unsafe just then. Try again shortly.
	ErrSpared = errors.New("the server's thread may be loading a table's triggers")
	// ErrUnlisted is an [ErrSpared] for a thread that only a kill that is not exact can reach.
	ErrUnlisted = fmt.Errorf("%w, and is not in the process list", ErrSpared)
)

// MariaDB's parser takes a kill of any kind for the end of its text. If that text is a trigger's, the
// table is cached with the trigger marked as broken, and writes fail until FLUSH TABLES. Triggers are
// loaded while a statement opens its tables. These conditions find a thread that is there, or may be soon.
const (
	opensTables = "STATE = 'Opening tables'"
	// The states that come before opening have no names of their own, so age tells them from long work.
	justBegun = "TIME_MS < 25 AND STATE NOT LIKE 'Waiting%' AND " +
		"STATE NOT IN ('Executing', 'Sending data', 'Statistics', 'Update', 'Updating', 'User lock', 'User sleep')"
)

// A Target is a thread to kill.
type Target struct {
	Thread uint64
	// Exact spares a thread that has gone on to another statement since it was looked at, as in
	// a procedure or a batch. It is only for KILL QUERY, and may never hit a loop of short statements.
	Exact bool
}

// Kill sends a KILL of that scope for each target, and returns their errors, which may be [ErrSpared].
// each runs statements in order, and returns theirs.
func (f *Facts) Kill(each func(statements []string) []error, scope string, targets []Target) []error {
	if f.Product == MariaDB {
		return killUnlessLoading(each, scope, targets)
	}
	kills := make([]string, len(targets))
	for i, t := range targets {
		kills[i] = fmt.Sprintf("KILL %s %d", scope, t.Thread)
	}
	return each(kills)
}

// killUnlessLoading has the server decide, so that no round trip comes between the look and the kills.
func killUnlessLoading(each func([]string) []error, scope string, targets []Target) []error {
	ids, kills := make([]string, len(targets)), make([]string, len(targets))
	for i, t := range targets {
		ids[i] = strconv.FormatUint(t.Thread, 10)
		query := fmt.Sprintf(`IFNULL(JSON_VALUE(@caelus_queries, '$."%d"'), %s)`, t.Thread, unlistedQuery)
		if t.Exact {
			kills[i] = "KILL QUERY ID " + query
		} else {
			kills[i] = fmt.Sprintf("KILL %s IF(%s = %s, %s, %d)", scope, query, sparedQuery, noThread, t.Thread)
		}
	}
	unsafe := opensTables + " OR " + justBegun
	if scope == "QUERY" { // which does nothing to an idle thread, unless a statement arrives just then
		unsafe += " OR " + idle
	}
	look := fmt.Sprintf("SET @caelus_queries = (SELECT JSON_OBJECTAGG(ID, IF(%s, %s, QUERY_ID)) FROM information_schema.PROCESSLIST WHERE ID IN (%s))",
		unsafe, sparedQuery, strings.Join(ids, ","))

	errs := each(append([]string{look}, kills...))
	if Number(errs[0]) != 0 { // as on a full disk: an earlier look must not spare a thread for ever
		each([]string{"SET @caelus_queries = NULL"})
	}
	errs = errs[1:]
	for i, err := range errs {
		switch {
		case Number(err) == unknownQuery && strings.Contains(err.Error(), unlistedQuery):
			errs[i] = ErrUnlisted
		case Number(err) == unknownQuery, namesNoThread(err):
			errs[i] = ErrSpared
		}
	}
	return errs
}

func namesNoThread(err error) bool {
	return Means(err, NoThread) && strings.Contains(err.Error(), noThread)
}

// KillsByThread reports whether a KILL of that scope sent on c reaches the server, with its number unchanged.
// A proxy such as MaxScale takes the number for one of its own sessions, and shows no other sign.
func (f *Facts) KillsByThread(c Conn, scope string) (bool, error) {
	if f.Product == TiDB { // whose ids are for the whole cluster, and which only warns of an unknown one
		return true, nil
	}
	_, err := c.Select("KILL " + scope + " " + noThread)
	if err != nil && c.Lost(err) {
		return false, err
	}
	if !namesNoThread(err) {
		return false, nil
	}
	// A proxy may make up that error, but then the server's session has no record of it.
	errs, err := SelectRow(c, "SHOW COUNT(*) ERRORS")
	if err != nil && c.Lost(err) {
		return false, err
	}
	return errs.Sole() == "1", nil
}
