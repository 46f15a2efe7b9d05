package borrow

import (
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/pool"
	"github.com/caelus/caelus/internal/vars"
)

// The commit modes of a session.
const (
	Autocommit pool.CommitMode = iota + 1
	Transactional
)

// An Intent says what a borrower will do first, so that it gets the connection on
// which that is cheapest. The zero Intent takes any.
type Intent struct {
	sqlHash   uint64
	vars      *vars.Set
	first     pool.FirstStep
	mode      pool.CommitMode
	kept      bool
	onlyHolds bool
}

// PingIntent is that of a ping that must reach the borrower's schema.
func PingIntent() Intent { return Intent{first: pool.Text} }

// textIntent is that of a lease that begins with a statement that has no arguments.
func textIntent() Intent { return Intent{first: pool.Text, mode: Autocommit} }

// statementIntent is that of a lease that begins with one that has some, or that is kept in a *sql.Stmt.
func statementIntent(sqlHash uint64, kept bool) Intent {
	return Intent{first: pool.Prepared, mode: Autocommit, sqlHash: sqlHash, kept: kept}
}

// TxIntent is that of a lease that begins with a transaction.
func TxIntent() Intent { return Intent{first: pool.Text, mode: Transactional} }

// With returns the intent of a borrower who wants these variables too.
func (i Intent) With(set *vars.Set) Intent {
	i.vars = set
	if set != nil && i.first == pool.Anything {
		i.first, i.onlyHolds = pool.Text, true
	}
	return i
}

// InTx returns the intent of a borrower who has begun a transaction.
func (i Intent) InTx() Intent {
	i.mode = Transactional
	return i
}

// HasCall reports whether the borrower is about to make a call, and does not just hold a connection.
func (i Intent) HasCall() bool { return i.first != pool.Anything && !i.onlyHolds }

// Kind is the same for intents whose leases should last about as long.
func (i Intent) Kind() uint64 { return i.sqlHash + uint64(i.first)<<8 + uint64(i.mode)<<16 }

// Preference describes the connection to a server that suits the intent.
func (i Intent) Preference(schema *Schema, plan *config.HostPlan, keepsTypes bool) pool.Preference {
	if i.first == pool.Anything {
		return pool.Preference{}
	}
	want := pool.Preference{Schema: schema.Tag(), Variables: i.vars.Tag(), First: pool.Text}
	if plan.AutocommitGroups {
		want.CommitMode = i.mode
	}
	keepsAny := plan.StatementCache > 0 || !keepsTypes
	if i.first == pool.Prepared && plan.StatementCache != 0 && (i.kept || keepsAny && !plan.ClientPrepare) {
		want.First, want.Statement = pool.Prepared, schema.Key(i.sqlHash, i.vars).Bit()
	}
	return want
}
