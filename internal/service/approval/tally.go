package approval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/glovebox/glovebox/internal/record/store"
)

const (
	maxTotals = 24
	// maxDigits keeps a number such as 1e999999 from being written out.
	maxDigits = 40
	// maxValues bounds the time of a tally, for which every other write waits.
	maxValues = 200_000
	// maxUnread is how many of a field's unreadable values are quoted.
	maxUnread = 5
)

// tally counts a list and sums its numeric fields. It is worked out from the
// action itself, so a workflow cannot show other totals than it will act on.
func tally(kind string, action json.RawMessage) store.ApprovalTally {
	if kind != KindList && kind != KindRequests {
		return store.ApprovalTally{}
	}
	if tooManyValues(action) {
		var items []skipped
		_ = json.Unmarshal(action, &items) // what is not a list has no items
		return store.ApprovalTally{Count: len(items)}
	}
	items, all := itemsOf(kind, action), sums{}
	fields, hasDecimalComma := fieldsOf(items), map[string]bool{}
	for _, f := range fields {
		if text, _ := f.value.(string); strings.LastIndex(text, ",") > strings.LastIndex(text, ".") {
			hasDecimalComma[f.name] = true
		}
	}
	for _, f := range fields {
		n, ok := readNumber(f.value)
		text, _ := f.value.(string)
		mayBeThousands := hasDecimalComma[f.name] && n.decimals == 3 && strings.Contains(text, ".") && !strings.Contains(text, ",") // 2.500 beside 1,50
		all.add(f, n, ok && !mayBeThousands)
	}
	return store.ApprovalTally{Count: len(items), Totals: all.totals()}
}

func tooManyValues(action json.RawMessage) bool {
	return bytes.Count(action, []byte(","))+bytes.Count(action, []byte("=")) > maxValues
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

type number struct {
	*big.Rat
	decimals int
}

// grouped matches 1,240.00 and 1.240,00. With only one kind of separator, as in 1,240, the meaning depends on the country.
var grouped = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([+-]?\d{1,3}(?:,\d{3})+)\.(\d+)$|^([+-]?\d{1,3}(?:\.\d{3})+),(\d+)$`)
})

// readNumber also reads text, which is what amounts from a CSV file or a form are.
func readNumber(value any) (number, bool) {
	text, _ := value.(string)
	if n, ok := value.(json.Number); ok {
		text = string(n)
	}
	if text = strings.TrimSpace(text); len(text) > maxDigits {
		return number{}, false
	} else if strings.Contains(text, ",") {
		if m := grouped().FindStringSubmatch(text); m != nil {
			text = strings.NewReplacer(",", "", ".", "").Replace(m[1]+m[3]) + "." + m[2] + m[4]
		}
	}
	mantissa, power, _ := strings.Cut(strings.ToLower(text), "e")
	exponent, err := strconv.Atoi(cmp.Or(power, "0"))
	if strings.Trim(text, "0123456789+-.eE") != "" || err != nil || exponent > maxDigits || exponent < -maxDigits {
		return number{}, false
	}
	n, ok := new(big.Rat).SetString(text)
	_, fraction, _ := strings.Cut(mantissa, ".")
	return number{n, len(fraction) - exponent}, ok
}

// meantAsNumber is also true of text such as "200,50" and "€ 5", which readNumber cannot read.
func meantAsNumber(value any) bool {
	text, _ := value.(string)
	isOther := func(r rune) bool {
		return !strings.ContainsRune("0123456789.,'", r) && !unicode.In(r, unicode.Sc, unicode.White_Space)
	}
	_, isNumber := readNumber(value)
	return isNumber || strings.ContainsAny(text, "0123456789") && !strings.ContainsFunc(strings.TrimLeft(text, " +-"), isOther)
}

// column keeps currencies apart, even in a field that is not known to be money.
type column struct {
	field, currency string
	meaning         meaning
}

type sum struct {
	count, decimals int
	total, min, max *big.Rat
	unread          int
	examples        []string
}

type sums map[column]*sum

func (all sums) add(f field, n number, isRead bool) {
	c := column{f.name, f.currency, f.meaning}
	if f.meaning == quantity {
		c.currency = ""
	}
	if all[c] == nil {
		all[c] = &sum{total: new(big.Rat), min: new(big.Rat), max: new(big.Rat)}
	}
	s := all[c]
	if !isRead {
		if s.unread++; s.unread <= maxUnread {
			text, _ := json.Marshal(f.value) // it came from JSON
			s.examples = append(s.examples, shorten(unescape(text), maxDigits))
		}
		return
	}
	if s.count == 0 || n.Cmp(s.min) < 0 {
		s.min = n.Rat
	}
	if s.count == 0 || n.Cmp(s.max) > 0 {
		s.max = n.Rat
	}
	s.count, s.decimals = s.count+1, max(s.decimals, n.decimals)
	s.total.Add(s.total, n.Rat)
}

// totals has money first, and then the fields that most items have.
func (all sums) totals() (totals []store.ApprovalTotal) {
	currencies, hasDigits := map[string]int{}, map[string]bool{}
	for c, s := range all {
		currencies[c.field]++
		hasDigits[c.field] = hasDigits[c.field] || s.count > 0 || strings.ContainsAny(strings.Join(s.examples, ""), "0123456789")
	}
	columns := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(c column) bool {
		s := all[c]
		if c.meaning == money { // a name such as payment may also hold words
			return !hasDigits[c.field]
		}
		// What may be money in several currencies has no one total, and what may not be can have no unit.
		return s.count <= s.unread || currencies[c.field] > 1
	})
	rank := func(c column) int { return map[bool]int{false: 1}[c.meaning == money] }
	slices.SortFunc(columns, func(a, b column) int {
		return cmp.Or(rank(a)-rank(b), all[b].count-all[a].count, cmp.Compare(a.field, b.field), cmp.Compare(a.currency, b.currency))
	})
	for _, c := range columns[:min(len(columns), maxTotals)] {
		s := all[c]
		text := func(n *big.Rat) json.Number { return json.Number(n.FloatString(s.decimals)) }
		totals = append(totals, store.ApprovalTotal{
			Field: c.field, Currency: c.unit(), Count: s.count, Sum: text(s.total), Min: text(s.min), Max: text(s.max),
			Unread: s.unread, UnreadValues: s.examples,
		})
	}
	return totals
}

func (c column) unit() string {
	if c.meaning != money || c.currency == "" {
		return ""
	} else if slices.Contains(wordsOf(c.field), "cents") {
		return c.currency + " cents"
	}
	return c.currency
}
