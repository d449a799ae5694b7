package node

import (
	"context"

	"github.com/glovebox/glovebox/internal/flow/expr"
)

func compileSticky(s *Settings) *Node {
	out := expr.NewObject().Set("note", s.String("note", ""))
	return &Node{Instant: true, Run: func(context.Context, *Step) (expr.Value, error) { return out, nil }}
}
