package ingress

import (
	"context"
	"strings"
	"testing"
)

func TestParseWildcard(t *testing.T) {
	for _, c := range []struct{ text, page, want string }{
		{"https://*.Preview.example.com/", "https://example.com", "https://x.preview.example.com"},
		{"http://*.localhost:9000", "http://localhost:9000", "http://x.localhost:9000"},
		{"https://*.example.net", "http://glovebox.example.com", "https://x.example.net"},
		{"https://*.preview.example.com", "http://glovebox.example.com", "shares a domain"},
		{"http://*.example.com", "", "must be https"},
		{"https://example.com", "", "wildcard host"},
		{"https://*.*.example.com", "", "wildcard host"},
		{"https://*.example.com/path", "", "wildcard host"},
		{"*.example.com", "", "wildcard host"},
		{"%", "", "wildcard host"},
	} {
		w, err := ParseWildcard(c.text, c.page)
		if err == nil && w.Origin("x") != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %s, %v, want %s", c.text, w.Origin("x"), err, c.want)
		}
	}
}

func TestConnectionsAreBoundedForEachSandbox(t *testing.T) {
	var limiter Limiter
	var open []func()
	enter := func(sandbox string) {
		leave, err := limiter.Enter(t.Context(), sandbox)
		if err != nil {
			t.Fatal(err)
		}
		open = append(open, leave)
	}
	for range MaxConnections {
		enter("full")
	}
	enter("other")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 50 { // with a free place, select would choose it half of the time
		if _, err := limiter.Enter(ended, "full"); err == nil {
			t.Fatal("one too many got in")
		}
	}
	go open[0]()
	enter("full")
	for _, leave := range open[1:] {
		leave()
	}
	if _, kept := limiter.gates["other"]; kept {
		t.Error("a sandbox with no connection is still counted")
	}
}
