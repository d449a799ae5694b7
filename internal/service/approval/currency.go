package approval

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// currencies are those that the members of one object name.
type currencies struct {
	// byPrefix has the value of fee_currency under "fee", and that of currency under "".
	byPrefix map[string]string
	// loose are those whose prefix begins no other member's name, as billing_currency beside amount.
	loose []string
}

// splitCurrencies returns the sorted names of an object's other members too.
func splitCurrencies(object map[string]any) (others []string, c currencies) {
	c.byPrefix = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if currency, prefix, found := readCurrency(name, object[name]); found {
			c.byPrefix[prefix] = currency
		} else {
			others = append(others, name)
		}
	}
	loose := maps.Clone(c.byPrefix)
	for _, name := range others {
		delete(loose, c.prefixOf(shorten(name, maxName)))
	}
	for _, prefix := range slices.Sorted(maps.Keys(loose)) {
		if currency := loose[prefix]; currency != "" && len(c.loose) < 4 && !slices.Contains(c.loose, currency) {
			c.loose = append(c.loose, currency)
		}
	}
	return others, c
}

// readCurrency reads a member such as Currency, currency_code or fee_currency.
func readCurrency(name string, value any) (currency, prefix string, found bool) {
	words := wordsOf(name)
	at := slices.IndexFunc(words, func(word string) bool { return word == "currency" || word == "ccy" || word == "currencycode" })
	if at < 0 || len(words) > at+1 && !slices.Contains([]string{"code", "iso", "id"}, words[at+1]) {
		return "", "", false
	}
	if object, ok := value.(map[string]any); ok && object["code"] != nil {
		value = object["code"]
	}
	if value != nil {
		currency = fmt.Sprint(value) // ISO 4217 has numbers too
	}
	return strings.ToUpper(shorten(strings.TrimSpace(currency), 20)), strings.Join(words[:at], " "), true
}

// prefixOf returns the longest prefix of a name that has a currency: "fee" for fee_amount beside fee_currency.
func (c currencies) prefixOf(name string) string {
	for words := wordsOf(name); len(words) > 0 && len(c.byPrefix) > 0; words = words[:len(words)-1] {
		if prefix := strings.Join(words, " "); c.byPrefix[prefix] != "" {
			return prefix
		}
	}
	return ""
}

// of returns a member's currency. One that is a guess, as that of source_amount beside target_currency, ends in a question mark.
func (c currencies) of(name string) string {
	if currency := c.byPrefix[c.prefixOf(name)]; currency != "" || len(c.loose) == 0 {
		return currency
	}
	if words := wordsOf(name); len(c.loose) > 1 || len(words) > 1 && meaningOf(words[0]) != money {
		return strings.Join(c.loose, "/") + "?"
	}
	return c.loose[0]
}
