package dialect

import (
	"strings"

	"github.com/go-sql-driver/mysql"
)

// A Class is the set of things that a server's error means to the pool.
type Class uint32

const (
	// Fatal ends the connection.
	Fatal Class = 1 << iota
	// Unread is fatal, and the server did not run the command.
	Unread
	// RollsBack undoes the whole transaction, and not only the statement.
	RollsBack
	// MaybeCommitted answers a commit of which all or a part may stand.
	MaybeCommitted
	// Spoils leaves a prepared statement unfit to run again.
	Spoils
	// Forgotten says that the session has no statement with that id.
	Forgotten
	// TooManyStatements refuses a prepare for the server's limit.
	TooManyStatements
	// Syntax refuses a text that the server cannot parse.
	Syntax
	// KillDenied refuses a kill, for as long as its victim runs as another definer.
	KillDenied
	// Full refuses a dial for the server's or the user's limit on connections.
	Full
	// ReadOnlyServer refuses a write because the server takes none.
	ReadOnlyServer
	// ReadOnlyTransaction refuses a write because its transaction takes none.
	ReadOnlyTransaction
	// Sick refuses a statement unread, on a server that runs none, such as a Galera
	// node outside the quorum.
	Sick
	// NoThread answers a kill of a connection that the server does not have.
	NoThread
	// Conflict refuses a commit for what is in it, and stores none of it.
	Conflict
	// BadVariable refuses a SET for a name or a value, before it has changed anything.
	BadVariable
	// Interrupted ends a statement that got a KILL QUERY.
	Interrupted
	// Uncommitted answers a commit, and shows that none of it stands. Any other answer may come
	// from a cluster that does not know, or from a proxy that has committed on other shards.
	Uncommitted
	// Absent refuses a USE or a SET ROLE because there is no such schema or role.
	Absent
	// NoTable is what a statement may get when its current schema has been dropped.
	NoTable
	// Deadlock says that another transaction won, and that this one may succeed if it runs again.
	Deadlock
	// InBranch refuses a ROLLBACK because the session has an XA branch.
	InBranch
	// Transient is any other refusal that passes by itself.
	Transient
)

// refusesCommit are the classes that are Uncommitted when the server itself gives them.
const refusesCommit = Unread | ReadOnlyServer | ReadOnlyTransaction | Sick | Conflict

// A meaning is what one error number says. Some numbers serve several purposes,
// and then only tells whether class is meant.
type meaning struct {
	class, always Class
	only          func(f *Facts, message string) bool
}

const interrupted = 1317

var meanings = map[uint16]meaning{
	1015: {class: ReadOnlyServer, only: lockRefusedAsReadOnly}, // cannot lock: MySQL, under innodb_read_only
	1020: {class: RollsBack | Conflict | Deadlock},             // record changed: MariaDB, under innodb_snapshot_isolation
	1036: {class: ReadOnlyServer, only: mayBeInnoDBReadOnly},   // the table is read only
	1040: {class: Full},
	1046: {class: NoTable}, // no schema is current
	1047: {class: Sick | RollsBack},
	1049: {class: Absent | NoTable},
	1053: {class: Fatal},    // shutting down
	1062: {class: Conflict}, // duplicate key, which TiDB may find only at the commit
	1064: {class: Syntax},
	1094: {class: NoThread},
	1095: {class: KillDenied},
	1105: {class: Spoils},  // given for an oversized parameter, among much else
	1142: {class: NoTable}, // denied, as when the schema's role has been dropped too
	1146: {class: NoTable},
	1153: {class: Fatal | Unread},             // packet too large
	1180: {class: MaybeCommitted | RollsBack}, // also Galera's answer to a statement that makes its transaction too large
	1193: {class: BadVariable},                // unknown
	1203: {class: Full},
	1205: {always: Transient, class: RollsBack, only: func(f *Facts, _ string) bool { return f.rollbackOnTimeout }}, // lock wait timeout
	1206: {class: RollsBack},                                                                                        // lock table full
	1213: {class: RollsBack | Conflict | Deadlock},                                                                  // deadlock
	1226: {class: Full},
	1227: {class: BadVariable}, // it needs a privilege
	1229: {class: BadVariable}, // it is global
	1231: {class: BadVariable}, // wrong value
	1232: {class: BadVariable}, // wrong type
	1238: {class: BadVariable}, // it is read-only
	1243: {class: Spoils | Forgotten},
	1290: {class: ReadOnlyServer, only: mentions("read-only", "read_only")}, // also given for secure_file_priv and others
	1298: {class: BadVariable},                                              // unknown time zone
	1300: {class: BadVariable},                                              // a string that its character set cannot hold
	1305: {class: NoTable},                                                  // no such routine
	1317: {class: Interrupted},
	1399: {class: InBranch},
	1402: {class: RollsBack}, // the three ways for an XA branch to be rolled back
	1613: {class: RollsBack},
	1614: {class: RollsBack},
	1412: {class: Transient}, // the table has changed since the snapshot
	1461: {class: TooManyStatements | Transient},
	1467: {class: Deadlock},                   // how MariaDB reports one over the AUTO_INCREMENT lock
	1598: {class: MaybeCommitted | RollsBack}, // the binary log failed, and the server may abort
	1615: {class: Spoils | Transient},
	1621: {class: BadVariable}, // it is read-only in a session
	1649: {class: BadVariable}, // unknown locale
	1792: {class: ReadOnlyTransaction},
	1836: {class: ReadOnlyServer},
	1874: {class: ReadOnlyServer}, // innodb_read_only
	1927: {class: Fatal},          // killed: MariaDB
	1959: {class: Absent},         // no such role: MariaDB
	2006: {class: Fatal},          // a client's errors, which a proxy passes on when it loses its backend
	2013: {class: Fatal},
	3032: {class: Fatal},                                                             // offline_mode
	3100: {class: MaybeCommitted | RollsBack},                                        // Group Replication: the majority may yet apply it
	3101: {class: RollsBack | Conflict | Deadlock},                                   // Group Replication: certification failed
	3169: {class: Fatal},                                                             // killed: MySQL
	3530: {class: Absent},                                                            // the role is not granted: MySQL
	3572: {class: Transient},                                                         // NOWAIT: MySQL
	4031: {class: Fatal | Unread, only: mentions("wait_timeout")},                    // MariaDB uses the number for something else
	4081: {class: Fatal, only: notMariaDB},                                           // global_connection_memory_limit; MariaDB has both numbers for ROW variables
	4082: {class: Fatal, only: notMariaDB},                                           // connection_memory_limit
	9007: {class: RollsBack | Conflict | Deadlock, only: mentions("Write conflict")}, // TiDB
}

func mentions(words ...string) func(*Facts, string) bool {
	return func(_ *Facts, message string) bool {
		for _, word := range words {
			if strings.Contains(message, word) {
				return true
			}
		}
		return false
	}
}

func notMariaDB(f *Facts, _ string) bool { return f.Product != MariaDB }

// mayBeInnoDBReadOnly leaves out a table that is read-only by itself, as a MERGE table can be.
// innodb_read_only is set at the start, so only a session that outlasts its server can miss it.
func mayBeInnoDBReadOnly(f *Facts, _ string) bool {
	return f.ReadOnly || f.Proxied || f.Product == Aurora
}

func lockRefusedAsReadOnly(f *Facts, message string) bool {
	return mayBeInnoDBReadOnly(f, message) && mentions("read only", "errno: 165")(f, message)
}

// Means reports whether err is this server's error of any of these classes.
func (f *Facts) Means(err error, classes Class) bool {
	e, ok := err.(*mysql.MySQLError) //nolint:errorlint // as in Number
	return ok && f.classOf(e)&classes != 0
}

// brokenLink is the SQLSTATE of the errors with which a server hangs up, such as a timeout on its socket.
var brokenLink = [5]byte{'0', '8', 'S', '0', '1'}

func (f *Facts) classOf(e *mysql.MySQLError) (class Class) {
	m, listed := meanings[e.Number]
	class = m.always
	if m.only == nil || m.only(f, e.Message) {
		class |= m.class
	}
	if !listed && e.SQLState == brokenLink {
		class = Fatal
	}
	if class&refusesCommit != 0 && !f.Proxied {
		class |= Uncommitted
	}
	if f.Product == Vitess {
		class = onVitess(class, e)
	}
	return class
}

// onVitess corrects a class for Vitess, which runs a lone write to several shards as a transaction of
// its own, commits that shard by shard, and passes on the error of the first that fails.
func onVitess(class Class, e *mysql.MySQLError) Class {
	if e.Number == interrupted { // which it gives for a transaction that it has ended
		class |= RollsBack
	}
	if strings.Contains(e.Message, "during query: commit") || e.Number == interrupted && strings.Contains(e.Message, "transaction") {
		class = class&^refusesCommit | MaybeCommitted
	}
	return class
}

var unknownServer Facts

// Means is Facts.Means for a server of which nothing is known, as after a failed dial.
func Means(err error, classes Class) bool { return unknownServer.Means(err, classes) }

// Number returns the server's error number, or zero for any other error. The
// driver returns its errors bare.
func Number(err error) uint16 {
	if e, ok := err.(*mysql.MySQLError); ok { //nolint:errorlint // a wrapped one is a hook's, not this command's
		return e.Number
	}
	return 0
}
