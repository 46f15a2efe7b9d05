package caelusetcd

import (
	"bytes"
	"context"
	"errors"
	"time"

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
	if err != nil {
		err = errors.Join(err, m.applyPlan(m.filePlan, state))
	}
	if m.routes.Closed() {
		return
	}
	m.amend(func(r *store.Report) {
		r.Revision, r.Version, r.Rejected, r.Reason = state.Revision, m.good.Version, 0, ""
		if err != nil {
			r.Rejected, r.Reason = state.Version, err.Error()
		}
	})
	if err != nil {
		m.routes.Fleet.Logger().Error("caelusetcd: cannot apply the published configuration, and keeps the last good one",
			"version", state.Version, "kept", m.good.Version, "error", err)
	}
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

func (m *Member) applyPlan(filePlan *config.Plan, state *store.State) error {
	plan, err := withMoves(filePlan, state)
	if err != nil {
		return err
	}
	return m.followMoves(m.life, plan, state)
}

// install routes new calls by a plan. It does not wait for earlier leases.
func (m *Member) install(ctx context.Context, plan *config.Plan) error {
	if m.routes.Table().Plan == plan {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err := m.routes.Update(ctx, plan, false)
	if m.routes.Table().Plan == plan {
		return nil
	}
	return err
}
