package testdb

import "time"

// The first bytes of the protocol's commands.
const (
	ComQuit         byte = 0x01
	ComInitDB       byte = 0x02
	ComQuery        byte = 0x03
	ComPing         byte = 0x0e
	ComStmtPrepare  byte = 0x16
	ComStmtExecute  byte = 0x17
	ComStmtLongData byte = 0x18
	ComStmtClose    byte = 0x19
	ComStmtReset    byte = 0x1a
	ComSetOption    byte = 0x1b
	ComReset        byte = 0x1f
)

// A Command is one request that a client sent through a [Relay].
type Command struct {
	// Conn numbers the relay's connections from 1, in the order of their arrival.
	Conn int
	// Code is one of the Com constants.
	Code byte
	// Text is the SQL of a query or prepare, or of the prepared statement that
	// the command refers to. Only its first 64 KB are kept. A ComInitDB has the
	// USE that it stands for, and a ComSetOption has MultiOn or MultiOff.
	Text string
	// Behind is set if it came in one write with an earlier command that has a reply.
	Behind bool
	// Guard is set for a statement that the pool put in front of another in one
	// query. The relay shows each as a command of its own.
	Guard bool
}

// The texts of a ComSetOption.
const (
	MultiOn  = "multi-statements on"
	MultiOff = "multi-statements off"
)

// IsTrip reports whether the command begins a wait for replies.
func (c Command) IsTrip() bool { return c.hasReply() && !c.Behind }

func (c Command) hasReply() bool {
	return c.Code != ComQuit && c.Code != ComStmtClose && c.Code != ComStmtLongData
}

// Runs reports whether the command runs its Text, directly or as a prepared statement.
func (c Command) Runs() bool { return c.Code == ComQuery || c.Code == ComStmtExecute }

// An Action says what a [Relay] does with a command. The zero Action passes it on.
type Action struct {
	// Delay holds the command back. It still arrives if the client has left by then.
	Delay time.Duration
	// DelayReply holds the reply back once the server has sent it.
	DelayReply time.Duration
	// Fault is what goes wrong after the delay.
	Fault Fault
	// Replace, unless it is empty, is sent to the server as a query in the command's place.
	Replace string
}

// A Fault is a way for a command to go wrong.
type Fault int

const (
	// NoFault delivers the command and its reply.
	NoFault Fault = iota
	// DropCommand cuts the connection; the server never sees the command.
	DropCommand
	// LoseReply lets the server run the command, and cuts the connection when it answers.
	LoseReply
	// HoldReply lets the server run the command; the client never hears from it again.
	HoldReply
	// LoseReplies is LoseReply for the command and the rest of its write. The cut comes only
	// once the server has run them all, whereas LoseReply may cut the later ones short.
	LoseReplies
)
