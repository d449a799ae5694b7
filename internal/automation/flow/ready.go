package flow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// finish settles a node that ran, and vetoes the branches that it did not take.
func (m *machine) finish(v *vertex, e *event, outcome string) {
	c := m.stateOf(v)
	c.output, c.last, c.outcome = e.value, e.value, outcome
	m.report(v, e)
	m.deactivate(v)
	m.veto(v, outcome)
	m.settle(v, done)
}

func (m *machine) veto(v *vertex, outcome string) {
	skips, known := m.skips[choice{v, outcome}]
	if !known {
		skips = m.flow.passedOver(v, outcome)
		m.skips[choice{v, outcome}] = skips
	}
	m.stateOf(v).vetoed = skips
	for _, n := range skips {
		m.stateOf(n).vetoes++
	}
}

func (m *machine) deactivate(v *vertex) {
	m.active = slices.DeleteFunc(m.active, func(n *vertex) bool { return n == v })
}

func (m *machine) settle(v *vertex, to phase) {
	m.skipAll(v.body)
	m.skipAll(v.notifies)
	m.stateOf(v).phase = to
	for _, e := range v.out {
		m.todo = append(m.todo, e.to)
	}
	if v.loop != nil {
		m.stateOf(v.loop).left--
		m.todo = append(m.todo, v.loop)
	}
}

// skipAll skips those of the nodes that have not ended. Nothing waits for them.
func (m *machine) skipAll(nodes []*vertex) {
	for _, v := range nodes {
		if c := m.stateOf(v); c.phase == idle || c.phase == active {
			m.deactivate(v)
			m.report(v, nil)
			c.phase, c.output = skipped, nil
		}
	}
}

// reset makes the nodes ready for another pass.
func (m *machine) reset(nodes []*vertex) {
	for _, v := range nodes {
		c := m.stateOf(v)
		for _, n := range c.vetoed {
			m.stateOf(n).vetoes--
		}
		c.phase, c.vetoed, c.progress = idle, nil, progress{}
	}
	m.todo = append(m.todo, nodes...)
}

func (m *machine) propagate() {
	for i := 0; i < len(m.todo); i++ {
		switch v := m.todo[i]; {
		case m.halted, v.recovers != m.recovering:
		case m.stateOf(v).phase == idle && !slices.ContainsFunc(v.in, m.blocks):
			m.admit(v)
		case m.stateOf(v).phase == looping && m.stateOf(v).left == 0:
			m.nextPass(v)
		}
		if i > 4096 { // a long loop whose body is all skipped
			m.todo, i = m.todo[i+1:], -1
		}
	}
	m.todo = m.todo[:0]
}

func (m *machine) blocks(e *edge) bool {
	switch from := m.stateOf(e.from); from.phase {
	case looping:
		return e.handle != handleLoop
	case active:
		return e.handle != handleHITL || from.pause == nil || from.pause.Approval == ""
	default:
		return from.phase == idle
	}
}

func (m *machine) admit(v *vertex) {
	c := m.stateOf(v)
	if c.vetoes > 0 || v.inactive || v.kind == "output" && len(v.in) == 0 {
		c.output = nil
		m.report(v, nil)
		m.settle(v, skipped)
		return
	}
	c.phase, c.passes = active, c.passes+1
	at, _ := slices.BinarySearchFunc(m.active, v, func(a, b *vertex) int { return cmp.Compare(a.index, b.index) })
	m.active = slices.Insert(m.active, at, v)
}

// nextPass starts a loop's next item, or ends the loop.
func (m *machine) nextPass(v *vertex) {
	c := m.stateOf(v)
	for _, e := range v.back {
		if from := m.stateOf(e.from); c.next > 0 && from.phase == done && e.fires(from.outcome) {
			c.results = c.results.Append(from.output)
			break
		}
	}
	total := c.items.Len()
	if c.abandoned || c.next == total {
		end := &event{Kind: eventDone, value: expr.NewObject().Set("results", c.results).Set("total", total).Set("branch", handleDone)}
		if c.abandoned {
			end.Kind, end.Text = eventRefused, fmt.Sprintf("stopped by a refusal at item %d of %d", c.next, total)
			m.finish(v, end, outcomeAbandoned)
			return
		}
		m.finish(v, end, handleDone)
		return
	}
	if m.laps, m.visits = m.laps+1, m.visits+len(v.body); m.laps > maxEvents || m.visits > maxVisits {
		m.fail(v, &event{Kind: eventFailed, Node: v.index, Text: fmt.Sprintf("the run's loops are past their limit of %d passes or %d steps, skipped ones included", maxEvents, maxVisits)})
		return
	}
	c.output = expr.NewObject().Set("item", c.items.Items()[c.next]).Set("index", c.next).Set("total", total).
		Set("isFirst", c.next == 0).Set("isLast", c.next == total-1).Set("branch", handleLoop)
	c.next++
	for _, n := range v.body {
		if n.loop == v {
			c.left++
		}
	}
	m.reset(v.body)
	m.todo = append(m.todo, v)
}

// inputs maps the label of each direct parent that ran to its output.
func (m *machine) inputs(v *vertex) *expr.Object {
	inputs := expr.NewObject()
	for _, e := range v.in {
		if from := m.stateOf(e.from); from.phase != skipped && from.output != nil {
			inputs.Set(e.from.label, from.output)
		}
	}
	return inputs
}
