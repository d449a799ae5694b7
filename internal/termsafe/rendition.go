package termsafe

import "slices"

// setRendition passes on the colours and styles of an SGR sequence.
func (s *Screen) setRendition(params []param) {
	var kept []param
	cleared := len(params) == 0
	for len(params) > 0 {
		attribute := params[:attributeLength(params)]
		params = params[len(attribute):]
		if len(attribute) == 1 && attribute[0].value == 0 {
			kept, cleared = nil, true
		} else if knownAttribute(attribute) {
			kept = append(kept, attribute...)
		}
	}
	// The reset goes alone, since terminals ignore a long list in whole or in part.
	if cleared {
		s.emit("\x1b[m")
		s.record(rendition, false)
	}
	if len(kept) > 0 {
		s.emitCSI(kept, "m")
		s.record(rendition, true)
	}
}

// attributeLength counts the parameters of the first attribute. A colour's parts
// are joined by colons, or by semicolons like separate attributes.
func attributeLength(params []param) int {
	length := 1
	if takesColour(params[0].value) && len(params) > 1 && !params[1].sub {
		switch params[1].value {
		case 5:
			length = 3
		case 2:
			length = 5
		default:
			length = len(params) // there is no telling where it ends
		}
	}
	for length < len(params) && params[length].sub {
		length++
	}
	return min(length, len(params))
}

// takesColour matches the attributes for the text's, background's and underline's colour.
func takesColour(code int) bool { return code == 38 || code == 48 || code == 58 }

func knownAttribute(attribute []param) bool {
	code, rest := attribute[0].value, attribute[1:]
	switch {
	case takesColour(code):
		return knownColour(rest)
	case len(rest) > 0:
		return code == 4 && len(rest) == 1 && rest[0].value <= 5 // a style of underline
	}
	// 10 to 20 choose fonts, and on Linux's console they change how bytes are read.
	return code <= 9 || code >= 21 && code <= 49 && code != 26 || code == 53 || code == 55 || code == 59 ||
		code >= 90 && code <= 97 || code >= 100 && code <= 107
}

// knownColour accepts 5 and an index, or 2 and red, green and blue. With colons,
// a colour space may come before the red.
func knownColour(parts []param) bool {
	if len(parts) == 0 || slices.ContainsFunc(parts, func(p param) bool { return p.value > 255 || p.sub != parts[0].sub }) {
		return false
	}
	kind := parts[0].value
	return kind == 5 && len(parts) == 2 || kind == 2 && (len(parts) == 4 || len(parts) == 5)
}
