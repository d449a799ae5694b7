package approval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
)

const (
	maxTotals = 24
	// maxDigits keeps a number such as 1e999999 from being written out.
	maxDigits = 40
	maxDepth  = 3
	// maxValues bounds the time of a tally, for which every other write waits.
	maxValues = 200_000
)

// tally counts a list and sums its numeric fields. It is worked out from the
// action itself, so a workflow cannot show other totals than it will act on.
func tally(kind string, action json.RawMessage) store.ApprovalTally {
	if kind != KindList && kind != KindRequests {
		return store.ApprovalTally{}
	}
	if bytes.Count(action, []byte(","))+bytes.Count(action, []byte("=")) > maxValues {
		var items []skipped
		_ = json.Unmarshal(action, &items) // what is not a list has no items
		return store.ApprovalTally{Count: len(items)}
	}
	var items []json.RawMessage
	_ = json.Unmarshal(action, &items)
	all := sums{}
	for _, raw := range items {
		if kind == KindRequests {
			all.add("", "", requestBody(raw), maxDepth)
		} else {
			all.add("", "", decode(raw), maxDepth)
		}
	}
	return store.ApprovalTally{Count: len(items), Totals: all.totals()}
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

func decode(raw []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // what is not JSON has nothing to sum
	return value
}

// requestBody returns the fields of a JSON or form body.
func requestBody(request json.RawMessage) any {
	var r struct{ Body json.RawMessage }
	_ = json.Unmarshal(request, &r) // what is not a request has nothing to sum
	body := joinParts(r.Body)
	if json.Valid([]byte(body)) {
		return decode([]byte(body))
	}
	values, _ := url.ParseQuery(body)
	form := map[string]any{}
	for name := range values {
		form[name] = values.Get(name)
	}
	return form
}

type column struct{ field, currency string }

type sum struct {
	count, decimals int
	total, min, max *big.Rat
}

type sums map[column]*sum

func (all sums) add(field, currency string, value any, depth int) {
	switch v := value.(type) {
	case map[string]any:
		if own, ok := v["currency"].(string); ok {
			currency = shorten(own, 20)
		}
		for name, member := range v {
			if depth > 0 && !identifier(name) {
				all.add(strings.TrimPrefix(field+"."+shorten(name, 60), "."), currency, member, depth-1)
			}
		}
	case json.Number:
		all.addNumber(column{cmp.Or(field, "value"), currency}, string(v))
	case string: // amounts read from a CSV file or a form are text
		all.addNumber(column{cmp.Or(field, "value"), currency}, strings.TrimSpace(v))
	}
}

func identifier(name string) bool {
	lower := strings.ToLower(name)
	return lower == "id" || strings.HasSuffix(lower, "_id") || strings.HasSuffix(name, "Id") || strings.HasSuffix(name, "ID")
}

func (all sums) addNumber(c column, text string) {
	if len(text) > maxDigits || strings.Trim(text, "0123456789+-.eE") != "" {
		return
	}
	mantissa, power, _ := strings.Cut(strings.ToLower(text), "e")
	exponent, err := strconv.Atoi(cmp.Or(power, "0"))
	if err != nil || exponent > maxDigits || exponent < -maxDigits {
		return
	}
	n, ok := new(big.Rat).SetString(text)
	if !ok {
		return
	}
	if all[c] == nil {
		all[c] = &sum{total: new(big.Rat), min: n, max: n}
	}
	s := all[c]
	_, fraction, _ := strings.Cut(mantissa, ".")
	s.count, s.decimals = s.count+1, max(s.decimals, len(fraction)-exponent)
	s.total.Add(s.total, n)
	if n.Cmp(s.min) < 0 {
		s.min = n
	}
	if n.Cmp(s.max) > 0 {
		s.max = n
	}
}

// totals keeps the fields that most items have.
func (all sums) totals() (totals []store.ApprovalTotal) {
	columns := slices.SortedFunc(maps.Keys(all), func(a, b column) int {
		return cmp.Or(all[b].count-all[a].count, cmp.Compare(a.field, b.field), cmp.Compare(a.currency, b.currency))
	})
	for _, c := range columns[:min(len(columns), maxTotals)] {
		s := all[c]
		text := func(n *big.Rat) json.Number { return json.Number(n.FloatString(s.decimals)) }
		totals = append(totals, store.ApprovalTotal{
			Field: c.field, Currency: c.currency, Count: s.count, Sum: text(s.total), Min: text(s.min), Max: text(s.max),
		})
	}
	return totals
}
