package node

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/glovebox/glovebox/internal/flow/expr"
)

// Schedule reads a cron node: five fields, in its timezone or else the server's.
func Schedule(s *Settings) cron.Schedule {
	line := strings.TrimSpace(s.String("cronExpression", ""))
	// The parser panics on a zone prefix with nothing after it.
	if strings.Contains(line, "TZ=") {
		s.Fail("cronExpression", "put the time zone in the timezone setting")
		return nil
	}
	schedule, err := cron.ParseStandard(line)
	if err != nil {
		s.Fail("cronExpression", `%v; write five fields, such as "0 9 * * 1-5"`, err)
		return nil
	}
	if name := s.String("timezone", ""); name != "" {
		zone, err := time.LoadLocation(name)
		if err != nil {
			s.Fail("timezone", `unknown zone %.60q; use a name such as "Europe/Oslo"`, name)
			return nil
		}
		if spec, ok := schedule.(*cron.SpecSchedule); ok {
			spec.Location = zone
		}
	}
	if schedule.Next(time.Now()).IsZero() {
		s.Fail("cronExpression", "names a date that never comes")
	}
	return schedule
}

func compileCron(s *Settings) *Node {
	Schedule(s)
	line := s.String("cronExpression", "")
	return instant(func(*Step) (expr.Value, error) {
		return expr.NewObject().Set("cron", line).Set("triggered_at", expr.Render(time.Now().UTC())), nil
	})
}
