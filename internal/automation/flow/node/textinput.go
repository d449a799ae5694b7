package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

// Input is a key that a workflow expects in the body that starts it.
type Input struct {
	Key string
	// Default is used when the body lacks the key, unless it is nil.
	Default expr.Value
}

// Inputs lists the keys of a textInput node. Its value is the default for "text".
func Inputs(s *Settings) []Input {
	var inputs []Input
	sample := s.String("value", "")
	for _, entry := range s.Objects("inputFields") {
		key, _ := entry.Get("key")
		name, _ := key.(string)
		value, _ := entry.Get("defaultValue")
		if name == "text" && sample != "" {
			if value == nil || value == "" {
				value = sample
			}
			sample = ""
		}
		if name != "" {
			inputs = append(inputs, Input{name, value})
		}
	}
	if sample != "" {
		inputs = append(inputs, Input{"text", sample})
	}
	return inputs
}

func compileTextInput(s *Settings) *Node {
	inputs := Inputs(s)
	return instant(func(step *Step) (expr.Value, error) {
		given, _ := step.Request.Get("body")
		body, ok := given.(*expr.Object)
		if !ok {
			return step.Request, nil
		}
		body = body.Clone()
		for _, input := range inputs {
			if _, ok := body.Get(input.Key); !ok && input.Default != nil {
				body.Set(input.Key, input.Default)
			}
		}
		out := step.Request.Clone().Set("body", body)
		for key, v := range body.All() {
			out.Set(key, v)
		}
		return out, nil
	})
}
