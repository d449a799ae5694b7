package approval

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestSlipsInAnEditAreRefused(t *testing.T) {
	requests := func(contentType string, bodies ...string) string {
		var all []any
		for _, body := range bodies {
			all = append(all, map[string]any{"method": "POST", "headers": []any{map[string]string{"name": "content-type", "value": contentType}}, "body": body})
		}
		text, _ := json.Marshal(all)
		return string(text)
	}
	const asJSON, asForm = "application/json; charset=utf-8", "application/x-www-form-urlencoded"
	for name, c := range map[string]struct{ kind, asked, edited, want string }{
		"a decimal comma":       {KindRequests, requests(asJSON, `{"amount":1}`, `{"amount":2}`), requests(asJSON, `{"amount":1}`, `{"amount":200,50,"to":"b"}`), `request 2 is not valid JSON at the field "amount"`},
		"in a nested object":    {KindRequests, requests(asJSON, `{}`), requests(asJSON, `{"a":[{"b":1}],"pay":{"to":{},"fee":1,5}}`), `at the field "fee"`},
		"JSON as curl -d sends": {KindRequests, requests(asForm, `{"amount":1}`), requests(asForm, `{"amount":1`), `at the field "amount"`},
		"text for a number":     {KindRequests, requests(asJSON, `{"amount":1}`), requests(asJSON, `{"amount":"200,50"}`), `in request 1, "amount" must stay a number`},
		"in a form":             {KindRequests, requests(asForm, `amount=1`), requests(asForm, `amount=200,50`), `"amount" must stay a number`},
		"in a list":             {KindList, `[{"price":"1.50"}]`, `[{"price":"1,50"}]`, `in item 1, "price" must stay a number`},
		"no items":              {KindList, `[1]`, `[]`, "leaves every item out"},
		"no requests":           {KindRequests, requests(asJSON, `{}`), `[]`, "leaves every item out"},

		"a good edit":                {KindRequests, requests(asJSON, `{"amount":1}`), requests(asJSON, `{"amount":200.50}`), "<nil>"},
		"a body that was never JSON": {KindRequests, requests(asJSON, `{a}`, `{}`), requests(asJSON, `{a}`), "<nil>"},
		"another type":               {KindRequests, requests(asJSON, `{}`), requests("text/plain", `{a}`), "<nil>"},
		"commas throughout":          {KindList, `[{"price":"1,50"}]`, `[{"price":"2,50"}]`, "<nil>"},
		"words for a number":         {KindList, `[{"value":"3","size":42}]`, `[{"value":"unlimited","size":"2XL"}]`, "<nil>"},
		"lines of JSON":              {KindRequests, requests(asJSON, "{}\n{}"), requests(asJSON, "{}\n[]"), "<nil>"},
		"a note that was a number":   {KindList, `[{"note":"12"}]`, `[{"note":"twelve"}]`, "<nil>"},
	} {
		if got := fmt.Sprint(checkSlips(c.kind, []byte(c.asked), []byte(c.edited))); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
