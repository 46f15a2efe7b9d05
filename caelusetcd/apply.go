package caelusetcd

import (
	"bytes"
	"errors"

	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/config"
)

var errDeleted = errors.New("the configuration was deleted from etcd")

// apply brings the pool up to a state, and reports that. If the state's file
// cannot be used, the last good one stays, and the moves are still followed.
func (m *Member) apply(state *store.State) {
	m.applying.Lock()
	defer m.applying.Unlock()
	if m.state != nil && state.Revision < m.state.Revision {
		return
	}
	m.state = state
	err := m.applyFile(state)
	if err != nil && state.Version > 0 { // an etcd that has been emptied has lost the moves too
		if movesErr := m.applyPlan(m.filePlan, state); movesErr != nil && movesErr.Error() != err.Error() {
			err = errors.Join(err, movesErr)
		}
	}
	if m.routes.Closed() {
		return
	}
	m.budget.SetVersion(m.good.Version)
	m.governor.Reconcile()
	m.noteApplied(state, err)
}

func (m *Member) noteApplied(state *store.State, err error) {
	rejected, reason := int64(0), ""
	if err != nil {
		rejected, reason = state.Version, err.Error()
	}
	var before store.Report
	m.amend(func(r *store.Report) {
		before = *r
		r.Revision, r.Version, r.Rejected, r.Reason = state.Revision, m.good.Version, rejected, reason
	})
	if err != nil && reason != before.Reason {
		m.logger().Error("caelusetcd: cannot apply the published configuration; keeping the last good one",
			"version", state.Version, "kept", m.good.Version, "error", err)
	}
	if before.Version != 0 && before.Version != m.good.Version {
		m.logger().Info("caelusetcd: applied a new configuration", "version", m.good.Version)
	}
}

// revision returns that of the last state that was applied.
func (m *Member) revision() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report.Revision
}

// forgetRevision lets apply take an earlier revision, as etcd has after a restore.
func (m *Member) forgetRevision() {
	m.applying.Lock()
	defer m.applying.Unlock()
	m.state = nil
}

func (m *Member) applyFile(state *store.State) (err error) {
	if state.Version == 0 {
		return errDeleted
	}
	plan := m.filePlan
	if !bytes.Equal(state.File, m.good.File) {
		if plan, err = m.options.publishedPlan(state); err != nil {
			return err
		}
	}
	if err := m.applyPlan(plan, state); err != nil {
		return err
	}
	m.good, m.filePlan = state, plan
	return nil
}

// applyPlan gives the pool a file's plan with the state's moves, and holds the schemas that are moving.
// The member reports the state's revision only afterwards, which tells a mover that it may go on.
func (m *Member) applyPlan(filePlan *config.Plan, state *store.State) error {
	v, err := newView(filePlan, state)
	if err != nil {
		return err
	}
	// Held calls must find the new place when they are let go.
	if m.routes.Table().Plan != v.plan {
		if err := m.routes.Install(v.plan); err != nil {
			return err
		}
	}
	m.followHolds(v.records)
	return nil
}
