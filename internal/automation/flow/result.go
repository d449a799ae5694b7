package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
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
	// Edges are those that any step lists, the omitted steps included.
	Edges []int `json:"edges,omitempty"`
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
	EndedAt   time.Time       `json:"ended_at,omitzero"`
	// MS leaves out the time spent paused.
	MS    float64     `json:"execution_time_ms"`
	Trace []node.Note `json:"trace,omitempty"`
	// Omitted counts the steps of this node that are left out just before this one.
	Omitted int `json:"omitted_before,omitempty"`
	// Loop is the label of the innermost loop around the step. Round counts that loop's rounds from 1, after those of the loops around it.
	Loop  string `json:"loop,omitempty"`
	Round []int  `json:"round,omitempty"`
	// Edges are those by which the run came to the step, and by which it went back to its loop, as places in the graph's list.
	Edges []int `json:"edges,omitempty"`
	// Sent counts the requests of a forEach that have been sent and answered.
	Sent int `json:"requests_sent,omitempty"`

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
	t := &trail{byNode: map[*vertex][]Step{}, edges: map[int]bool{}}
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
	result.Edges = slices.Sorted(maps.Keys(t.edges))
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
