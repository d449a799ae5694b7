package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

func compileSticky(s *Settings) *Node {
	out := expr.NewObject().Set("note", s.String("note", ""))
	return instant(func(*Step) (expr.Value, error) { return out, nil })
}
