package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/sandbox"
)

const maxLogLine = 8 << 10

func compileConsoleLog(s *Settings) *Node {
	message := s.Field("logMessage", "$input", expr.ModeExpression)
	return instant(func(step *Step) (expr.Value, error) {
		text, err := step.text(message)
		if err != nil {
			return nil, err
		}
		text, _ = sandbox.Cut(text, maxLogLine)
		step.Log.Info("consoleLog", "node", step.Label, "message", text)
		step.Notes = append(step.Notes, Note{Kind: "log", Summary: text})
		return step.first(), nil
	})
}
