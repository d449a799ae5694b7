package mcp

import (
	"strings"
	"testing"
)

func TestMessageOfManySmallItemsIsRefusedUndecoded(t *testing.T) {
	many := "[" + strings.Repeat(`"",`, 1e6) + `""]`
	for text, want := range map[string]string{
		`{"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"arguments": {"files": ` + many + `}}}`: `params: has more than 40000 items"},"id":"a"`,
		`{"jsonrpc": "2.0", "method": "ping", "id": ` + many + `}`:                                                `"id":null`,
	} {
		if message, refusal := parse([]byte(text)); message != nil || !strings.Contains(string(refusal), want) {
			t.Errorf("%.60s: got %.200s", text, refusal)
		}
	}
}
