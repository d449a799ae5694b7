package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

func compileMerge(*Settings) *Node {
	return instant(func(step *Step) (expr.Value, error) {
		return expr.NewObject().Set("merged", step.Inputs), nil
	})
}
