package node

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// maxParsed bounds the time and memory of a load: a byte of an expression can
// cost hundreds once parsed.
const maxParsed = 256 << 10

// Settings reads the data object of a node. A missing or null key gives the
// default. The first problem is kept and fails the load, so a compile function
// reads straight through without checking.
type Settings struct {
	Data *expr.Object
	// Parsed counts the bytes of expressions read so far. It runs on through a file's nodes.
	Parsed int

	fields []*Field
	reads  [][]string
	err    error
}

// settingError names the setting that is wrong.
type settingError struct {
	Key string
	Err error
}

func (e *settingError) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *settingError) Unwrap() error { return e.Err }

// fail refuses the node because of a setting.
func (s *Settings) fail(key, format string, args ...any) {
	if s.err == nil {
		s.err = &settingError{key, fmt.Errorf(format, args...)}
	}
}

// Err is the first problem met.
func (s *Settings) Err() error { return s.err }

// Value is the setting as the file has it.
func (s *Settings) Value(key string) expr.Value {
	v, _ := s.Data.Get(key)
	return v
}

// String also accepts a number or a boolean, as its JSON text.
func (s *Settings) String(key, fallback string) string {
	switch v := s.Value(key).(type) {
	case nil:
	case string:
		return v
	case *expr.List, *expr.Object:
		s.fail(key, "must be a string, not an %s", expr.TypeName(v))
	default:
		return string(expr.Encode(v))
	}
	return fallback
}

// Bool accepts nothing else: a gate set to "true" must not be taken for no gate.
func (s *Settings) Bool(key string, fallback bool) bool {
	switch v := s.Value(key).(type) {
	case nil:
	case bool:
		return v
	default:
		s.fail(key, "must be true or false, without quotes")
	}
	return fallback
}

// Number also accepts a string of digits, as an editor's form may save it.
func (s *Settings) Number(key string, fallback, lowest, highest float64) float64 {
	text := strings.TrimSpace(s.String(key, ""))
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseFloat(text, 64)
	if err == nil && n >= lowest && n <= highest {
		return n
	}
	s.fail(key, "must be a number from %.12g to %.12g", lowest, highest)
	return fallback
}

// Objects reads a list of objects.
func (s *Settings) Objects(key string) []*expr.Object {
	list, ok := s.Value(key).(*expr.List)
	if !ok {
		if s.Value(key) != nil {
			s.fail(key, "must be a list of objects")
		}
		return nil
	}
	objects := make([]*expr.Object, list.Len())
	for i, item := range list.Items() {
		if objects[i], ok = item.(*expr.Object); !ok {
			s.fail(key, "entry %d must be an object", i+1)
			return nil
		}
	}
	return objects
}

// Field is a setting that holds expressions. Step.eval gives its value.
type Field struct {
	Key      string
	compiled *expr.Field
	literal  expr.Value // when compiled is nil
}

// Field compiles a setting, or the fallback if it is missing.
func (s *Settings) Field(key, fallback string, mode expr.Mode) *Field {
	return s.field(key, s.String(key, fallback), mode)
}

// field keeps a source that is not a string as the value it is.
func (s *Settings) field(key string, source expr.Value, mode expr.Mode) *Field {
	f := &Field{Key: key, literal: source}
	if text, ok := source.(string); ok {
		plain := !strings.Contains(text, "$") && mode != expr.ModeCondition && mode != expr.ModeParameters
		if !plain && !s.mayParse(key, text) {
			return f
		}
		var err error
		if f.compiled, err = expr.Compile(text, mode); err != nil {
			s.fail(key, "%w", err)
			return f
		}
		s.reads = append(s.reads, f.compiled.Paths()...)
	}
	s.fields = append(s.fields, f)
	return f
}

func (s *Settings) mayParse(key, text string) bool {
	if s.Parsed += len(text); s.Parsed > maxParsed {
		s.fail(key, "the file's settings that hold expressions come to more than %d KiB; pass long data as input", maxParsed>>10)
	}
	return s.err == nil
}

// checkGateSpelling exists because unknown keys are ignored, and a misspelt gate would be no gate.
func (s *Settings) checkGateSpelling() {
	for key := range s.Data.All() {
		meant := key
		switch strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(key, "_", ""), "-", "")) {
		case "requireapproval", "requiresapproval", "requiredapproval":
			meant = "requireApproval"
		case "hitlenabled":
			meant = "hitlEnabled"
		}
		if key != meant {
			s.fail(key, "did you mean %s?", meant)
		}
	}
}
