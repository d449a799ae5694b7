package node

import (
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

const year = 366 * 24 * time.Hour

func compileWait(s *Settings) *Node {
	ms := s.Number("duration", 1000, 0, float64(year.Milliseconds()))
	return instant(func(step *Step) (expr.Value, error) {
		if step.State == nil && ms > 0 {
			return nil, step.sleep(time.Now().Add(time.Duration(ms*float64(time.Millisecond))), "slept")
		}
		return step.first(), nil
	})
}
