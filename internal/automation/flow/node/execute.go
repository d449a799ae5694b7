package node

import (
	"cmp"
	"context"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

func compileExecute(s *Settings) *Node {
	workflow := s.String("executeWorkflowId", "")
	if workflow == "" {
		s.fail("executeWorkflowId", "must name a saved workflow")
	}
	wait := !s.Bool("executeDoNotWait", false)
	mapped := compileMappings(s, "executeInputMappings", expr.ModeExpression)
	body := mapped.eval
	if len(mapped) == 0 {
		input := s.field("executeInput", cmp.Or(s.String("executeInput", ""), "$input"), expr.ModeExpression)
		body = func(step *Step) (expr.Value, error) { return step.eval(input) }
	}
	return &Node{
		Wants: Wants{Workflows: []string{workflow}},
		Run: func(ctx context.Context, step *Step) (expr.Value, error) {
			v, err := body(step)
			if err != nil {
				return nil, err
			}
			switch expr.TypeName(v) {
			case "string":
				v = expr.NewObject().Set("text", v)
			case "number", "boolean":
				v = expr.NewObject().Set("value", v)
			}
			return step.Execute(ctx, workflow, v, wait)
		},
	}
}
