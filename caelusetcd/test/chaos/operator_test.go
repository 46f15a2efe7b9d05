package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/caelus/caelus/caelusetcd"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// moved is the event of a move that has finished.
const moved = "moved"

var otherHost = map[string]string{"db1": "db2", "db2": "db1"}

// status returns false while etcd does not answer.
func (w *world) status(ctx context.Context, tenant string) (caelusetcd.MoveStatus, bool) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	all, err := caelusetcd.Moves(ctx, w.Client, w.Prefix)
	for _, status := range all {
		if status.Schema == tenant {
			return status, true
		}
	}
	return caelusetcd.MoveStatus{Schema: tenant, Host: "db1"}, err == nil
}

// nextOrder is what an operator would do next, to keep a tenant moving.
func nextOrder(random *rand.Rand, s caelusetcd.MoveStatus) order {
	o := order{Act: "move", Tenant: s.Schema, Host: otherHost[s.Host]}
	if s.To != "" {
		o.Act = pick(random, "resume", "resume", "undo")
	} else if slices.Contains(s.OldCopies, o.Host) {
		o.Act = "drop"
	}
	return o
}

// operate takes one tenant a step further. Most movers are killed or frozen on the way.
// A frozen one wakes while another has its move, or after others have ended it or taken the tenant back again.
func (w *world) operate(ctx context.Context, random *rand.Rand) {
	status, ok := w.status(ctx, pick(random, w.tenants...))
	if !ok {
		store.Pause(ctx, store.RetryAfter)
		return
	}
	o := nextOrder(random, status)
	if o.Act != "drop" { // in turn, so that a short run has each
		fates := []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL, 0}
		o.Signal = fates[w.fates%len(fates)]
		w.fates++
	}
	o.Step, o.After = pick(random, "holding", "fencing", "copying", "comparing", "opening"), upTo(random, pick(random, 1, 20*time.Millisecond, 200*time.Millisecond))
	if o.Act == "undo" {
		o.Step = "undoing"
	}
	p := w.startMover(o)
	if w.await(ctx, p, o) {
		defer p.signal(syscall.SIGCONT)
		store.Pause(ctx, 200*time.Millisecond) // it stops a moment after it says so
		if random.IntN(3) == 0 {
			time.AfterFunc(upTo(random, time.Second), func() { p.signal(syscall.SIGCONT) })
		}
		for range random.IntN(4) {
			w.operateOn(ctx, random, o.Tenant)
		}
		return
	}
	if status, _ = w.status(ctx, o.Tenant); status.To != "" {
		w.operateOn(ctx, random, o.Tenant)
	}
}

func (w *world) operateOn(ctx context.Context, random *rand.Rand, tenant string) {
	if status, ok := w.status(ctx, tenant); ok {
		o := nextOrder(random, status)
		w.await(ctx, w.startMover(o), o)
	}
}

func (w *world) startMover(o order) *process {
	p := w.start(w.moverNetwork, o)
	w.movers = append(w.movers, p)
	return p
}

// await notes what became of a mover.
func (w *world) await(ctx context.Context, p *process, o order) (frozen bool) {
	select {
	case <-ctx.Done():
		p.kill()
		return false
	case <-p.frozen:
		w.note("mover frozen while " + o.Step)
		return true
	case <-p.exited:
	}
	code := p.cmd.ProcessState.ExitCode()
	if code < 0 {
		w.note("mover killed while " + o.Step)
		return false
	}
	if code > 0 {
		w.note(o.Act + " failed")
		w.Log(strings.TrimSpace(p.output.String()))
		store.Pause(ctx, time.Second)
		return false
	}
	w.note(map[string]string{"move": moved, "resume": moved, "undo": "undone", "drop": "old copy dropped"}[o.Act])
	return false
}

// finishMoves shows that, with the faults over, whatever they left can be finished.
func (w *world) finishMoves() {
	for _, p := range w.movers {
		p.kill()
	}
	for _, tenant := range w.tenants {
		status := w.settledStatus(tenant)
		if status.To == "" {
			continue
		}
		if err := caelusetcd.ResumeMove(w.Context(), w.Client, w.Prefix, tenant); err != nil {
			w.Fatal(err)
		}
	}
}

func (w *world) settledStatus(tenant string) (status caelusetcd.MoveStatus) {
	dbtest.Eventually(w, "etcd to answer", func() (ok bool) {
		status, ok = w.status(w.Context(), tenant)
		return ok
	})
	return status
}
