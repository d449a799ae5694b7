package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

// compileLoop gives the list of items. The scheduler makes the passes.
func compileLoop(s *Settings) *Node {
	items := s.Field("arrayExpression", "$input", expr.ModeExpression)
	n := instant(func(step *Step) (expr.Value, error) { return step.list(items) })
	n.Branches = []string{"loop", "done"}
	return n
}

// list evaluates a field as a list: null has no items, and any other value is one.
func (s *Step) list(f *Field) (*expr.List, error) {
	v, err := s.eval(f)
	switch v := v.(type) {
	case nil:
		return expr.NewList(), err
	case *expr.List:
		return v, err
	}
	return expr.NewList(v), err
}
