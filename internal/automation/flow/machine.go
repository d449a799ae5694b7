package flow

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
)

type phase int

const (
	idle    phase = iota // some edge into the node is still open
	active               // ready, running or paused
	looping              // a loop between its first pass and its last
	done
	skipped
)

// nodeState is the state of one node in a run.
type nodeState struct {
	phase   phase
	output  expr.Value // what later nodes see; nil once skipped
	last    expr.Value // the output of the last pass in which the node ran
	outcome string
	// vetoes counts the ancestors whose outcome skips this node, and vetoed lists
	// the nodes that this one's does, to be let go when a loop comes round.
	vetoes int
	vetoed []*vertex
	passes int
	progress

	// Of a loop.
	items, results *expr.List
	next, left     int
	abandoned      bool
}

// progress is what an active node carries from one call to the next.
type progress struct {
	state    json.RawMessage
	parts    []json.RawMessage
	decision *node.Decision
	approved *expr.Object
	// effect is marked and not yet closed.
	effect string
	// happened and dropped are a person's word on an effect that was cut off.
	happened, dropped bool
	failures          int
	pause             *event

	started time.Time
	took    int64
	notes   []node.Note
}

// machine is the state of a run: a pure function of its workflow and its events.
type machine struct {
	flow   *Workflow
	states []nodeState
	active []*vertex // in file order
	vars   *expr.Object
	// globals are the variables that this run leaves for later ones.
	globals *expr.Object

	failure    *event
	recovering bool
	// halted says that a failure stops all further steps of the present flow.
	halted  bool
	refused bool
	// answer is fixed by the error flow, or by an output with allowDownstream, which
	// also sets answered.
	answer   expr.Value
	answered bool
	warnings []string

	// now is the time of the latest event.
	now          time.Time
	laps, visits int
	todo         []*vertex
	skips        map[choice][]*vertex
	observe      observer
}

// observer is told of each step that ends. The event is nil for a skip.
type observer func(*machine, *vertex, *event)

type choice struct {
	node    *vertex
	outcome string
}

const maxWarnings = 100

func newMachine(w *Workflow, observe observer) *machine {
	m := &machine{
		flow: w, states: make([]nodeState, len(w.nodes)), observe: observe,
		vars: expr.NewObject(), globals: expr.NewObject(), skips: map[choice][]*vertex{},
	}
	m.todo = slices.Clone(w.nodes)
	m.propagate()
	return m
}

func (m *machine) stateOf(v *vertex) *nodeState { return &m.states[v.index] }

func (m *machine) warn(v *vertex, text string) {
	if text = v.label + ": " + text; len(m.warnings) < maxWarnings && !slices.Contains(m.warnings, text) {
		m.warnings = append(m.warnings, text)
	}
}

func (m *machine) apply(e *event) {
	m.now = e.time()
	switch e.Kind {
	case eventPark:
		m.globals = expr.NewObject()
	case eventRecover:
		m.recover()
	default:
		m.applyToNode(e)
	}
	m.propagate()
}

func (m *machine) applyToNode(e *event) {
	v := m.flow.nodes[e.Node]
	c := m.stateOf(v)
	if c.started.IsZero() {
		c.started = e.time().Add(-time.Duration(e.Took) * time.Microsecond)
	}
	c.took, c.notes = c.took+e.Took, append(c.notes, e.Notes...)
	for _, text := range e.Warnings {
		m.warn(v, text)
	}
	switch e.Kind {
	case eventSave:
		c.state, c.decision, c.effect, c.happened = e.State, nil, "", false
	case eventAppend:
		c.parts, c.effect, c.happened = append(c.parts, e.State), "", false
	case eventEffect:
		c.effect = e.Text
	case eventPause:
		c.state, c.decision, c.effect, c.happened = e.State, nil, "", false
		m.pause(v, e)
	case eventCutOff:
		m.pause(v, e)
	case eventResume:
		m.resume(v, e.Decision)
	case eventApproved:
		c.approved, _ = e.value.(*expr.Object)
		c.state, c.decision = nil, nil
	case eventRetry:
		m.report(v, e)
		c.failures, c.effect, c.pause = c.failures+1, "", e
		c.started, c.took, c.notes = time.Time{}, 0, nil
	case eventDone:
		m.succeed(v, e)
	case eventCaught:
		m.finish(v, e, handleError)
	case eventRefused:
		m.refuse(v, e)
	case eventFailed:
		m.fail(v, e)
	}
}

func (m *machine) report(v *vertex, e *event) {
	if m.observe != nil {
		m.observe(m, v, e)
	}
}

func (m *machine) pause(v *vertex, e *event) {
	c := m.stateOf(v)
	c.pause = e
	if payload, ok := e.value.(*expr.Object); ok && len(v.notifies) > 0 {
		c.output = node.WithReviewLink(payload)
		m.reset(v.notifies)
	}
}

func (m *machine) resume(v *vertex, d *node.Decision) {
	c := m.stateOf(v)
	paused := c.pause
	c.pause = nil
	m.skipAll(v.notifies)
	switch {
	case d == nil:
	case paused.Kind != eventCutOff:
		c.decision = d
	case d.Verdict == node.Refused:
		c.decision, c.dropped, c.effect = d, true, ""
	default:
		action, _ := expr.Decode(d.Action)
		c.happened, c.effect = member(action, "repeat") != true, ""
	}
}

func (m *machine) succeed(v *vertex, e *event) {
	c := m.stateOf(v)
	switch {
	case v.kind == "loop":
		c.items, _ = e.value.(*expr.List)
		c.results, c.next, c.left, c.abandoned, c.phase = expr.NewList(), 0, 0, false, looping
		m.deactivate(v)
		m.todo = append(m.todo, v)
		return
	case v.kind == "variable":
		name, value := expr.Render(member(e.value, "name")), member(e.value, "value")
		m.vars = m.vars.Clone().Set(name, value)
		if v.settings.Value("isGlobal") == true {
			m.globals.Set(name, value)
		}
	case v.kind == "output" && v.notifier == nil && !m.answered && (v.recovers || v.answersEarly):
		m.answer, m.answered = expr.NewObject().Set(v.label, e.value), !v.recovers
	}
	outcome := ""
	if v.Branches != nil {
		outcome, _ = member(e.value, "branch").(string)
	}
	m.finish(v, e, outcome)
}

// refuse ends the run as refused, once its other branches have ended, unless the
// author has given the refusal somewhere to go.
func (m *machine) refuse(v *vertex, e *event) {
	takes := func(e *edge) bool { return mainEdge(e) && e.fires(handleRefused) }
	if !slices.ContainsFunc(v.out, takes) && (v.loop == nil || !slices.ContainsFunc(v.loop.back, func(e *edge) bool { return e.from == v && takes(e) })) {
		m.refused = true
		for loop := v.loop; loop != nil; loop = loop.loop {
			m.stateOf(loop).abandoned = true
		}
	}
	m.finish(v, e, handleRefused)
}

func (m *machine) fail(v *vertex, e *event) {
	if v.notifier != nil {
		// A notice that could not be sent must not take the approval with it.
		m.warn(v, "the notification failed: "+e.Text)
		m.finish(v, e, handleError)
		return
	}
	m.report(v, e)
	m.deactivate(v)
	m.stateOf(v).phase, m.halted = done, true
	if m.failure == nil {
		m.failure = e
	} else {
		m.warn(v, "also failed: "+e.Text)
	}
}

func (m *machine) recover() {
	for _, v := range m.active {
		m.report(v, &event{Kind: eventRecover})
	}
	if m.answered {
		m.warn(m.flow.nodes[m.failure.Node], "failed after the result was given: "+m.failure.Text)
	}
	m.active, m.recovering, m.halted = nil, true, false
	m.todo = slices.Clone(m.flow.nodes)
}
