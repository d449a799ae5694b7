package flow

import (
	"slices"
)

// fires says whether an edge is taken when its source ends with an outcome: a
// branch, handleError, handleRefused, or nothing in particular.
func (e *edge) fires(outcome string) bool {
	switch {
	case outcome == outcomeAbandoned:
		return false
	case e.handle == outcome && outcome != "":
		return true
	case outcome == handleRefused:
		return e.to.readsDecisionOf(e.from) && e.handle != handleError
	case outcome == handleError, e.handle == handleError, e.handle == handleRefused:
		return false
	}
	return !slices.Contains(e.from.Branches, e.handle)
}

func (v *vertex) readsDecisionOf(gate *vertex) bool {
	// A switched-off test would let both of its branches run.
	if v.inactive || (v.kind != "condition" && v.kind != "switch") {
		return false
	}
	return slices.ContainsFunc(v.Reads, func(path []string) bool {
		for _, prefix := range []string{"input", gate.label} {
			if len(path) > 1 && path[0] == prefix {
				path = path[1:]
			}
		}
		return path[0] == "decision"
	})
}

// passedOver lists the nodes that an outcome of v skips: those behind an edge
// that does not fire, unless one that fires also leads to them.
func (w *Workflow) passedOver(v *vertex, outcome string) []*vertex {
	if !slices.ContainsFunc(v.out, func(e *edge) bool { return !e.fires(outcome) }) {
		return nil
	}
	branch := func(fires bool) set {
		return w.reach(v.targets(func(e *edge) bool {
			return mainEdge(e) && e.handle != handleLoop && e.fires(outcome) == fires
		}), mainEdge)
	}
	kept, dead := branch(true), branch(false)
	within := w.nodes
	if v.loop != nil {
		within = v.loop.body
	}
	return slices.DeleteFunc(slices.Clone(within), func(n *vertex) bool { return kept[n.index] || !dead[n.index] })
}
