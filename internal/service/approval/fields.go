package approval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	maxDepth = 3
	// maxName is how much of a name is read.
	maxName = 60
)

// meaning is what a field's name says about its numbers.
type meaning int

const (
	unknown meaning = iota
	money
	quantity
	// identifier is a number that names something, such as an account. A sum of those means nothing.
	identifier
)

// The words that give a name its meaning.
const (
	moneyWords = " amount amt price total subtotal sum cost fee fees paid balance refund tax vat cents net gross charge payment payout " +
		"salary wage discount credit debit tip deposit due value "
	quantityWords   = " quantity qty count items units days hours minutes weight kg rate percent pct age size points "
	identifierWords = " id ids number num no nr account acct iban routing card zip postcode code phone ref reference sku order invoice " +
		"customer year month day date time timestamp at index version "
)

// wordsOf splits a name such as unit_price or accountID into words in lower case.
func wordsOf(name string) []string {
	var spaced []rune
	for _, r := range name {
		if n := len(spaced); n > 0 && unicode.IsUpper(r) && unicode.IsLower(spaced[n-1]) {
			spaced = append(spaced, ' ')
		}
		spaced = append(spaced, r)
	}
	return strings.FieldsFunc(strings.ToLower(string(spaced)), func(r rune) bool { return !unicode.IsLetter(r) })
}

// meaningOf goes by the last word that it knows: invoice_total is money, and total_items is not.
func meaningOf(name string) meaning {
	words := wordsOf(name)
	if per := slices.Index(words, "per"); per > 0 {
		words = words[:per]
	}
	for _, word := range slices.Backward(words) {
		for m, known := range []string{money: moneyWords, quantity: quantityWords, identifier: identifierWords} {
			if strings.Contains(known, " "+word+" ") {
				return meaning(m)
			}
		}
	}
	return unknown
}

// field is a value of an item that is neither an object nor a list.
type field struct {
	// item is the item's place in its list.
	item int
	// name has dots between the names of nested objects.
	name    string
	meaning meaning
	// currency is that of the object which holds the field, whatever the field means.
	currency string
	value    any
	// isRepeated says that the field, or an object around it, is a member that its object has more than once.
	isRepeated bool
}

// repeated is the values of a member that an object has more than once. Hosts differ on which of them counts.
type repeated []any

// String is for a repeated currency, which is then shown as a guess.
func (r repeated) String() string {
	texts := make([]string, len(r))
	for i, value := range r {
		texts[i] = fmt.Sprint(value)
	}
	return strings.Join(texts, "/") + "?"
}

// fieldsOf lists the fields of all items, but for identifiers and currencies. A name means the same in every item.
func fieldsOf(items []any) (fields []field) {
	for i, item := range items {
		fields = appendFields(fields, field{item: i, value: item}, maxDepth)
	}
	// A currency is that of something. If no name says of what, and one alone can be meant, it is that one.
	candidates := map[string]bool{}
	for _, f := range fields {
		if f.meaning == money {
			return fields
		} else if f.meaning == unknown && f.currency != "" && (f.isRepeated || meantAsNumber(f.value)) {
			candidates[f.name] = true
		}
	}
	for i, f := range fields {
		if len(candidates) == 1 && candidates[f.name] {
			fields[i].meaning = money
		}
	}
	return fields
}

func appendFields(fields []field, f field, depth int) []field {
	if values, ok := f.value.(repeated); ok {
		for _, value := range values {
			f.value, f.isRepeated = value, true
			fields = appendFields(fields, f, depth)
		}
		return fields
	}
	object, isObject := f.value.(map[string]any)
	if _, isList := f.value.([]any); isList || isObject && depth == 0 || !isObject && f.meaning == identifier {
		return fields
	} else if !isObject {
		f.name = cmp.Or(f.name, "value")
		if f.isRepeated { // as text, it is quoted to the reviewer and left out of the sum
			f.value = fmt.Sprintf("%v (repeated)", cmp.Or[any](f.value, "null"))
		}
		return append(fields, f)
	}
	names, currencies := splitCurrencies(object)
	for _, name := range names {
		short := shorten(name, maxName)
		fields = appendFields(fields, field{
			item: f.item, name: strings.TrimPrefix(f.name+"."+short, "."), meaning: meaningOf(short),
			currency: cmp.Or(currencies.of(short), f.currency), value: object[name], isRepeated: f.isRepeated,
		}, depth-1)
	}
	return fields
}

// itemsOf returns the items of a list or, of requests, their bodies.
func itemsOf(kind string, action json.RawMessage) (items []any) {
	for _, raw := range listOf(kind, action) {
		if kind == KindList {
			items = append(items, decode(raw))
		} else {
			items = append(items, bodyFields(readRequest(raw).body))
		}
	}
	return items
}

// listOf takes one request for a list of one.
func listOf(kind string, action json.RawMessage) (list []json.RawMessage) {
	if kind == KindRequest {
		return []json.RawMessage{action}
	}
	_ = json.Unmarshal(action, &list) // what is not a list has no items
	return list
}

// decode takes valid JSON, and keeps every value of a repeated member.
func decode(raw []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return nextValue(decoder)
}

func nextValue(decoder *json.Decoder) any {
	token, _ := decoder.Token()
	switch token {
	case json.Delim('['):
		list := []any{}
		for decoder.More() {
			list = append(list, nextValue(decoder))
		}
		_, _ = decoder.Token()
		return list
	case json.Delim('{'):
		object := map[string]any{}
		for decoder.More() {
			name, _ := nextValue(decoder).(string)
			value := nextValue(decoder)
			if values, ok := object[name].(repeated); ok {
				value = append(values, value)
			} else if first, ok := object[name]; ok {
				value = repeated{first, value}
			}
			object[name] = value
		}
		_, _ = decoder.Token()
		return object
	}
	return token
}

type request struct{ contentType, body string }

func readRequest(raw json.RawMessage) request {
	var r struct {
		Body    json.RawMessage
		Headers []struct {
			Name  string
			Value json.RawMessage
		}
	}
	_ = json.Unmarshal(raw, &r) // what is not a request has no body
	read := request{body: joinParts(r.Body)}
	for _, h := range r.Headers {
		if strings.EqualFold(h.Name, "Content-Type") {
			read.contentType = strings.ToLower(joinParts(h.Value))
		}
	}
	return read
}

// bodyFields returns the fields of a JSON or form body.
func bodyFields(body string) any {
	if json.Valid([]byte(body)) {
		return decode([]byte(body))
	}
	form := map[string]any{}
	if strings.Contains(body, "=") {
		values, _ := url.ParseQuery(body)
		for name, all := range values {
			form[name] = strings.Join(all, " and ") // hosts differ on which of two counts, so that is no number
		}
	}
	return form
}
