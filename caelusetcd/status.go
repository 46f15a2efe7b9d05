package caelusetcd

import (
	"log/slog"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/membership"
)

// amend changes the member's report, which is then written in the background.
func (m *Member) amend(change func(*store.Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.report
	change(&m.report)
	if m.report == before {
		return
	}
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// status is what the pool's statistics say of the member.
func (m *Member) status() membership.Report {
	shares := m.governor.Shares()
	m.mu.Lock()
	defer m.mu.Unlock()
	return membership.Report{Shares: shares, State: membership.State{
		Name: m.report.Name, Version: m.report.Version, RejectedVersion: m.report.Rejected, RejectedReason: m.report.Reason,
		Linked: m.linkProblem == "", LinkChangedAt: m.linkChangedAt, LinkProblem: m.linkProblem,
	}}
}

func (m *Member) logger() *slog.Logger { return m.routes.Fleet.Logger() }
