package server

import "sync/atomic"

// checks is the state of the checks that an observer asks for.
type checks struct {
	running atomic.Bool
}
