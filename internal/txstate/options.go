package txstate

import (
	"database/sql"
	"fmt"
)

// Options are a transaction's isolation level and access mode.
type Options struct {
	// Isolation is the statement that sets it, or "".
	Isolation string
	ReadOnly  bool
}

var isolationLevels = map[sql.IsolationLevel]string{
	sql.LevelDefault:         "",
	sql.LevelReadUncommitted: "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
	sql.LevelReadCommitted:   "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
	sql.LevelRepeatableRead:  "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
	sql.LevelSerializable:    "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
}

// NewOptions refuses the levels that the driver refuses.
func NewOptions(level sql.IsolationLevel, readOnly bool) (Options, error) {
	isolation, ok := isolationLevels[level]
	if !ok {
		return Options{}, fmt.Errorf("mysql: unsupported isolation level: %d", level)
	}
	return Options{isolation, readOnly}, nil
}

// Start returns the statement that begins the transaction, as the driver has it.
func (o Options) Start() string {
	if o.ReadOnly {
		return "START TRANSACTION READ ONLY"
	}
	return "START TRANSACTION"
}
