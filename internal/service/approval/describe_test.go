package approval

import (
	"strings"
	"testing"
)

func TestTotalsAreExact(t *testing.T) {
	for _, c := range []struct{ kind, action, want string }{
		{KindList, `[{"id": 1, "orderId": 2, "amount": 0.10}, {"id": 2, "amount": 0.2}]`, "2 items, amount 0.30"},
		{KindList, `[{"amount": " 12.50", "on": "2026-01-02"}, {"amount": 1e2}, {"amount": "n/a"}]`, "3 items, amount 112.50 and 1 not read"},
		{KindList, `[{"amount": 5, "currency": "EUR"}, {"amount": 7, "currency": "USD"}]`, "2 items, amount 5 EUR, amount 7 USD"},
		{KindList, `[9007199254740993, 1, 1e999999999]`, "3 items, value 9007199254740994 and 1 not read"},
		{KindList, `[{"refund": {"cents": 5}}]`, "1 item, refund.cents 5"},
		{KindRequests, `[{"body": "{\"amount\": 3}"}, {"body": ["amount=4&key=", {"credential": "Pay"}]}, {}]`, "3 items, amount 7"},
		{KindList, `[{"amount": 135.15}, {"amount": "1,240.00"}, {"amount": "1.000,05"}]`, "3 items, amount 2375.20"},
		{KindList, `[{"Amount": 5, "Currency": "eur", "qty": 2, "accountNumber": 77}, {"Amount": 7, "currency_code": "USD", "qty": 1}]`, "2 items, Amount 5 EUR, Amount 7 USD, qty 3"},
		{KindList, `[{"amount": 5, "currency": {"code": "EUR"}, "fee": 1, "fee_currency": "USD", "score": 9}]`, "1 item, amount 5 EUR, fee 1 USD, score 9"},
		{KindList, `[{"betrag": 5, "currency": "EUR"}, {"betrag": 7, "currency": "USD"}]`, "2 items, betrag 5 EUR, betrag 7 USD"},
		{KindList, `[{"a": 5, "b": 1, "currency": "EUR"}, {"a": 7, "b": 1, "currency": "USD"}]`, "2 items"},
		{KindList, `[{"price_per_day_cents": 5, "total_items": 2, "payment": "card", "currency": "EUR"}]`, "1 item, price_per_day_cents 5 EUR cents, total_items 2"},
		{KindList, `[{"amount": "1,240"}, {"amount": "€5"}, {"amount": null}]`, "3 items, amount 0 and 3 not read"},
		{KindList, `[{"betrag": 135.15, "currency": "EUR"}, {"betrag": "1,240", "currency": "EUR"}]`, "2 items, betrag 135.15 EUR and 1 not read"},
		{KindList, `[{"betrag": 100, "currency": "EUR"}, {"betrag": 900, "menge": 2, "currency": "EUR"}]`, "2 items, betrag 1000, menge 2"},
		{KindList, `[{"konto": 12345678, "betrag": "12,50", "currency": "EUR"}]`, "1 item, konto 12345678"},
		{KindList, `[{"amount": 10, "currency": "EUR"}, {"amount": null, "currency": "USD"}]`, "2 items, amount 10 EUR, amount 0 USD and 1 not read"},
		{KindList, `[{"currency": "EUR", "payout": {"amount": 100, "fee": 2, "fee_currency": "USD"}}]`, "1 item, payout.amount 100 EUR, payout.fee 2 USD"},
		{KindList, `[{"total_amount": 5, "billing_currency": "EUR"}, {"sourceAmount": 100, "targetCurrency": "JPY"}]`, "2 items, sourceAmount 100 JPY?, total_amount 5 EUR"},
		{KindList, `[{"amount": 1, "from_ccy": "EUR", "to_ccy": "JPY"}, {"amount": 2, "from_ccy": "JPY", "to_ccy": "EUR"}]`, "2 items, amount 1 EUR/JPY?, amount 2 JPY/EUR?"},
		{KindList, `[{"amount": "1.240,00"}, {"amount": "2.500"}, {"fee": "2.500"}]`, "3 items, amount 1240.00 and 1 not read, fee 2.500"},
		{KindRequests, `[{"body": "amount=1&amount=1000"}]`, "1 item, amount 0 and 1 not read"},
		{KindRequests, `[{"body": "{\"amount\": 5}"}, {"body": "{\"amount\": 1000, \"qty\": 2, \"\\u0061mount\": 1}"}]`, "2 items, amount 5 and 2 not read, qty 2"},
		{KindList, `[{"payout": {"amount": 1000}, "payout": null, "payout": {"amount": 1}}]`, "1 item, payout.amount 0 and 2 not read"},
		{KindList, `[{"amount": 5, "currency": "USD", "currency": "JPY"}]`, "1 item, amount 5 USD/JPY?"},
		{KindList, `[{"betrag": 1000, "betrag": 1, "menge": 2, "currency": "EUR"}]`, "1 item, menge 2"},
		{KindList, `[{"fee_currency": "EUR", "` + strings.Repeat("a_", 500_000) + `": true}]`, "1 item"},
		{KindTool, `[1, 2]`, ""},
		{KindList, "[" + strings.Repeat("1,", maxValues+1) + "1]", "200002 items"},
	} {
		if got := Totals(tally(c.kind, []byte(c.action))); got != c.want {
			t.Errorf("%.99s: got %q, want %q", c.action, got, c.want)
		}
	}
	// A large payment cannot hide behind a negative one.
	if total := tally(KindList, []byte(`[9000, -8990]`)).Totals[0]; total.Sum != "10" || total.Max != "9000" || total.Min != "-8990" {
		t.Errorf("got %+v", total)
	}
}

func TestDescribeLeavesNothingOut(t *testing.T) {
	for _, c := range []struct{ kind, action, want string }{
		{KindText, `"Dear all,\nhello"`, "Dear all,\nhello"},
		{KindCode, `{"code":"a = 1\nb = 2\n","params":{"x":"\u003c\\u003c"}}`, "code:\n    a = 1\n    b = 2\n" + `params: {"x":"<\\u003c"}`},
		{KindTool, `{"to":"a","to":"b","x: 1\ny":2}`, `to: "a"` + "\n" + `to: "b"` + "\n" + `"x: 1\ny": 2`},
		{KindList, `[{"a":1},"b"]`, `1. {"a":1}` + "\n" + `2. "b"`},
		{KindList, `[]`, `[]`},
		{KindRequests, `[{"method":"POST","url":"https://pay.test/","follow_redirects":true,"body":"a=1",` +
			`"headers":[{"name":"Authorization","value":["Bearer ",{"credential":"Pay"}]}]}]`,
			"(follow_redirects: true)\nPOST https://pay.test/\nAuthorization: Bearer $credentials.Pay\n\na=1"},
	} {
		if got := Describe(c.kind, []byte(c.action)); len(got) != 1 || got[0].Text != c.want {
			t.Errorf("%s: got %q, want %q", c.action, got, c.want)
		}
	}
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	if got := Indent([]byte(deep)); got != deep {
		t.Errorf("%d bytes were laid out as %d", len(deep), len(got))
	}
}
