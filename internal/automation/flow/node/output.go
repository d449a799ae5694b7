package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

func compileOutput(s *Settings) *Node {
	result := func(step *Step) (expr.Value, error) { return step.Inputs, nil }
	if schema := compileMappings(s, "outputSchema", expr.ModeOutput); len(schema) > 0 {
		result = schema.eval
	} else if s.String("message", "") != "" {
		message := s.Field("message", "", expr.ModeOutput)
		result = func(step *Step) (expr.Value, error) { return step.eval(message) }
	}
	return instant(func(step *Step) (expr.Value, error) {
		v, err := result(step)
		return expr.NewObject().Set("result", v), err
	})
}
