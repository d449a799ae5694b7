package node

import (
	"cmp"
	"strings"
	"time"
	_ "time/tzdata" // for hosts with no zone files

	"github.com/robfig/cron/v3"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// Schedule reads a cron node: five fields, in its timezone or else the server's.
func Schedule(s *Settings) cron.Schedule {
	line := strings.TrimSpace(s.String("cronExpression", ""))
	// The parser panics on a zone prefix with nothing after it.
	if strings.Contains(line, "TZ=") {
		s.fail("cronExpression", "put the time zone in the timezone setting")
		return nil
	}
	schedule, err := cron.ParseStandard(line)
	if err != nil {
		s.fail("cronExpression", `%v; write five fields, such as "0 9 * * 1-5"`, err)
		return nil
	}
	name := cmp.Or(s.String("timezone", ""), "Local")
	zone, err := time.LoadLocation(name)
	if err != nil {
		s.fail("timezone", `unknown zone %.60q; use a name such as "Europe/Oslo"`, name)
		return nil
	}
	const everyHour = 1<<24 - 1
	if spec, ok := schedule.(*cron.SpecSchedule); ok && spec.Hour&everyHour == everyHour {
		spec.Location = zone
	} else if ok {
		spec.Location, schedule = time.UTC, wallClock{spec, zone}
	}
	if schedule.Next(time.Now()).IsZero() {
		s.fail("cronExpression", "names a date that never comes")
	}
	return schedule
}

// wallClock makes a tick at a set hour come once on the days when the clocks
// change. The parser's own would skip it in spring and repeat it in autumn.
type wallClock struct {
	inUTC cron.Schedule
	zone  *time.Location
}

func (c wallClock) Next(after time.Time) time.Time {
	move := func(t time.Time, to *time.Location) time.Time {
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, to)
	}
	for wall := move(after.In(c.zone), time.UTC); ; {
		if wall = c.inUTC.Next(wall); wall.IsZero() {
			return wall
		}
		if next := move(wall, c.zone); next.After(after) {
			return next
		}
	}
}

func compileCron(s *Settings) *Node {
	Schedule(s)
	line := s.String("cronExpression", "")
	return instant(func(*Step) (expr.Value, error) {
		return expr.NewObject().Set("cron", line).Set("triggered_at", expr.Render(time.Now().UTC())), nil
	})
}
