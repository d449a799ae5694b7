package guest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/spec"
)

// The harness refuses a result of over 8 MiB; the rest of a line is its envelope.
const (
	maxReport       = 8<<20 + 64
	maxDisplays     = 100
	maxDisplayBytes = 16 << 20
)

// Reports is what a harness told of a job, in lines of JSON. The code can
// write to the same pipe, so a line that makes no sense is dropped.
type Reports struct {
	Result   json.RawMessage
	Error    *spec.Exception
	Displays []spec.Display
	// MissingGlyph is the first character of a figure's text that no font has.
	MissingGlyph rune
	// Dropped says that a display was past the limits of size or count.
	Dropped bool
	// OnDisplay, if set, is given each display that is kept.
	OnDisplay func(spec.Display)

	displayBytes int
	line         []byte
	skipping     bool
}

// Empty reports whether the harness has told nothing.
func (r *Reports) Empty() bool {
	return r.Result == nil && r.Error == nil && len(r.Displays) == 0 && !r.Dropped
}

// Add takes the next piece of what the harness wrote.
func (r *Reports) Add(data []byte) {
	for len(data) > 0 {
		piece, rest, ended := bytes.Cut(data, []byte{'\n'})
		data = rest
		switch {
		case r.skipping:
		case len(r.line)+len(piece) > maxReport:
			r.skipping, r.Dropped = true, r.Dropped || bytes.HasPrefix(r.line, []byte(`{"display"`))
		default:
			r.line = append(r.line, piece...)
			r.skipping = len(r.line) > 0 && r.line[0] != '{'
		}
		if ended {
			if !r.skipping {
				r.parse(r.line)
			}
			r.line, r.skipping = r.line[:0], false
		}
	}
}

func (r *Reports) parse(line []byte) {
	var report struct {
		Result  json.RawMessage
		Error   *spec.Exception
		Display spec.Display
		Glyph   rune
	}
	if len(line) == 0 || !utf8.Valid(line) || json.Unmarshal(line, &report) != nil {
		return
	}
	switch {
	case report.Result != nil:
		r.Result = report.Result
	case report.Error != nil && len(line) < 256<<10:
		r.Error = report.Error
	case report.Glyph != 0:
		r.MissingGlyph = cmp.Or(r.MissingGlyph, report.Glyph)
	case len(report.Display) == 0 || len(report.Display) > 16:
	case len(r.Displays) == maxDisplays || r.displayBytes+len(line) > maxDisplayBytes:
		r.Dropped = true
	default:
		r.displayBytes += len(line)
		r.Displays = append(r.Displays, report.Display)
		if r.OnDisplay != nil {
			r.OnDisplay(report.Display)
		}
	}
}
