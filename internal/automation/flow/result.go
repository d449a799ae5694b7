package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/record/store"
)

// Result is a run as its users see it.
type Result struct {
	store.FlowRun
	// Outputs maps the label of each node that ended a branch to its output. While
	// the run is pending it has what waits, and after a failure "error".
	Outputs json.RawMessage `json:"outputs"`
	// Error is the failure that stopped the run.
	Error *Failure `json:"error,omitempty"`
	// Nodes is the trace: the steps of each node, in file order.
	Nodes    []Step   `json:"nodes"`
	Warnings []string `json:"warnings"`
	// Approvals are the ids of those that the run, or a child, waits for.
	Approvals []string `json:"approvals"`
}

// Failure names the node that failed a run.
type Failure struct {
	Node    string `json:"node"`
	Message string `json:"message"`
	// HTTPStatus is the code that a throwError node chose.
	HTTPStatus int `json:"http_status,omitempty"`
}

// Step is one pass or failed attempt of a node.
type Step struct {
	NodeID string `json:"node_id"`
	Label  string `json:"node_label"`
	Type   string `json:"node_type"`
	// Status is one of a run's, or "skipped".
	Status    string          `json:"status"`
	Input     json.RawMessage `json:"input,omitempty"`
	Output    json.RawMessage `json:"output"`
	Error     string          `json:"error,omitempty"`
	StartedAt time.Time       `json:"started_at,omitzero"`
	// MS leaves out the time spent paused.
	MS    float64     `json:"execution_time_ms"`
	Trace []node.Note `json:"trace,omitempty"`
	// Omitted counts the steps of this node that are left out just before this one.
	Omitted int `json:"omitted_before,omitempty"`

	input, output expr.Value
	limit         int64
}

// A long loop's trace keeps its two ends, and large values are left out, so that
// showing a run never costs much more than storing it did.
const (
	stepsPerEnd = 50
	// maxShownEarlier is for the steps of a node before its last.
	maxShownEarlier = 16 << 10
	maxShown        = 1 << 20
	maxShownEver    = 16 << 20
)

// Get returns a run with its trace.
func (e *Engine) Get(ctx context.Context, caller store.Caller, id string) (*Result, error) {
	head, err := e.Head(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	t := trail{}
	r, err := e.replay(ctx, head, t.add)
	if err != nil {
		return nil, err
	}
	result := &Result{FlowRun: head, Approvals: []string{}}
	t.addOpen(r.machine, !head.EndedAt.IsZero())
	_, outputs := r.result()
	if head.EndedAt.IsZero() || head.Status == StatusCanceled {
		if outputs, err = e.unfinished(ctx, r, result); err != nil {
			return nil, err
		}
	}
	if f := r.failure; f != nil && head.Status == StatusError {
		result.Error = &Failure{r.flow.nodes[f.Node].label, f.Text, f.HTTPStatus}
	}
	result.Outputs, result.Nodes, result.Warnings = expr.Encode(outputs), t.steps(r.flow), append(r.flow.droppedEdges(), r.warnings...)
	return result, nil
}

// unfinished lists what an open run waits for, and returns its outputs so far.
func (e *Engine) unfinished(ctx context.Context, r *run, result *Result) (expr.Value, error) {
	pending := expr.NewObject()
	for _, v := range r.active {
		switch p := r.stateOf(v).pause; {
		case p == nil || !r.head.EndedAt.IsZero():
		case p.Approval != "":
			pending.Set(v.label, p.value)
			result.Approvals = append(result.Approvals, p.Approval)
		case p.Child != "":
			child, err := e.Get(ctx, store.System(), p.Child)
			if err != nil {
				return nil, err
			}
			result.Approvals = append(result.Approvals, child.Approvals...)
		}
	}
	if r.answer != nil {
		return r.answer, nil
	}
	return pending, nil
}

// result is how a run with nothing left to do has ended.
func (m *machine) result() (status string, outputs expr.Value) {
	switch {
	case m.failure != nil && !m.answered:
		return StatusError, cmp.Or(m.answer, failed(m.failure.Text))
	case m.refused:
		return StatusRefused, cmp.Or(m.answer, m.outputs())
	case m.answer != nil:
		return StatusSuccess, m.answer
	}
	if stuck := m.flow.where(func(v *vertex) bool { return !v.recovers && m.stateOf(v).phase == looping }); len(stuck) > 0 {
		return StatusError, failed(fmt.Sprintf("the body of the loop %q waits for a node that waits for the loop", stuck[0].label))
	}
	return StatusSuccess, m.outputs()
}

func failed(message string) expr.Value { return expr.NewObject().Set("error", message) }

func (m *machine) outputs() expr.Value {
	outputs := expr.NewObject()
	ends := m.flow.where(func(v *vertex) bool {
		return m.stateOf(v).last != nil && !v.recovers && (v.terminal || m.refused && m.stateOf(v).outcome == handleRefused)
	})
	if len(ends) == 1 && ends[0].kind == "jsonOutputMapper" {
		return m.stateOf(ends[0]).last
	}
	room := int64(node.MaxValue)
	for _, v := range ends {
		outputs.Set(v.label, within(m.stateOf(v).last, room, &room))
	}
	return outputs
}

// within returns v if it fits both limit and what is left of a budget, and else a note of its size.
func within(v expr.Value, limit int64, budget *int64) expr.Value {
	size := expr.Size(v)
	if size > min(limit, *budget) {
		return expr.NewObject().Set("_omitted_bytes", size)
	}
	*budget -= size
	return v
}

// trail gathers the steps of each node during a replay.
type trail map[*vertex][]Step

func (t trail) add(m *machine, v *vertex, e *event) {
	if e == nil {
		t.put(v, Step{Status: "skipped"})
		return
	}
	status := map[eventKind]string{eventDone: StatusSuccess, eventRefused: StatusRefused, eventRecover: StatusCanceled}[e.Kind]
	step := m.stepOf(v, cmp.Or(status, StatusError))
	step.output, step.Error = e.value, e.Text
	t.put(v, step)
}

func (m *machine) stepOf(v *vertex, status string) Step {
	c := m.stateOf(v)
	if status == StatusCanceled && c.effect != "" {
		m.warn(v, "stopped with the outcome of this unknown: "+c.effect)
	}
	return Step{Status: status, input: m.inputs(v), StartedAt: c.started, MS: float64(c.took) / 1000, Trace: c.notes}
}

func (t trail) put(v *vertex, step Step) {
	step.NodeID, step.Label, step.Type = v.id, v.label, v.kind
	steps := t[v]
	if len(steps) == 2*stepsPerEnd {
		steps[stepsPerEnd+1].Omitted = steps[stepsPerEnd].Omitted + 1
		steps = slices.Delete(steps, stepsPerEnd, stepsPerEnd+1)
	}
	t[v] = append(steps, step)
}

// addOpen adds the steps that have begun and not ended.
func (t trail) addOpen(m *machine, ended bool) {
	for _, v := range m.flow.nodes {
		c := m.stateOf(v)
		if c.phase != looping && !slices.Contains(m.active, v) {
			continue
		}
		status := StatusRunning
		switch {
		case ended || m.recovering != v.recovers:
			status = StatusCanceled
		case c.pause != nil && c.pause.Person:
			status = StatusPending
		case c.pause != nil:
			status = StatusWaiting
		}
		step := m.stepOf(v, status)
		if c.phase == looping {
			step.output = c.output
		} else if status == StatusPending {
			step.output = c.pause.value
		}
		t.put(v, step)
	}
}

func (t trail) steps(w *Workflow) []Step {
	all, budget := []Step{}, int64(maxShownEver)
	for _, v := range w.nodes {
		for i, step := range t[v] {
			if step.limit = maxShownEarlier; i == len(t[v])-1 {
				step.limit = maxShown
			}
			step.Output = expr.Encode(within(cmp.Or(step.output, expr.Value(expr.NewObject())), step.limit, &budget))
			all = append(all, step)
		}
	}
	// Inputs last, since they repeat outputs.
	for i, step := range all {
		if step.input != nil {
			all[i].Input = expr.Encode(within(step.input, step.limit, &budget))
		}
	}
	return all
}
