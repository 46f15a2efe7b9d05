package borrow

import "github.com/caelus/caelus/internal/sqlscan"

// A Snapshot is what a borrower is doing with its connection.
type Snapshot struct {
	ID      uint64 // the server's number for the connection
	Schema  string
	SQL     string // the lease's last statement
	Mode    sqlscan.Mode
	Running bool

	InTransaction bool
}
