package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/telemetry"
)

const (
	maxDepth = 5
	// childPatience is when a parent looks again at a child that another process drives, or that the backlog had no room for.
	childPatience = 10 * time.Second
)

// execute is Step.Execute. The child runs under its parent's caller and policy,
// so a workflow gains nothing by calling one that was saved with a wider profile.
func (d *driver) execute(ctx context.Context, step *node.Step, workflow string, body expr.Value, wait bool) (expr.Value, error) {
	if step.State == nil {
		if err := step.Save(store.NewID(runPrefix)); err != nil {
			return nil, err
		}
	}
	saved, _ := expr.Decode(step.State)
	id := expr.Render(saved)
	head, err := d.Store.FlowRun(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		if head, err = d.startChild(ctx, step, id, workflow, body, wait); errors.As(err, new(*admission.BusyError)) {
			return nil, &node.Pause{State: step.State, Until: time.Now().Add(childPatience)}
		}
		step.Notes = append(step.Notes, node.Note{Kind: "workflow", Summary: workflow, Ref: head.ID})
		if err == nil && wait {
			err = step.Save(id) // with the note, so that the trace leads to the child while that runs
		}
	}
	if err != nil {
		return nil, err
	}
	out := expr.NewObject().Set("workflow_id", workflow).Set("run_id", id)
	if !wait {
		return out.Set("status", "dispatched"), nil
	}
	if err := d.advanceIn(ctx, id, d.room, 0); err != nil {
		return nil, err
	}
	child, err := d.Get(ctx, store.System(), id)
	if err != nil {
		return nil, err
	}
	if child.EndedAt.IsZero() && !child.Answered {
		pause := &node.Pause{State: step.State, Child: id, Until: child.WakeAt, Person: child.Status == StatusPending}
		if child.Status == StatusRunning {
			pause.Until = time.Now().Add(childPatience)
		}
		return nil, pause
	}
	// The requester may cancel a child, and that must be no way past the child's gate.
	if child.Status == StatusCanceled {
		return nil, node.Final(fmt.Errorf("the run %s of %q was canceled", id, workflow))
	}
	outputs, err := expr.Decode(child.Outputs)
	if err != nil {
		return nil, err
	}
	out.Set("status", child.Status).Set("outputs", outputs).Set("execution_time_ms", time.Since(head.CreatedAt).Seconds()*1000)
	if child.Status == StatusRefused {
		return out.Set("decision", node.Refused), node.ErrRefused
	}
	return out, nil
}

func (d *driver) startChild(ctx context.Context, step *node.Step, id, workflow string, body expr.Value, wait bool) (store.FlowRun, error) {
	if d.origin.Depth >= maxDepth {
		return store.FlowRun{}, node.Final(fmt.Errorf("workflows nest at most %d deep", maxDepth))
	}
	saved, w, err := d.Saved(ctx, workflow, 0)
	if err != nil {
		return store.FlowRun{}, err
	}
	o := d.origin
	o.Depth, o.Detached, o.Vars, o.Trace = o.Depth+1, !wait, nil, telemetry.Traceparent(ctx)
	o.Gated, o.Reviewed = step.Gated, step.Reviewed
	input, err := expr.Compact(expr.Encode(body), 1)
	if err != nil {
		return store.FlowRun{}, err
	}
	o.Request = encodeRequest(nil, nil, input)
	if slices.ContainsFunc(w.nodes, func(v *vertex) bool { return v.reads("global") }) {
		d.mu.Lock()
		o.Vars = expr.Encode(d.vars)
		d.mu.Unlock()
	}
	head := store.FlowRun{ID: id, Flow: saved.Name, Version: saved.Version, Parent: d.id}
	if wait {
		head.Owner = d.Store.Owner()
	}
	err = d.Store.Write(ctx, func(tx *store.Tx) error {
		if parent, err := tx.FlowRun(ctx, d.id); err != nil || parent.Owner != d.Store.Owner() {
			return errors.Join(err, errLost)
		}
		return d.create(ctx, tx, &head, w, o)
	})
	return head, err
}

func (v *vertex) reads(name string) bool {
	return slices.ContainsFunc(v.Reads, func(path []string) bool { return path[0] == name })
}
