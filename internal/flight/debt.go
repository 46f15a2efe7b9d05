package flight

import (
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

// ClearWarnings names a table, without which MariaDB keeps the last statement's warnings.
const ClearWarnings = "DO (SELECT 1 FROM (SELECT 1) AS caelus)"

// A Debt is what a session owes, whoever borrows it. Each part is owed until the server has confirmed it.
type Debt uint16

// The parts of a Debt.
const (
	OwesReset          Debt = 1 << iota
	OwesRestore             // of the login's settings, after a reset
	OwesClearFoundRows      // only ever with OwesRestore
	OwesLoginRole           // which a reset does not bring back
	OwesRollback            // options for the next transaction may have been left
	OwesUse                 // the current schema, or the role, may not be what the session's record says
	OwesClearLeftovers      // the profiles or the resource group
	OwesClearProfiles       // before a statement that may read them
	OwesClearWarnings       // of a statement that was sent with a wrong id

	// OwesNewSession is a reset, and all that must follow one.
	OwesNewSession = OwesReset | OwesRestore | OwesUse | OwesClearProfiles
)

// ResetDebt is what a session owes for a reset, once its leases have had those effects.
// With foundOne, FOUND_ROWS() is already what clearing would make it.
func ResetDebt(login *dialect.Leftovers, did sqlscan.Effects, foundOne bool) Debt {
	debt := OwesNewSession
	if !foundOne { // clearing it costs a seventh of a point read on loopback
		debt |= OwesClearFoundRows
	}
	if login.HoldsRoles || did.Has(sqlscan.Calls|sqlscan.Escalates) { // any routine can set one, unseen
		debt |= OwesLoginRole
	}
	if login.HoldsGroups || did.Has(sqlscan.Calls) {
		debt |= OwesClearLeftovers
	}
	return debt
}

// Has reports whether any of those parts is owed.
func (d Debt) Has(some Debt) bool { return d&some != 0 }

// Due lists what must be paid before a statement with those effects, but for the USE.
func (d Debt) Due(login *dialect.Origin, rollback string, next sqlscan.Effects) Due {
	due := Due{Reset: d.Has(OwesReset)}
	if d.Has(OwesRollback) && !due.Reset {
		due.Rollback = rollback
	}
	if d.Has(OwesRestore) {
		due.Restore = login.Assignments
	}
	if d.Has(OwesClearFoundRows) {
		due.ClearFoundRows, due.Restore = login.ClearFoundRows, joined(due.Restore, login.AssignFoundRows)
	}
	if d.Has(OwesLoginRole) {
		due.Role = login.SetRole
	}
	if d.Has(OwesClearLeftovers) || d.Has(OwesClearProfiles) && next.Has(sqlscan.ReadsHistory|sqlscan.Calls) {
		due.ClearLeftovers = login.Clear
	}
	if d.Has(OwesClearWarnings) {
		due.Last = ClearWarnings
	}
	return due
}

// Pay takes what the server has confirmed of the flight that was planned for due.
func (d *Debt) Pay(f *Flight, due *Due) {
	if f.Reset.Done() {
		*d &^= OwesReset | OwesRollback | OwesClearWarnings
	}
	for i := range f.Guard {
		if !f.Guard[i].Done() {
			return
		}
		switch f.Guard[i].Kind {
		case Rollback:
			*d &^= OwesRollback
		case Set:
			if due.Restore != "" {
				*d &^= OwesRestore | OwesClearFoundRows
			}
		case ClearLeftovers:
			*d &^= OwesClearLeftovers | OwesClearProfiles
		case Role: // the server keeps a schema's privileges until the next USE
			*d = *d&^OwesLoginRole | OwesUse
		case Use:
			*d &^= OwesUse
		case Plain:
			*d &^= OwesClearWarnings
		default:
		}
	}
}
