package flow

import (
	"context"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/record/store"
)

// scope gives a step's expressions their names. Built-in names come first, then
// the fields of direct parents, then the labels of ancestors. At a gate and
// behind one, labels come before fields.
type scope struct {
	ctx    context.Context
	d      *driver
	v      *vertex
	inputs *expr.Object
}

func (s *scope) Lookup(name string) (expr.Value, bool) {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if v, ok := s.builtin(name); ok {
		return v, true
	}
	// A field's name may be the requester's choice. Around a gate it must not stand
	// in for a node, or what is sent would not be what was approved.
	n := d.flow.byLabel[name]
	isAncestor := n != nil && s.v.ancestors[n.index]
	if field, found := s.field(name); !isAncestor || found && !s.v.reviewed && !n.reviewed && !d.origin.Reviewed {
		return field, found
	}
	return d.stateOf(n).output, d.stateOf(n).output != nil
}

// field takes a name from the last parent that has it, but from a gate before any other.
func (s *scope) field(name string) (field expr.Value, found bool) {
	approved := false
	for label, output := range s.inputs.All() {
		parent, _ := output.(*expr.Object)
		n := s.d.flow.byLabel[label]
		isGate := n != nil && n.Gate
		if v, ok := parent.Get(name); ok && (isGate || !approved) {
			field, found, approved = v, true, isGate
		}
	}
	return field, found
}

func (s *scope) builtin(name string) (expr.Value, bool) {
	d := s.d
	switch name {
	case "input":
		for _, first := range s.inputs.All() {
			return first, true
		}
		return expr.NewObject(), true
	case "vars":
		return d.vars, true
	case "global":
		return d.allGlobals(s.ctx), true
	case "now":
		return time.Now(), true
	case "workflowName":
		return d.head.Flow, true
	case "workflowDescription":
		return d.flow.Description, true
	case "executionId":
		return d.id, true
	case "error":
		if s.v.kind == "errorHandler" {
			failed := d.flow.nodes[d.failure.Node]
			return expr.NewObject().Set("node_id", failed.id).Set("node_label", failed.label).
				Set("node_type", failed.kind).Set("message", d.failure.Text), true
		}
	}
	return nil, false
}

// allGlobals is the stored variables, under the parent run's, under this run's.
func (d *driver) allGlobals(ctx context.Context) *expr.Object {
	if d.inherited == nil {
		stored, err := d.Store.FlowGlobals(context.WithoutCancel(ctx))
		if err != nil {
			d.broken = err
		}
		d.inherited = expr.NewObject()
		for _, g := range stored {
			value, _ := expr.Decode(g.Value)
			d.inherited.Set(string(g.Name), value)
		}
		parents, _ := expr.Decode(d.origin.Vars)
		overlay(d.inherited, parents)
	}
	return overlay(d.inherited.Clone(), d.vars)
}

func overlay(base *expr.Object, top expr.Value) *expr.Object {
	object, _ := top.(*expr.Object)
	for key, v := range object.All() {
		base.Set(key, v)
	}
	return base
}

// keepGlobals stores the global variables that this drive has set. Once per
// drive, because one that grows in a loop would otherwise be written each pass.
func (d *driver) keepGlobals(ctx context.Context, tx *store.Tx) error {
	for name, value := range d.globals.All() {
		if err := tx.SetFlowGlobal(ctx, store.FlowGlobal{Name: []byte(name), Value: expr.Encode(value)}); err != nil {
			return err
		}
	}
	return nil
}
