package flow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// trail gathers the steps of each node during a replay.
type trail struct {
	byNode map[*vertex][]Step
	edges  map[int]bool
}

func (t *trail) add(m *machine, v *vertex, e *event) {
	if e == nil {
		t.put(m, v, Step{Status: "skipped"})
		return
	}
	status := map[eventKind]string{eventDone: StatusSuccess, eventRefused: StatusRefused, eventRecover: StatusCanceled}[e.Kind]
	step := m.stepOf(v, cmp.Or(status, StatusError))
	step.output, step.Error, step.EndedAt = e.value, e.Text, m.now
	// The node passes a child's failure on as data, which must not read as a success.
	if v.kind == "execute" && status == StatusSuccess && member(e.value, "status") == StatusError {
		step.Status, step.Error = StatusError, fmt.Sprintf("its child run %s failed, and this run went on", expr.Render(member(e.value, "run_id")))
		m.warn(v, step.Error)
	}
	if v.loop != nil && (e.Kind == eventDone || e.Kind == eventRefused || e.Kind == eventCaught) {
		for _, back := range v.loop.back {
			if back.from == v && back.fires(m.stateOf(v).outcome) {
				step.Edges = append(step.Edges, back.index)
			}
		}
	}
	t.put(m, v, step)
}

func (m *machine) stepOf(v *vertex, status string) Step {
	c := m.stateOf(v)
	step := Step{Status: status, input: m.inputs(v), StartedAt: c.started, MS: float64(c.took) / 1000, Trace: c.notes}
	if v.kind == "http" {
		step.Sent = len(c.parts)
	}
	if status == StatusCanceled && step.Sent > 0 {
		m.warn(v, fmt.Sprintf("stopped after %d of its requests had been sent", step.Sent))
	}
	if status == StatusCanceled && c.effect != "" {
		m.warn(v, "stopped with the outcome of this unknown: "+c.effect)
	}
	for _, e := range v.in {
		if m.carries(e) {
			step.Edges = append(step.Edges, e.index)
		}
	}
	return step
}

// carries says that the run has left a node by this edge.
func (m *machine) carries(e *edge) bool {
	switch from := m.stateOf(e.from); {
	case e.handle == handleHITL:
		return true // its target runs for no other reason
	case from.phase == looping:
		return e.handle == handleLoop
	default:
		return from.phase == done && e.handle != handleLoop && e.fires(from.outcome)
	}
}

func (t *trail) put(m *machine, v *vertex, step Step) {
	step.NodeID, step.Label, step.Type = v.id, v.label, v.kind
	for loop := v.loop; loop != nil; loop = loop.loop {
		if c := m.stateOf(loop); c.phase == looping && c.next > 0 {
			step.Loop, step.Round = cmp.Or(step.Loop, loop.label), slices.Insert(step.Round, 0, c.next)
		}
	}
	for _, index := range step.Edges {
		t.edges[index] = true
	}
	steps := t.byNode[v]
	if len(steps) == 2*stepsPerEnd {
		steps[stepsPerEnd+1].Omitted = steps[stepsPerEnd].Omitted + 1
		steps = slices.Delete(steps, stepsPerEnd, stepsPerEnd+1)
	}
	t.byNode[v] = append(steps, step)
}

// addOpen adds the steps that have begun and not ended.
func (t *trail) addOpen(m *machine, ended bool) {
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
		t.put(m, v, step)
	}
}

func (t *trail) steps(w *Workflow) []Step {
	all, budget := []Step{}, int64(maxShownEver)
	for _, v := range w.nodes {
		for i, step := range t.byNode[v] {
			if step.limit = maxShownEarlier; i == len(t.byNode[v])-1 {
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
