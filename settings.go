package caelus

import (
	"context"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	// Off is an explicit none, 0 or false, for a number, a duration or a
	// [Switch] in [Settings]. It exists because a zero field means "inherit,
	// else the default".
	Off = -1

	// Auto leaves [Settings.MaxConns], [Settings.MaxIdle], [Settings.StatementCache]
	// or [Settings.BehindProxy] to the pool.
	Auto = -2
)

// Switch is a setting that is [On], [Off], or zero to inherit.
// [Settings.BehindProxy] may also be [Auto].
type Switch int8

// On turns a [Switch] on.
const On Switch = 1

// PrepareMode says who binds a statement's arguments.
type PrepareMode string

const (
	// PrepareServer sends statements with arguments as prepared statements.
	PrepareServer PrepareMode = "server"

	// PrepareClient has the driver escape the arguments into the statement's
	// text, as the DSN's interpolateParams=true does.
	PrepareClient PrepareMode = "client"
)

// ResetMode says after which leases a connection's session is reset.
type ResetMode string

const (
	// ResetChanged resets a session whenever it passes to another schema. One that
	// stays in its schema is cleaned of what a lease was seen to change.
	ResetChanged ResetMode = "changed"

	// ResetAlways resets after every lease, so that not even borrowers of one
	// schema see what a trigger or a function set.
	ResetAlways ResetMode = "always"

	// ResetSeen cleans only what a lease was seen to change, also between schemas.
	// It suits the shards of one application, which trust each other.
	ResetSeen ResetMode = "seen"
)

// NewConn is a connection that has just been dialled and that nobody has
// borrowed yet. It is valid until [Settings.OnConnect] returns.
type NewConn interface {
	// Addr returns the address that was dialled.
	Addr() string

	// Exec runs a statement on the connection. It must not count on a current schema.
	Exec(ctx context.Context, query string, args ...any) error
}

// Settings say how to reach a host and how to pool its connections. They appear
// once in [Config], for the fleet, and once in each [Host]. A zero field in a
// host inherits the fleet's value, and a zero field there takes the default;
// write [Off] for an explicit none, 0 or false.
//
// Limits on connections hold for each server: a primary and each of its
// replicas have a budget of their own.
type Settings struct {
	// DSN is a go-sql-driver/mysql DSN without an address or a schema, such as
	// "app:secret@/?parseTime=true". It may give settings as parameters with
	// the prefix pool_. A host's DSN replaces the fleet's whole.
	DSN string

	// MySQL stands in place of DSN, for what a DSN cannot say, such as a
	// *tls.Config or a dialer. Leave its Addr and DBName unset. It is copied.
	// Without a TLS ServerName, each server is verified by its own address.
	MySQL *mysql.Config

	// PasswordFile names a file that holds the password, in place of the DSN's.
	// It is read again at each dial, so the password can rotate. A byte-order
	// mark and line endings at its end are not part of the password.
	PasswordFile string

	// Credentials is called at each dial, possibly from several goroutines, for
	// the account to use at addr. An empty user keeps the DSN's. It stands in
	// place of PasswordFile. The connection will serve every schema, so ctx has
	// no route, nor any other value of the call that needed it.
	//
	// A host that has a password of its own, by any of the three means, uses
	// neither the fleet's PasswordFile nor its Credentials.
	Credentials func(ctx context.Context, addr string) (user, password string, err error)

	// OnConnect runs on each new connection before its first borrower, and again
	// after its session is reset. Every borrower sees what it sets. An error fails
	// the dial. As for Credentials, ctx has none of a caller's values.
	OnConnect func(ctx context.Context, conn NewConn) error

	// MaxConns is the most connections to one server, over all its schemas.
	// Dials and closes in progress count. A number is a hard cap.
	//
	// The default is Auto: 16, or MinConns if that is more, and more while callers
	// are kept waiting and the server and the account have half of their
	// connections free. The extra ones go back when they idle or the server fills.
	MaxConns int

	// TotalConns is the most connections to one server from all the processes
	// that share a configuration through package caelusetcd. There it takes the
	// place of Auto, and a number in MaxConns still caps each process. A pool outside
	// caelusetcd takes it all for itself. By default there is no such limit.
	TotalConns int

	// MinConns is the number of connections kept open to each server. The
	// default is 0.
	MinConns int

	// MaxIdle is the most idle connections to one server: one returned beyond
	// it is closed. The default is Auto, which follows MaxConns; Off keeps none.
	MaxIdle int

	// MaxConnsPerSchema is the most connections that one schema may borrow at
	// once. By default there is no such limit.
	MaxConnsPerSchema int

	// SchemaLimits gives some schemas another limit than MaxConnsPerSchema, or
	// none with Off. A key is a name, a range or a pattern, as in Host.Schemas.
	// A name wins over a pattern, and a narrower pattern over a wider one. A
	// host's entries add to the fleet's. The map is copied.
	SchemaLimits map[string]int

	// StatementCache is the number of prepared statements kept on each
	// connection. The default is Auto; Off keeps none.
	StatementCache int

	// AcquireTimeout bounds the wait for a connection; a sooner context
	// deadline wins. The default is 10 seconds.
	AcquireTimeout time.Duration

	// QueryTimeout bounds each statement, reading its rows included. By default
	// only the context does.
	QueryTimeout time.Duration

	// IdleTimeout closes connections above MinConns that have been idle for so
	// long. The default is 10 minutes.
	IdleTimeout time.Duration

	// MaxLifetime replaces connections of about this age, with jitter so that
	// they do not all go at once. The default is 30 minutes.
	MaxLifetime time.Duration

	// Keepalive is the interval between heartbeats on an idle connection. It is
	// lowered to fit the server's wait_timeout. The default is 1 minute.
	Keepalive time.Duration

	// LeakThreshold logs who has held a connection for longer. By default
	// nothing is logged.
	LeakThreshold time.Duration

	// MaxReplicaLag takes a replica out of use while it is further behind, or
	// its replication is stopped. By default lag is not measured.
	MaxReplicaLag time.Duration

	// Heartbeat is "ping", the default, for the protocol's ping, or a SQL
	// statement for proxies that answer pings themselves.
	Heartbeat string

	// Prepare says who binds arguments. The default is PrepareServer.
	Prepare PrepareMode

	// StrictSessions makes it an error to count on session state from one call
	// to the next outside a *sql.Conn or a transaction. When Off, a lone SET or
	// the like stays with its database/sql connection, as under the stock driver.
	// The default is On.
	StrictSessions Switch

	// ReplicaFallback sends replica reads to the primary while no replica is
	// healthy. The default is On.
	ReplicaFallback Switch

	// FollowPrimary looks for the one writable server among a host's addresses
	// when its primary turns read-only. The default is Off.
	FollowPrimary Switch

	// BehindProxy, when On, assumes no more of the server than a stock client
	// does: each command is awaited, and no kill is sent that
	// might reach another session. The default is Auto, which is On for the
	// proxies that can be recognised.
	BehindProxy Switch

	// ResetSessions says after which leases a session is reset. The default is
	// ResetChanged.
	ResetSessions ResetMode

	// AutocommitGroups runs transactions under autocommit=0, on connections that
	// are grouped by that mode. The default is Off.
	AutocommitGroups Switch

	// SchemaRole, such as "rw_{schema}", names the only role that is active while
	// a statement of that schema runs, so that the server keeps tenants apart. It
	// cannot go with BehindProxy or multiStatements. The default is "none".
	SchemaRole string

	// AdminRole is the role under which schemas are created, dropped and listed
	// when SchemaRole is set. The default is "none".
	AdminRole string
}
