package caelustest

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/sqlscan"
	"github.com/caelus/caelus/internal/testdb"
)

// LoseNextReply lets the server run the next statement that starts with prefix, in any case and after any
// comments, and then cuts its connection in place of the reply. After LoseNextReply("COMMIT"), a
// transaction or a batch commits and its caller gets [caelus.ErrOutcomeUnknown].
//
// The prefix may also match a statement of the pool's own, so give more than SELECT or SET.
// Statements cannot be seen, or their replies lost, if the DSN asks for TLS or compression.
func (s *Server) LoseNextReply(prefix string) { s.losses.add(prefix) }

// SetLatency adds d to every round trip from now on, and zero ends that. As with
// [Server.LoseNextReply], the DSN must not ask for TLS or compression.
func (s *Server) SetLatency(d time.Duration) { s.relay.SetDelay(d) }

// Down cuts every connection and refuses new ones, as a server that has crashed would. Open transactions roll back.
func (s *Server) Down() {
	s.relay.Refuse(true)
	s.relay.CutAll()
}

// Up ends [Server.Down]. The server has the same address, and all that was committed. It takes
// half a second, the longest that a pool waits between dials, so the next call finds the server.
func (s *Server) Up() {
	s.relay.Refuse(false)
	time.Sleep(pool.MaxBackoff)
}

// losses are the statements whose replies have yet to be lost.
type losses struct {
	mu       sync.Mutex
	prefixes []string // in upper case
}

func (l *losses) add(prefix string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.prefixes = append(l.prefixes, strings.ToUpper(strings.TrimSpace(prefix)))
}

func (l *losses) decide(c testdb.Command) testdb.Action {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.prefixes) == 0 || !c.Runs() {
		return testdb.Action{}
	}
	for _, statement := range statementsIn(c.Text) {
		statement = strings.ToUpper(strings.TrimSpace(statement))
		i := slices.IndexFunc(l.prefixes, func(prefix string) bool { return strings.HasPrefix(statement, prefix) })
		if i >= 0 {
			l.prefixes = slices.Delete(l.prefixes, i, i+1)
			return testdb.Action{Fault: testdb.LoseReplies}
		}
	}
	return testdb.Action{}
}

var hexLiteral = regexp.MustCompile(`X'([[:xdigit:]]+)'`)

// statementsIn finds what a query may run. The pool sends several statements in one, and has some prepared from hex.
func statementsIn(query string) []string {
	statements := append(sqlscan.Split(query, 0), query)
	for _, literal := range hexLiteral.FindAllStringSubmatch(query, -1) {
		text, _ := hex.DecodeString(literal[1]) // what the server would refuse need not match
		statements = append(append(statements, sqlscan.Split(string(text), 0)...), string(text))
	}
	return statements
}
