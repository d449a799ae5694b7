package termsafe

import "unicode/utf8"

const (
	bel = 0x07
	can = 0x18
	sub = 0x1a
	esc = 0x1b
	del = 0x7f

	// A sequence with more parameters than this is dropped.
	maxParams = 32
	// A larger number is lowered to this one. No screen is that large, and some
	// terminals freeze on a huge count.
	maxNumber = 9999
)

// param is one number of a control sequence. A number that was left out is 0.
type param struct {
	value int
	sub   bool // a colon came before it, so it belongs to the previous number
}

// handler receives what a parser finds. A sequence's name is all of its bytes
// but the introducer and the parameters: "?h" for CSI ? 25 h, "(0" for ESC ( 0.
type handler interface {
	text(r rune)
	control(c byte)
	escape(name string)
	csi(name string, params []param)
}

type parserState int

const (
	inText parserState = iota
	inEscape
	inCSI
	inOSC
	inString // DCS, SOS, PM or APC
)

// parser splits UTF-8 output into text, controls and sequences (ECMA-48, 5.3 to
// 5.6), and recovers from bad ones as DEC's terminals do. It skips control
// strings, and its memory is bounded whatever it reads.
type parser struct {
	state        parserState
	partial      []byte // the start of a character that the next byte may complete
	name         []byte
	params       []param
	intermediate bool // the parameters are over
	malformed    bool // the sequence will be read to its end and dropped
}

func (p *parser) feed(in []byte, h handler) {
	for _, c := range in {
		if c < utf8.RuneSelf && len(p.partial) == 0 {
			p.step(rune(c), h)
			continue
		}
		p.partial = append(p.partial, c)
		for utf8.FullRune(p.partial) {
			r, size := utf8.DecodeRune(p.partial)
			if size == 1 && p.partial[0] < 0xa0 {
				r = rune(p.partial[0]) // a C1 control as a raw byte is not valid UTF-8
			}
			p.partial = append(p.partial[:0], p.partial[size:]...)
			p.step(r, h)
		}
	}
}

func (p *parser) step(r rune, h handler) {
	switch {
	case r == esc:
		// This also ends a string, whose terminator ESC \ is then one more unknown sequence.
		p.begin(inEscape)
	case r == can, r == sub:
		p.state = inText
	case r >= 0x80 && r < 0xa0:
		// A C1 control is short for ESC and a letter.
		p.begin(inEscape)
		p.stepEscape(byte(r-0x40), h)
	case p.state == inOSC && r == bel:
		p.state = inText
	case p.state == inOSC, p.state == inString, r == del:
	case r < ' ':
		// A control takes effect even in the middle of a sequence.
		h.control(byte(r))
	case p.state == inText, r > del:
		p.state = inText
		h.text(r)
	case p.state == inEscape:
		p.stepEscape(byte(r), h)
	default:
		p.stepCSI(byte(r), h)
	}
}

func (p *parser) begin(state parserState) {
	*p = parser{state: state, partial: p.partial, name: p.name[:0], params: p.params[:0]}
}

func (p *parser) stepEscape(c byte, h handler) {
	first := len(p.name) == 0
	switch {
	case first && c == '[':
		p.begin(inCSI)
	case first && c == ']':
		p.state = inOSC
	case first && (c == 'P' || c == 'X' || c == '^' || c == '_'):
		p.state = inString
	case c < '0':
		p.addToName(c)
	default:
		p.addToName(c)
		p.state = inText
		if !p.malformed {
			h.escape(string(p.name))
		}
	}
}

func (p *parser) stepCSI(c byte, h handler) {
	switch {
	case c >= '@':
		p.addToName(c)
		p.state = inText
		if !p.malformed {
			h.csi(string(p.name), p.params)
		}
	case c < '0':
		p.addToName(c)
		p.intermediate = true
	case p.intermediate:
		p.malformed = true
	case c >= '<':
		// A private marker such as "?" is valid only as the first byte.
		p.malformed = p.malformed || len(p.name) > 0 || len(p.params) > 0
		p.addToName(c)
	default:
		p.addToParams(c)
	}
}

func (p *parser) addToName(c byte) {
	if len(p.name) == 3 { // a marker, an intermediate byte and a final byte
		p.malformed = true
		return
	}
	p.name = append(p.name, c)
}

func (p *parser) addToParams(c byte) {
	if len(p.params) == 0 {
		p.params = append(p.params, param{})
	}
	switch last := &p.params[len(p.params)-1]; {
	case c <= '9':
		last.value = min(last.value*10+int(c-'0'), maxNumber)
	case len(p.params) == maxParams:
		p.malformed = true
	default:
		p.params = append(p.params, param{sub: c == ':'})
	}
}
