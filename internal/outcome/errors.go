package outcome

import "errors"

// The root package exports and documents these.
var (
	ErrUnknown      = errors.New("caelus: outcome unknown")
	ErrClosed       = errors.New("caelus: the pool is closed")
	ErrConnLost     = errors.New("caelus: the connection was lost")
	ErrTxAborted    = errors.New("caelus: the transaction was aborted")
	ErrSessionState = errors.New("caelus: session state does not carry between calls")
	ErrReleased     = errors.New("caelus: the connection was already released")
	ErrRoleSwitch   = errors.New("caelus: the statement could leave its schema's role")
	ErrBusy         = errors.New("caelus: the connection is busy")
)
