package node

import (
	"context"

	"github.com/glovebox/glovebox/internal/flow/expr"
)

func compileExecute(s *Settings) *Node {
	workflow := s.String("executeWorkflowId", "")
	if workflow == "" {
		s.Fail("executeWorkflowId", "must name a saved workflow")
	}
	wait := !s.Bool("executeDoNotWait", false)
	body := func(step *Step) (expr.Value, error) { return step.First(), nil }
	if mapped := compileMappings(s, "executeInputMappings", expr.ModeExpression); len(mapped) > 0 {
		body = mapped.eval
	} else if s.String("executeInput", "") != "" {
		input := s.Field("executeInput", "", expr.ModeExpression)
		body = func(step *Step) (expr.Value, error) { return step.Eval(input) }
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
