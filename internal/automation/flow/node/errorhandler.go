package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

func compileErrorHandler(s *Settings) *Node {
	configured := s.String("message", "") != ""
	message := s.Field("message", "", expr.ModeText)
	return instant(func(step *Step) (expr.Value, error) {
		failure, _ := step.Scope.Lookup("error")
		out := expr.NewObject().Set("error", failure)
		if !configured {
			return out, nil
		}
		text, err := step.text(message)
		return out.Set("message", text), err
	})
}
