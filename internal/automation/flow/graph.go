package flow

import (
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// The handles that mean something to the scheduler.
const (
	handleLoop    = "loop"
	handleDone    = "done"
	handleError   = "error"
	handleRefused = "refused"
	handleHITL    = "hitl"
	// outcomeAbandoned ends a loop in which a refusal went unhandled. No edge takes it.
	outcomeAbandoned = "abandoned"
)

// set marks nodes by their index.
type set []bool

// reach returns the given nodes and all below them, along the edges that follow accepts.
func (w *Workflow) reach(from []*vertex, follow func(*edge) bool) set {
	return w.walk(from, func(v *vertex) []*vertex { return v.targets(follow) })
}

func (w *Workflow) walk(from []*vertex, next func(*vertex) []*vertex) set {
	seen := make(set, len(w.nodes))
	var visit func([]*vertex)
	visit = func(nodes []*vertex) {
		for _, v := range nodes {
			if !seen[v.index] {
				seen[v.index] = true
				visit(next(v))
			}
		}
	}
	visit(from)
	return seen
}

func anyEdge(*edge) bool    { return true }
func mainEdge(e *edge) bool { return e.handle != handleHITL }

func (v *vertex) targets(accept func(*edge) bool) (targets []*vertex) {
	for _, e := range v.out {
		if accept(e) {
			targets = append(targets, e.to)
		}
	}
	return targets
}

func (w *Workflow) where(accept func(*vertex) bool) []*vertex {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(v *vertex) bool { return !accept(v) })
}

// onlyBehind lists the nodes that v reaches through a handle and in no other way.
func (w *Workflow) onlyBehind(v *vertex, handle string) []*vertex {
	inside := w.reach(v.targets(func(e *edge) bool { return e.handle == handle }), mainEdge)
	outside := w.reach(v.targets(func(e *edge) bool { return e.handle != handle && mainEdge(e) }), mainEdge)
	return w.where(func(n *vertex) bool { return inside[n.index] && !outside[n.index] && n.notifier == nil })
}

func (w *Workflow) dropEdges(drop func(*edge) bool) {
	for _, v := range w.nodes {
		v.in, v.out, v.back = slices.DeleteFunc(v.in, drop), slices.DeleteFunc(v.out, drop), slices.DeleteFunc(v.back, drop)
	}
}

// connect reads the edges and works out all that the scheduler asks of the graph.
func (w *Workflow) connect(entries []*expr.Object, byID map[string]*vertex) error {
	for _, v := range w.nodes {
		v.terminal = v.kind != "sticky"
	}
	for i, entry := range entries {
		drawn := Edge{textOf(entry, "source"), textOf(entry, "target"), textOf(entry, "sourceHandle"), textOf(entry, "targetHandle")}
		from, to := byID[drawn.Source], byID[drawn.Target]
		if from == nil || to == nil {
			w.warn(to, "dropped_edge", "edge %d is ignored: it joins %.60q to %.60q, and the file lacks one of them", i+1, drawn.Source, drawn.Target)
			continue
		}
		if err := addEdge(&edge{from, to, drawn.SourceHandle, len(w.drawn)}, drawn.TargetHandle); err != nil {
			return err
		}
		w.drawn = append(w.drawn, drawn)
	}
	for _, step := range []func() error{w.endBranches, w.refuseCycles, w.findErrorFlow, w.findNotifications, w.findLoops} {
		if err := step(); err != nil {
			return err
		}
	}
	w.findAncestors()
	return nil
}

func addEdge(e *edge, targetHandle string) error {
	switch {
	case targetHandle == "tool-input", targetHandle == "sub-agent-input", e.handle == "sub-agents", e.handle == "batchStatus":
		return e.from.bad("its edge to %q is a tool, sub-agent or batch link, and those are not supported", e.to.label)
	case targetHandle == handleLoop && e.to.kind == "loop":
		e.to.back = append(e.to.back, e)
	default:
		e.from.out, e.to.in = append(e.from.out, e), append(e.to.in, e)
	}
	if e.handle == handleLoop && e.from.kind != "loop" {
		e.handle = ""
	}
	if mainEdge(e) && !e.from.answers() {
		e.from.terminal = false
	}
	return nil
}

func (v *vertex) answers() bool { return v.kind == "output" || v.kind == "jsonOutputMapper" }

// endBranches drops the edges that leave an output or a mapper.
func (w *Workflow) endBranches() error {
	ignored := func(e *edge) bool {
		return e.from.answers() && !e.from.answersEarly && !slices.Contains([]string{handleError, handleRefused, handleHITL}, e.handle)
	}
	behindGate := w.reach(w.where(func(v *vertex) bool { return v.Gate }), anyEdge)
	for _, v := range w.nodes {
		for _, to := range v.targets(ignored) {
			if behindGate[v.index] {
				return v.bad("it ends its branch, so %q would not wait for the approval before it; remove the edge, or set allowDownstream on an output", to.label)
			}
			w.warn(v, "dropped_edge", "it ends its branch, so %q does not wait for it", to.label)
		}
		for _, e := range v.back {
			if ignored(e) {
				w.warn(e.from, "dropped_edge", "it ends its branch, so it adds nothing to the results of %q", v.label)
			}
		}
	}
	w.dropEdges(ignored)
	return nil
}

func (w *Workflow) refuseCycles() error {
	cleared := make(set, len(w.nodes))
	var path []*vertex
	var visit func(*vertex) error
	visit = func(v *vertex) error {
		if cleared[v.index] {
			return nil
		}
		if start := slices.Index(path, v); start >= 0 {
			return v.bad(`it is on a cycle (%s); only an edge into a loop node with targetHandle "loop" may lead back`, route(append(path[start:], v)))
		}
		path = append(path, v)
		for _, e := range v.out {
			if err := visit(e.to); err != nil {
				return err
			}
		}
		path, cleared[v.index] = path[:len(path)-1], true
		return nil
	}
	for _, v := range w.nodes {
		if err := visit(v); err != nil {
			return err
		}
	}
	return nil
}

func route(path []*vertex) string {
	labels := make([]string, len(path))
	for i, v := range path {
		labels[i] = v.label
	}
	if len(labels) > 9 {
		labels = slices.Replace(labels, 4, len(labels)-4, "...")
	}
	return strings.Join(labels, " -> ")
}

func (w *Workflow) findErrorFlow() error {
	recovers := w.reach(w.where(func(v *vertex) bool { return v.kind == "errorHandler" }), anyEdge)
	for _, v := range w.nodes {
		v.recovers = recovers[v.index]
	}
	crosses := func(e *edge) bool { return e.from.recovers != e.to.recovers }
	for _, v := range w.nodes {
		for _, to := range v.targets(crosses) {
			if to.kind != "errorHandler" {
				w.warn(to, "dropped_edge", "it lies behind an errorHandler, so it runs only after a failure and does not wait for %q", v.label)
			}
		}
	}
	w.dropEdges(crosses)
	return nil
}

// findNotifications marks each hitl branch. Nothing in the main flow waits for one.
func (w *Workflow) findNotifications() error {
	for _, gate := range w.where(func(v *vertex) bool { return slices.ContainsFunc(v.out, func(e *edge) bool { return !mainEdge(e) }) }) {
		for _, to := range gate.targets(func(e *edge) bool { return !mainEdge(e) }) {
			if to.notifier != nil {
				return to.bad("it is on the hitl branches of both %q and %q; give each a branch of its own", to.notifier.label, gate.label)
			}
		}
		gate.notifies = w.onlyBehind(gate, handleHITL)
		for _, v := range gate.notifies {
			if v.Gate || v.kind == "loop" {
				return v.bad("a hitl branch only notifies, so it cannot hold a loop or an approval")
			}
			v.notifier, v.terminal = gate, false
		}
	}
	w.dropEdges(func(e *edge) bool {
		if e.handle == handleHITL {
			return e.to.notifier != e.from
		}
		return e.from.notifier != nil && e.to.notifier != e.from.notifier
	})
	return nil
}

func (w *Workflow) findLoops() error {
	loops := w.where(func(v *vertex) bool { return v.kind == "loop" })
	for _, loop := range loops {
		loop.body = w.onlyBehind(loop, handleLoop)
	}
	// Outer loops first, so that a node is left with its innermost.
	slices.SortStableFunc(loops, func(a, b *vertex) int { return len(b.body) - len(a.body) })
	for _, loop := range loops {
		for _, v := range loop.body {
			if v.loop != loop.loop {
				return v.bad("it is in the body of %q and of another loop, and neither loop lies wholly inside the other", loop.label)
			}
			v.loop = loop
		}
		for _, e := range loop.back {
			if e.from.loop != loop {
				return e.from.bad(`it returns to the loop %q, but is not in its body: the nodes behind the "loop" handle and not behind "done"`, loop.label)
			}
		}
	}
	return nil
}

// findAncestors counts back edges, so a loop's body is in scope after the loop.
func (w *Workflow) findAncestors() {
	parents := make([][]*vertex, len(w.nodes))
	for _, v := range w.nodes {
		for _, e := range slices.Concat(v.in, v.back) {
			parents[v.index] = append(parents[v.index], e.from)
		}
	}
	gates := w.where(func(v *vertex) bool { return v.Gate && !v.inactive })
	reviewed := w.reach(gates, mainEdge)
	gated := w.reach(slices.DeleteFunc(gates, (*vertex).reviewsItsOutput), mainEdge)
	for _, v := range w.nodes {
		v.gated, v.reviewed = gated[v.index], reviewed[v.index]
		v.ancestors = w.walk(parents[v.index], func(n *vertex) []*vertex { return parents[n.index] })
	}
}

func (v *vertex) reviewsItsOutput() bool { return v.settings.Value("hitlEnabled") == true }
