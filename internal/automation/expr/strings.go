package expr

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

func (e *Evaluator) stringMethod(s, name string, args []Value) (Value, bool) {
	e.spend(4 * int64(len(s)))
	for _, arg := range args {
		e.spend(Size(arg))
	}
	for _, group := range [...]func(string, string, []Value) (Value, bool){e.rewrite, e.search, e.cut, e.recode} {
		if v, ok := group(s, name, args); ok {
			return v, true
		}
	}
	return nil, false
}

func (e *Evaluator) rewrite(s, name string, args []Value) (Value, bool) {
	switch name {
	case "upper", "uppercase", "touppercase":
		s = strings.ToUpper(strings.ReplaceAll(s, "ß", "SS"))
	case "lower", "lowercase", "tolowercase", "casefold":
		s = strings.ToLower(s)
	case "capitalize", "title":
		start := true
		s = strings.Map(func(r rune) rune {
			first := start
			if start = name == "title" && !unicode.IsLetter(r); first {
				return unicode.ToTitle(r)
			}
			return unicode.ToLower(r)
		}, s)
	case "replace", "replaceall":
		old, with := required[string](args, 0), e.plain(argument(args, 1))
		e.allocate(int64(len(s)) + int64(strings.Count(s, old))*int64(len(with)))
		s = strings.Replace(s, old, with, int(optional(args, 2, int64(-1))))
	case "regexreplace":
		s = e.regexReplace(s, required[string](args, 0), required[string](args, 1))
	case "reverse":
		return e.slice(s, nil, nil, int64(-1)), true
	case "zfill", "rjust", "ljust":
		s = e.pad(s, name, args)
	case "join":
		s = e.join(e.sequence(argument(args, 0)), s)
	default:
		return nil, false
	}
	return s, true
}

func (e *Evaluator) pad(s, how string, args []Value) string {
	missing := max(required[int64](args, 0), 0) - e.length(s)
	switch how {
	case "ljust":
		return s + e.repeat(optional(args, 1, " "), missing).(string)
	case "rjust":
		return e.repeat(optional(args, 1, " "), missing).(string) + s
	}
	sign := min(len(s)-len(strings.TrimLeft(s, "+-")), 1)
	return s[:sign] + e.repeat("0", missing).(string) + s[sign:]
}

func (e *Evaluator) search(s, name string, args []Value) (Value, bool) {
	only := func(classes ...*unicode.RangeTable) bool {
		return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.In(r, classes...) })
	}
	switch name {
	case "startswith", "endswith":
		has, affixes := strings.HasPrefix, []Value{argument(args, 0)}
		if name == "endswith" {
			has = strings.HasSuffix
		}
		if l, ok := args[0].(*List); ok {
			affixes = l.items
		}
		return slices.ContainsFunc(affixes, func(v Value) bool { return has(s, as[string](v)) }), true
	case "indexof", "find":
		return runeOffset(s, strings.Index(s, required[string](args, 0))), true
	case "rfind":
		return runeOffset(s, strings.LastIndex(s, required[string](args, 0))), true
	case "count":
		return int64(strings.Count(s, required[string](args, 0))), true
	case "isdigit", "isdecimal":
		return only(unicode.Digit), true
	case "isnumeric":
		return only(unicode.Number), true
	case "isalpha":
		return only(unicode.Letter), true
	case "isalnum":
		return only(unicode.Letter, unicode.Number), true
	case "isspace":
		return only(unicode.White_Space), true
	case "isupper":
		return strings.ContainsFunc(s, unicode.IsUpper) && !strings.ContainsFunc(s, unicode.IsLower), true
	case "islower":
		return strings.ContainsFunc(s, unicode.IsLower) && !strings.ContainsFunc(s, unicode.IsUpper), true
	}
	return nil, false
}

func runeOffset(s string, bytes int) int64 {
	if bytes < 0 {
		return -1
	}
	return int64(utf8.RuneCountInString(s[:bytes]))
}

func (e *Evaluator) cut(s, name string, args []Value) (Value, bool) {
	unwanted := unicode.IsSpace
	if len(args) > 0 {
		unwanted = func(r rune) bool {
			e.spend(Size(args[0]))
			return strings.ContainsRune(as[string](args[0]), r)
		}
	}
	switch name {
	case "strip", "trim":
		return strings.TrimFunc(s, unwanted), true
	case "lstrip":
		return strings.TrimLeftFunc(s, unwanted), true
	case "rstrip":
		return strings.TrimRightFunc(s, unwanted), true
	case "removeprefix":
		return strings.TrimPrefix(s, required[string](args, 0)), true
	case "removesuffix":
		return strings.TrimSuffix(s, required[string](args, 0)), true
	case "substring":
		return e.slice(s, argument(args, 0), optional[Value](args, 1, nil), nil), true
	case "substr":
		return e.slice(e.slice(s, argument(args, 0), nil, nil), nil, optional[Value](args, 1, nil), nil), true
	case "charat":
		if c, ok := e.item(s, required[int64](args, 0)); ok {
			return c, true
		}
		return "", true
	case "split":
		separator, cuts := optional(args, 0, " "), min(optional(args, 1, int64(-1)), int64(len(s)))
		e.steps(strings.Count(s, separator))
		if cuts >= 0 {
			cuts++
		}
		return NewList(stringValues(strings.SplitN(s, separator, int(cuts)))...), true
	case "splitlines":
		e.steps(strings.Count(s, "\n"))
		var lines []Value
		for line := range strings.Lines(s) {
			lines = append(lines, strings.TrimRight(line, "\r\n"))
		}
		return NewList(lines...), true
	}
	return nil, false
}

func (e *Evaluator) recode(s, name string, _ []Value) (Value, bool) {
	switch name {
	case "hash":
		return fmt.Sprintf("%x", md5.Sum([]byte(s))), true
	case "urlencode":
		return URLEncode(s), true
	case "urldecode":
		decoded, err := url.PathUnescape(s)
		if err != nil {
			return s, true
		}
		return strings.ToValidUTF8(decoded, "\ufffd"), true
	case "base64encode":
		return base64.StdEncoding.EncodeToString([]byte(s)), true
	case "base64decode":
		decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "=\r\n "))
		if err != nil || !utf8.Valid(decoded) {
			panic(mismatch("%.40q is not text in base64", s))
		}
		return string(decoded), true
	case "tojson", "unescape":
		e.steps(strings.Count(s, ",") + 2*strings.Count(s, "[") + 2*strings.Count(s, "{"))
		v, err := Decode([]byte(s))
		if err != nil && name == "tojson" {
			panic(mismatch("the text is not JSON: %v", err))
		}
		if err != nil {
			return s, true
		}
		return v, true
	}
	return nil, false
}

// URLEncode escapes all but letters, digits and "-._~".
func URLEncode(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
