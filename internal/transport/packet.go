package transport

import (
	"encoding/binary"

	"github.com/go-sql-driver/mysql"
)

// The little of the wire protocol that the tap needs. A packet is three bytes of
// length, a sequence number, and a payload whose first byte says what it is.
const (
	headerSize = 4

	comQuery       = 0x03
	comPing        = 0x0e
	comStmtPrepare = 0x16
	comStmtClose   = 0x19
	comStmtReset   = 0x1a
	comSetOption   = 0x1b
	comReset       = 0x1f

	okPacket  = 0x00
	eofPacket = 0xfe
	errPacket = 0xff

	// Status flags.
	inTransaction      = 0x0001
	autocommit         = 0x0002
	moreResults        = 0x0008
	noBackslashEscapes = 0x0200

	deprecateEOF  = 1 << 24 // a capability
	cacheMetadata = 1 << 4  // one of MariaDB's own
)

func appendHeader(b []byte, length int) []byte {
	return append(b, byte(length), byte(length>>8), byte(length>>16), 0)
}

func appendPacket(b []byte, sequence byte, payload []byte) []byte {
	b = appendHeader(b, len(payload))
	b[len(b)-1] = sequence
	return append(b, payload...)
}

func appendCommand(b []byte, command byte, argument string) []byte {
	return append(append(appendHeader(b, 1+len(argument)), command), argument...)
}

func appendForStatement(b []byte, command byte, id uint32) []byte {
	return binary.LittleEndian.AppendUint32(append(appendHeader(b, 5), command), id)
}

func payloadLength(header []byte) int { return int(header[0]) | int(header[1])<<8 | int(header[2])<<16 }

// cutPacket returns the first payload in b, if all of it is there.
func cutPacket(b []byte) (payload, rest []byte, ok bool) {
	if len(b) < headerSize || len(b) < headerSize+payloadLength(b) {
		return nil, b, false
	}
	end := headerSize + payloadLength(b)
	return b[headerSize:end], b[end:], true
}

// cutNumber reads an integer whose first byte gives its length. It returns no rest if that is cut short.
func cutNumber(b []byte) (n uint64, rest []byte) {
	if len(b) == 0 {
		return 0, nil
	}
	size := 0
	switch b[0] {
	case 0xfc:
		size = 2
	case 0xfd:
		size = 3
	case 0xfe:
		size = 8
	default:
		return uint64(b[0]), b[1:]
	}
	if len(b) <= size {
		return 0, nil
	}
	for i := size; i > 0; i-- {
		n = n<<8 | uint64(b[i])
	}
	return n, b[1+size:]
}

// parseError reads a payload as the driver does, if it is an error's.
func parseError(payload []byte) (*mysql.MySQLError, bool) {
	if len(payload) < 3 || payload[0] != errPacket {
		return nil, false
	}
	e, message := &mysql.MySQLError{Number: binary.LittleEndian.Uint16(payload[1:])}, payload[3:]
	if len(message) > len(e.SQLState) && message[0] == '#' {
		message = message[1+copy(e.SQLState[:], message[1:]):]
	}
	e.Message = string(message)
	return e, e.Number != 0
}

// parseEnd reads the payload that ends a result: an OK, or on a server that sends them an EOF.
func parseEnd(payload []byte, sendsEOF bool) (status, warnings uint16) {
	if len(payload) == 5 && payload[0] == eofPacket && sendsEOF {
		return binary.LittleEndian.Uint16(payload[3:]), binary.LittleEndian.Uint16(payload[1:])
	}
	_, rest := cutNumber(payload[min(1, len(payload)):]) // the affected rows
	_, rest = cutNumber(rest)                            // the insert id
	if len(rest) < 4 {
		return 0, 0
	}
	return binary.LittleEndian.Uint16(rest), binary.LittleEndian.Uint16(rest[2:])
}

// parsePrepareOK reads the first payload of the reply to a prepare that succeeded.
func parsePrepareOK(payload []byte) (id uint32, columns, params int, ok bool) {
	if len(payload) < 9 || payload[0] != okPacket {
		return 0, 0, 0, false
	}
	return binary.LittleEndian.Uint32(payload[1:]), int(binary.LittleEndian.Uint16(payload[5:])), int(binary.LittleEndian.Uint16(payload[7:])), true
}

// A Param is what the server made of one placeholder when it prepared a statement.
type Param struct {
	Type   byte // the protocol's number
	Binary bool // it has no character set
	Length uint32
}

func parseParam(definition []byte) Param {
	const binaryCharset, fixedFields = 63, 12
	if len(definition) < fixedFields {
		return Param{}
	}
	// After the names come the character set, the length, the type, flags, decimals and a filler.
	fixed := definition[len(definition)-fixedFields:]
	return Param{Type: fixed[6], Binary: binary.LittleEndian.Uint16(fixed) == binaryCharset, Length: binary.LittleEndian.Uint32(fixed[2:])}
}

// parsePrepared reads the whole reply to a prepare that succeeded.
func parsePrepared(reply []byte) (id uint32, params []Param, ok bool) {
	first, reply, _ := cutPacket(reply)
	id, _, n, ok := parsePrepareOK(first)
	for ; ok && n > 0; n-- {
		var definition []byte
		definition, reply, ok = cutPacket(reply)
		params = append(params, parseParam(definition))
	}
	return id, params, ok
}
