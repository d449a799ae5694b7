package modeltext

import (
	"fmt"
	"slices"
	"testing"

	"github.com/glovebox/glovebox/sandbox"
)

func TestAModelIsToldOnceOfWhatDidNotSimplyPass(t *testing.T) {
	post := func(path string, decision sandbox.Decision, status int) sandbox.HTTPRequest {
		return sandbox.HTTPRequest{Method: "POST", URL: "https://shop.test/" + path, Decision: decision, Status: status, Approval: path}
	}
	result := &sandbox.Result{
		Requests: append(slices.Repeat([]sandbox.HTTPRequest{post("admin", sandbox.Denied, 403)}, 20), post("search", sandbox.Allowed, 200),
			post("retried", sandbox.Approved, 0), post("retried", sandbox.Approved, 200), post("left", sandbox.Approved, 0), post("pay", sandbox.Refused, 403)),
		Network: []sandbox.Connection{{Host: "shop.test", Port: 443}, {Host: "open.test", Port: 443, Allowed: true}, {Host: "closed.test", Port: 443}},
	}
	want := []string{
		"The request POST https://shop.test/admin was denied by the rules.",
		"The request POST https://shop.test/left was approved, but the code did not wait for the reply, so it may or may not have been sent.",
		"The request POST https://shop.test/pay was refused by a person.",
		"The connection to closed.test:443 was denied.",
	}
	if got := Network(result); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for i := range 200 {
		result.Requests = append(result.Requests, post(fmt.Sprint(i), sandbox.Denied, 403))
	}
	if got := Requests(result.Requests); len(got) != maxLines {
		t.Errorf("a flood gave %d lines", len(got))
	}
}
