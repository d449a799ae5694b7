package expr

import (
	"strconv"
	"strings"
	"time"
)

// date is Date(), Date(iso) and Date(unixSeconds).
func (e *Evaluator) date(args []Value) Value {
	v, _ := e.lookup("now")
	now := v.(time.Time)
	if len(args) == 0 {
		return now
	}
	switch v := args[0].(type) {
	case time.Time:
		return v
	case string:
		e.spend(16 * (stepCost + int64(len(v))))
		iso := strings.Replace(strings.TrimSpace(v), " ", "T", 1)
		for _, layout := range [...]string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
			for _, zone := range [...]string{"Z07:00", "", "Z0700"} {
				if t, err := time.ParseInLocation(layout+zone, iso, now.Location()); err == nil {
					return t.Truncate(time.Microsecond)
				}
			}
		}
		panic(mismatch("%.40q is not an ISO 8601 date", v))
	}
	return later(time.Unix(0, 0).In(now.Location()), toFloat(args[0]))
}

func inCalendar(t time.Time) time.Time {
	if t.Year() < 1 || t.Year() > 9999 {
		panic(mismatch("the date is out of range"))
	}
	return t
}

func later(t time.Time, seconds float64) time.Time {
	const tooFar = 1e12
	return inCalendar(time.UnixMicro(t.UnixMicro() + int64(min(max(seconds, -tooFar), tooFar)*1e6)).In(t.Location()))
}

func addMonths(t time.Time, months int64) time.Time {
	lastDay := time.Date(t.Year(), t.Month()+time.Month(months)+1, 0, 0, 0, 0, 0, time.UTC).Day()
	return inCalendar(t.AddDate(0, int(months), min(lastDay-t.Day(), 0)))
}

func dateProperty(t time.Time, name string) (Value, bool) {
	n, ok := map[string]int{
		"year": t.Year(), "month": int(t.Month()), "day": t.Day(), "hour": t.Hour(),
		"minute": t.Minute(), "second": t.Second(), "dayofweek": (int(t.Weekday()) + 6) % 7,
	}[name]
	return int64(n), ok
}

func (e *Evaluator) dateMethod(t time.Time, name string, args []Value) (v Value, ok bool) {
	count := func() int64 { return min(max(required[int64](args, 0), -1e7), 1e7) }
	midnight := func(month time.Month, day int) time.Time {
		return time.Date(t.Year(), month, day, 0, 0, 0, 0, t.Location())
	}
	switch name {
	case "format":
		layout := optional(args, 0, "YYYY-MM-DD HH:mm:ss")
		e.steps(64 + len(layout))
		v = formatDate(t, layout)
	case "toiso":
		v = isoTime(t)
	case "todate":
		v = t.Format(time.DateOnly)
	case "totime":
		v = t.Format(time.TimeOnly)
	case "tounix":
		v = t.Unix()
	case "tomillis":
		v = t.UnixMilli()
	case "addminutes":
		v = later(t, 60*toFloat(argument(args, 0)))
	case "addhours":
		v = later(t, 3600*toFloat(argument(args, 0)))
	case "adddays":
		v = inCalendar(t.AddDate(0, 0, int(count())))
	case "addmonths":
		v = addMonths(t, count())
	case "addyears":
		v = addMonths(t, 12*count())
	case "startofday":
		v = midnight(t.Month(), t.Day())
	case "endofday":
		v = midnight(t.Month(), t.Day()+1).Add(-time.Microsecond)
	case "startofmonth":
		v = midnight(t.Month(), 1)
	case "endofmonth":
		v = midnight(t.Month()+1, 1).Add(-time.Microsecond)
	}
	return v, v != nil
}

func formatDate(t time.Time, layout string) string {
	return strings.NewReplacer(
		"YYYY", t.Format("2006"), "YY", t.Format("06"),
		"MMMM", t.Format("January"), "MMM", t.Format("Jan"), "MM", t.Format("01"), "M", t.Format("1"),
		"DD", t.Format("02"), "D", t.Format("2"), "dddd", t.Format("Monday"), "ddd", t.Format("Mon"),
		"HH", t.Format("15"), "H", strconv.Itoa(t.Hour()), "hh", t.Format("03"), "h", t.Format("3"),
		"mm", t.Format("04"), "m", t.Format("4"), "ss", t.Format("05"), "s", t.Format("5"),
		"A", t.Format("PM"), "a", t.Format("pm"),
	).Replace(layout)
}
