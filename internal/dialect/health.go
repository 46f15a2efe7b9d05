package dialect

import (
	"errors"
	"fmt"
	"slices"
)

// A SickError says why a server that accepts logins runs no statement.
type SickError struct {
	why     string
	refusal error // the server's
}

func (e *SickError) Error() string { return fmt.Sprintf("%s: %v", e.why, e.refusal) }
func (e *SickError) Unwrap() error { return e.refusal }

// IsSick reports whether a dial failed because the server runs no statement.
func IsSick(err error) bool { return errors.As(err, new(*SickError)) }

var showReadOnly = show("GLOBAL VARIABLES", "read_only", "innodb_read_only", "transaction_read_only", "tx_read_only")

// RefusesWrites asks whether the server is read-only now, in any of the ways that it can be.
func RefusesWrites(c Conn) (bool, error) {
	rows, err := c.Select(showReadOnly)
	return slices.ContainsFunc(rows, func(row Row) bool { return row.on("Value") }), err
}

var showGalera = show("GLOBAL STATUS", "wsrep_ready", "wsrep_cluster_status", "wsrep_local_state_comment",
	"wsrep_last_committed", "wsrep_local_recv_queue")

// checkHealth ends the interview if the server refuses even a statement that does nothing.
// Galera's own status would not do: a node may be told to refuse, or to serve old data.
func (q *interview) checkHealth() {
	_, refusal := q.ask("DO 0")
	if !Means(refusal, Sick) {
		return
	}
	why := "the server accepts logins but refuses statements"
	switch status := q.values(showGalera); {
	case !status.has("wsrep_local_state_comment"):
	case status["wsrep_cluster_status"] != "Primary":
		why = outsideQuorum(status)
	case !status.on("wsrep_ready"):
		why = fmt.Sprintf("the Galera node is not ready (its state is %s)", status["wsrep_local_state_comment"])
	default:
		why = "the Galera node refuses statements, as under wsrep_reject_queries"
	}
	q.err = &SickError{why, refusal}
}

func outsideQuorum(status Row) string {
	return fmt.Sprintf("the Galera node is outside the quorum (wsrep_cluster_status is %s)", status["wsrep_cluster_status"])
}
