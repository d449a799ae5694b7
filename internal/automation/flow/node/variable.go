package node

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// compileVariable only computes the value. The scheduler sets $vars from the
// output, so that replaying a run's outputs restores its variables.
func compileVariable(s *Settings) *Node {
	name := cmp.Or(s.String("variableName", ""), "variable")
	source := s.Value("variableValue")
	if source == nil {
		source = ""
	}
	value := s.field("variableValue", source, expr.ModeValue)
	kind := cmp.Or(s.String("variableType", ""), "auto")
	if kinds := []string{"auto", "string", "number", "boolean", "array", "object"}; !slices.Contains(kinds, kind) {
		s.fail("variableType", "must be one of %s", strings.Join(kinds, ", "))
	}
	return instant(func(step *Step) (expr.Value, error) {
		v, err := step.eval(value)
		v = convert(v, kind)
		return expr.NewObject().Set("name", name).Set("value", v).Set("type", expr.TypeName(v)), err
	})
}

func convert(v expr.Value, kind string) expr.Value {
	text, isText := v.(string)
	switch kind {
	case "string":
		return expr.PythonText(v)
	case "number":
		return toNumber(v)
	case "boolean":
		if isText {
			return slices.Contains([]string{"true", "1", "yes"}, strings.ToLower(text))
		}
		return expr.Truthy(v)
	case "array":
		if list, ok := parsedOrText(text).(*expr.List); ok {
			return list
		}
	case "object":
		if _, ok := v.(*expr.Object); !ok {
			return expr.NewObject().Set("value", v)
		}
	}
	return v
}

func toNumber(v expr.Value) expr.Value {
	switch v := v.(type) {
	case int64:
		return float64(v)
	case bool:
		if v {
			return 1.0
		}
		return 0.0
	case string:
		text := strings.TrimSpace(v)
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseFloat(text, 64); err == nil && strings.Contains(text, ".") && !math.IsInf(n, 0) {
			return n
		}
	}
	return v
}

func parsedOrText(text string) expr.Value {
	if v, err := expr.Decode([]byte(text)); err == nil {
		return v
	}
	return text
}
