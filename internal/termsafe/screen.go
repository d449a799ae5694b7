package termsafe

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Screen passes on what a full-screen program needs in order to draw on an
// xterm-like UTF-8 terminal, and drops the rest: the clipboard, titles, links,
// queries, and every setting that Close could not put back.
//
// No sequence is copied from the input. Each is parsed, looked up and written
// anew, whole, so the terminal cannot read it in another way than Screen did.
// A Screen is not safe for concurrent use.
type Screen struct {
	// Answer is the program's input. Screen writes its own reply there, in one
	// call, to each query that programs wait for. If nil, queries get no reply.
	Answer io.Writer
	// Size gives the terminal's size for those replies. If nil, it is 24 by 80.
	Size func() (rows, cols uint16)

	to     io.Writer
	err    error // why nothing more may be written
	closed bool
	parser parser
	out    []byte

	changed modeSet // the modes that may differ from their defaults now
	saved   modeSet // those that restoring the cursor may change again
	touched modeSet // those that were ever changed

	afterText bool // the last thing written was a character
	row, col  int  // where the last thing written put the cursor, or 0 if not known
}

// maxRepeat bounds REP, with which a few bytes could otherwise fill many screens.
const maxRepeat = 1000

// drawing lists the control sequences that leave no mode changed, each with the
// number of parameters that it takes. The number matters: with five, "T" starts
// a kind of mouse tracking.
var drawing = map[string]int{
	"A": 1, "B": 1, "C": 1, "D": 1, "E": 1, "F": 1, "a": 1, "e": 1, // move by a distance
	"G": 1, "`": 1, "d": 1, "H": 2, "f": 2, // move to a place
	"I": 1, "Z": 1, // move by tab stops
	"J": 1, "K": 1, "X": 1, // erase
	"@": 1, "P": 1, "L": 1, "M": 1, // insert and delete
	"S": 1, "T": 1, // scroll
	"b": 1, // repeat the last character
}

// NewScreen returns a Screen that draws on to. It must be closed.
func NewScreen(to io.Writer) *Screen { return &Screen{to: to} }

// Write filters p, which may end anywhere in a character or a sequence.
//
// One failure fails every later Write. The terminal may have got half a
// sequence, and the program must not choose the other half.
func (s *Screen) Write(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	s.parser.feed(p, s)
	if s.err = s.flush(); s.err != nil {
		return 0, s.err
	}
	return len(p), nil
}

// Close puts each mode that the output left changed back to its default. It
// writes nothing if there is none, and does not close the underlying writer.
func (s *Screen) Close() error {
	if s.closed {
		return nil
	}
	if s.err != nil {
		// What the terminal got of the failed write is unknown, so assume the worst.
		s.out = append(s.out, can)
		s.changed = s.touched
	}
	s.closed, s.err = true, fs.ErrClosed
	s.reset(allModes)
	return s.flush()
}

// EnabledReports tells whether the output ever made the terminal report the
// mouse or the focus. Such reports may still be on their way after Close.
func (s *Screen) EnabledReports() bool { return s.touched&reportModes != 0 }

func (s *Screen) flush() error {
	if len(s.out) == 0 {
		return nil
	}
	_, err := s.to.Write(s.out)
	s.out = s.out[:0]
	return err
}

func (s *Screen) emit(sequence string) {
	s.out = append(s.out, sequence...)
	s.afterText, s.row = false, 0
}

func (s *Screen) emitCSI(params []param, name string) {
	s.emit("\x1b[")
	for i, p := range params {
		if p.sub {
			s.out = append(s.out, ':')
		} else if i > 0 {
			s.out = append(s.out, ';')
		}
		s.out = strconv.AppendInt(s.out, int64(p.value), 10)
	}
	s.out = append(s.out, name...)
}

func (s *Screen) text(r rune) {
	s.out = utf8.AppendRune(s.out, r)
	s.afterText, s.row = true, 0
}

func (s *Screen) control(c byte) {
	switch c {
	case '\a', '\b', '\t', '\n', '\v', '\f', '\r':
		s.emit(string(rune(c)))
	case 0x0e, 0x0f:
		s.switchMode(string(rune(c)))
	}
}

func (s *Screen) escape(name string) {
	switch name {
	case "D", "E", "M": // a line down, the next line, a line up
		s.emit("\x1b" + name)
	case "7":
		s.emit("\x1b7")
		s.cursorSaved()
	case "8":
		s.emit("\x1b8")
		s.cursorRestored()
	case "c": // RIS, which would also wipe the user's settings and scrollback
		s.reset(allModes)
		s.emit("\x1b[H\x1b[2J")
	case "Z": // DECID
		s.answer(deviceAttributes)
	default:
		s.switchMode("\x1b" + name)
	}
}

func (s *Screen) csi(name string, params []param) {
	if name == "m" {
		s.setRendition(params)
		return
	}
	if slices.ContainsFunc(params, func(p param) bool { return p.sub }) {
		return
	}
	if limit, ok := drawing[name]; ok && len(params) <= limit {
		s.draw(name, params)
		return
	}
	switch count, first := len(params), number(params, 0); {
	case name == "h", name == "l", name == "?h", name == "?l":
		marker, final := name[:len(name)-1], name[len(name)-1:]
		for _, p := range params {
			s.switchMode("\x1b[" + marker + strconv.Itoa(p.value) + final)
		}
	case name == "r" && count <= 2:
		s.emitCSI(params, name)
		s.record(scrollRegion, count > 0)
	case name == " q" && count <= 1 && first <= 6:
		s.setCursorShape(first)
	case name == "s" && (count == 0 || count <= 2 && s.changed&sideMargins != 0):
		// This sets the side margins if the terminal has them, and else saves the cursor.
		s.emitCSI(params, name)
		s.cursorSaved()
	case name == "u" && count == 0:
		s.emitCSI(params, name)
		s.cursorRestored()
	case name == "!p": // DECSTR
		s.reset(softResetModes)
	case name == "c" && first == 0:
		s.answer(deviceAttributes)
	case name == "n" && first == 5:
		s.answer("\x1b[0n") // "in working order"
	case name == "n" && first == 6:
		s.answer(s.cursorReport())
	}
}

func (s *Screen) draw(name string, params []param) {
	first := number(params, 0)
	switch name {
	case "J", "K":
		if first > 2 { // CSI 3 J erases the scrollback, which is the user's
			return
		}
	case "b":
		if !s.afterText { // terminals differ on what they would repeat
			return
		}
		params = []param{{value: min(first, maxRepeat)}}
	}
	s.emitCSI(params, name)
	if name == "H" || name == "f" {
		s.row, s.col = max(first, 1), max(number(params, 1), 1)
	}
}

func number(params []param, i int) int {
	if i < len(params) {
		return params[i].value
	}
	return 0
}

// deviceAttributes describes a plain VT100, so that programs try no extras.
// fish and Neovim send this query last, and take the reply to mean that their
// other queries will get none.
const deviceAttributes = "\x1b[?1;2c"

// cursorReport is exact just after a move to a place, which is how programs
// measure the screen. Otherwise it says the start of the last row, where a
// shell's prompt usually is. Told that it is on the first row, prompt_toolkit
// would claim all the rows below, and scroll the user's text away.
func (s *Screen) cursorReport() string {
	var height, width uint16
	if s.Size != nil {
		height, width = s.Size()
	}
	rows, cols := cmp.Or(int(height), 24), cmp.Or(int(width), 80)
	if s.row == 0 {
		return fmt.Sprintf("\x1b[%d;1R", rows)
	}
	return fmt.Sprintf("\x1b[%d;%dR", min(s.row, rows), min(s.col, cols))
}

func (s *Screen) answer(reply string) {
	if s.Answer != nil {
		_, _ = io.WriteString(s.Answer, reply) // a program that has closed its input may still draw
	}
}
