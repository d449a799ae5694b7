package node

import (
	"strconv"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

func compileCondition(s *Settings) *Node {
	test := s.Field("condition", "true", expr.ModeCondition)
	n := instant(func(step *Step) (expr.Value, error) {
		v, err := step.eval(test)
		return expr.NewObject().Set("branch", strconv.FormatBool(expr.Truthy(v))), err
	})
	n.Branches = []string{"true", "false"}
	return n
}
