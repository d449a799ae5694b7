package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

// Thrown fails a run, whatever its node says about retries and error branches.
type Thrown struct {
	Message string
	// HTTPStatus is zero unless the node sets one.
	HTTPStatus int
}

func (e *Thrown) Error() string { return e.Message }

func compileThrowError(s *Settings) *Node {
	message := s.Field("errorMessage", "", expr.ModeText)
	status := int(s.Number("httpStatusCode", 0, 200, 599))
	return instant(func(step *Step) (expr.Value, error) {
		text, err := step.text(message)
		if err != nil {
			return nil, err
		}
		if text == "" {
			text = "Workflow error"
		}
		return nil, &Thrown{text, status}
	})
}
