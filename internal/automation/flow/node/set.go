package node

import (
	"github.com/glovebox/glovebox/internal/automation/expr"
)

// compileSet also serves jsonOutputMapper, which differs only in ending its branch.
func compileSet(s *Settings) *Node {
	return instant(compileMappings(s, "mappings", expr.ModeValue).eval)
}

// mappings is a list of {key, value} entries.
type mappings []mapping

type mapping struct {
	key   string
	value *Field
}

func compileMappings(s *Settings, setting string, mode expr.Mode) (m mappings) {
	for _, entry := range s.Objects(setting) {
		key, _ := entry.Get("key")
		if key == nil || key == "" {
			continue
		}
		value, given := entry.Get("value")
		if !given {
			value = ""
		}
		name := expr.Render(key)
		m = append(m, mapping{name, s.field(setting+"."+name, value, mode)})
	}
	return m
}

func (m mappings) eval(step *Step) (expr.Value, error) {
	out := expr.NewObject()
	for _, entry := range m {
		v, err := step.eval(entry.value)
		if err != nil {
			return nil, err
		}
		out.Set(entry.key, v)
	}
	return out, nil
}
