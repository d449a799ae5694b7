package flow

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/sandbox"
)

// shopRules let a host be read, ask before payments and /private, and deny /admin. No rule names other writes.
func shopRules(host string) sandbox.Policy {
	policy := sandbox.Standard()
	policy.Allow = []string{"read " + host, "POST " + host + "/search"}
	policy.Ask = []string{"POST " + host + "/pay/**", host + "/private"}
	policy.Deny = []string{host + "/admin/**", host + "/pay/all"}
	return policy
}

// newShop is a site that redirects to the path in the query's "to".
func newShop(t *testing.T) *site {
	return newSite(t, func(w http.ResponseWriter, r *http.Request, _ string) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
	})
}

func (r rig) runInShop(s *site, lines ...string) *Result {
	r.t.Helper()
	override := r.operator.Override(shopRules(s.Listener.Addr().String()))
	return r.follow(r.start(Request{Workflow: load(r.t, lines...), Override: override}))
}

func TestAnAskedRequestOutlastsItsProcessAndIsSentOnce(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, place store.Options) {
		first, s := rigOn(t, storetest.Open(t, place), nil), newShop(t)
		result := first.runInShop(s, request("pay", "curl "+s.URL+"/pay -d id-$UUID", ""))
		shown := string(first.question(result).Action)
		s.want(t)
		first.must(first.Store.Close())

		r := rigOn(t, storetest.Open(t, place), nil)
		r.want(r.decide(result, approval.Approve, ""), StatusSuccess, `"decision":"accepted"`, `"status":200`)
		r.follow(result.ID)
		if got, keys := s.got(), s.gotKeys(); len(got) != 1 || keys[0] == "" || !strings.Contains(shown, got[0]) || !strings.Contains(shown, keys[0]) {
			t.Errorf("sent %q with the keys %q, after showing %s", got, keys, shown)
		}
	})
}

func TestARefusalOfAnAskedRequestStopsWhatFollows(t *testing.T) {
	r, s := newRig(t), newShop(t)
	result := r.runInShop(s, request("pay", "curl "+s.URL+"/pay -d x", ""), request("next", "curl "+s.URL, ""), "pay > next")
	r.want(r.decide(result, approval.Refuse, ""), StatusRefused)
	s.want(t)
}

func TestAnAskedRequestThatMayHaveArrivedIsNotRetried(t *testing.T) {
	r, s := newRig(t), newSite(t, func(http.ResponseWriter, *http.Request, string) { panic(http.ErrAbortHandler) })
	result := r.runInShop(s, request("pay", "curl "+s.URL+"/pay -d x", `, "retryEnabled": true, "retryWaitSeconds": 0`))
	r.want(r.decide(result, approval.Approve, ""), StatusError, "may have arrived")
	s.want(t, "x")
}

func TestAnEditOfAnAskedRequestStaysWithinTheRules(t *testing.T) {
	r, s := newRig(t), newShop(t)
	result := r.runInShop(s, request("pay", "curl "+s.URL+"/pay/1 -d 100", ""))
	a := r.question(result)
	for path, want := range map[string]string{"/pay/all": "denies it", "/pay/../admin": "ambiguous", "/other": "no rule allows"} {
		edit := strings.Replace(string(a.Action), "/pay/1", path, 1)
		if _, err := r.Approvals.Decide(t.Context(), reviewer, a.ID, approval.Decision{Verdict: approval.Edit, Action: []byte(edit)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("an edit to %s: %v", path, err)
		}
	}
	r.want(r.decide(result, approval.Edit, strings.NewReplacer("/pay/1", "/pay/2", `"100"`, `"40"`).Replace(string(a.Action))), StatusSuccess, `"edited"`, "/pay/2")
	s.want(t, "40")
}

func TestOneAskedItemHoldsAWholeList(t *testing.T) {
	r, s := newRig(t), newShop(t)
	over := func(items string) *Result {
		return r.runInShop(s, request("each", "curl "+s.URL+"/$item -d $item", fmt.Sprintf(`, "forEach": %q`, "$array("+items+")")))
	}
	r.want(over(`"pay", "admin"`), StatusError, "denies it")
	result := over(`"search", "pay", "pay"`)
	if s.want(t); r.question(result).Count != 3 {
		t.Errorf("the reviewer sees %s", r.question(result).Action)
	}
	r.want(r.decide(result, approval.Approve, ""), StatusSuccess, `"total":3`)
	if s.want(t, "search", "pay", "pay"); len(slices.Compact(s.gotKeys())) != 3 {
		t.Errorf("the keys are %q", s.gotKeys())
	}
}

func TestAYesDoesNotCoverTheNextPassOfALoop(t *testing.T) {
	r, s := newRig(t), newShop(t)
	result := r.runInShop(s, loopOver("l", "$array(1, 2)"), request("pay", "curl "+s.URL+"/pay -d $l.item", ""), "l:loop > pay > ^l")
	r.want(r.decide(r.decide(result, approval.Approve, ""), approval.Refuse, ""), StatusRefused)
	s.want(t, "1")
}

func TestARedirectPassesNoRule(t *testing.T) {
	r := newRig(t)
	for to, want := range map[string]string{"/pay/2": "/pay/2, which needs a person's approval", "/admin": "denies it"} {
		s := newShop(t)
		result := r.runInShop(s, request("pay", "curl -L "+s.URL+"/pay/1?to="+to+" -d approved", ""))
		r.want(r.decide(result, approval.Approve, ""), StatusError, "status 307")
		r.want(r.runInShop(s, request("find", "curl -L "+s.URL+"/search?to="+to+" -d allowed", "")), StatusError, want)
		s.want(t, "approved", "allowed")
	}
}

func TestHTTPObeysRulesAboutMethodsAndPaths(t *testing.T) {
	r, s := newRig(t), newShop(t)
	for line, want := range map[string]string{
		"/admin/users":  "denies it",
		"/pay/all -d x": "denies it",
		"/items -d x":   "no rule allows this method and path",
		"/search -d x -H 'X-HTTP-Method-Override: DELETE'": "ambiguous",
	} {
		for _, more := range []string{"", gated} {
			r.want(r.runInShop(s, request("send", "curl "+s.URL+line, more)), StatusError, want)
		}
	}
	r.question(r.runInShop(s, request("get", "curl "+s.URL+"/private", "")))
	s.want(t)
	r.want(r.runInShop(s, request("get", "curl "+s.URL+"/items", ""), request("find", "curl "+s.URL+"/search -d x", ""), "get > find"), StatusSuccess)
	s.want(t, "", "x")
}

// answerHeld has the reviewer give these verdicts, in turn, on the requests that sandboxes send. The site must have had none but the approved.
func (r rig) answerHeld(s *site, verdicts ...approval.Verdict) {
	turns, approved := make(chan approval.Verdict, len(verdicts)), len(s.got())
	for _, verdict := range verdicts {
		turns <- verdict
	}
	close(turns)
	r.held.Attend = func(ctx context.Context, a *approval.Approval) {
		if got := s.got(); len(got) != approved {
			r.t.Errorf("while %s waits, the site has had %q", a.Summary, got)
		}
		verdict := cmp.Or(<-turns, approval.Refuse)
		if verdict == approval.Approve {
			approved++
		}
		if _, err := r.Approvals.Decide(context.WithoutCancel(ctx), reviewer, a.ID, approval.Decision{Verdict: verdict}); err != nil {
			r.t.Error(err)
		}
	}
}

// poster is a Python function that posts to each of its paths, and keeps quiet about errors.
func poster(s *site, name string) string {
	return fmt.Sprintf("import contextlib, urllib.request as u\ndef %s(p=None):\n    for path in ['pay/1', 'pay/2', 'admin']:\n"+
		"        with contextlib.suppress(OSError): u.urlopen('%s/' + path, path.encode())\n    return 'done'", name, s.URL)
}

func TestACodeNodesOwnRequestsAreHeld(t *testing.T) {
	r, s := rigOn(t, storetest.SQLite(t), sandboxtest.Runner(t)), newShop(t)
	r.answerHeld(s, approval.Approve, approval.Refuse, approval.Approve)
	result := r.runInShop(s, codeNode(poster(s, "main"), `, "codeAllowNetwork": true`))
	r.want(result, StatusSuccess, `"result":"done"`)
	if warned := strings.Join(result.Warnings, "\n"); !strings.Contains(warned, "/pay/2 was refused") || !strings.Contains(warned, "/admin was denied") {
		t.Errorf("the warnings are %q", warned)
	}
	// An ask rule gives no network to a node that has none.
	r.want(r.runInShop(s, codeNode(poster(s, "main"), "")), StatusSuccess)
	s.want(t, "pay/1")
}

func TestAToolsRequestsAreHeldAndItsModelIsTold(t *testing.T) {
	r, model := modelRig(t, modeltest.Call("pay", "{}"), modeltest.Say("one of three"))
	s := newShop(t)
	r.answerHeld(s, approval.Approve, approval.Refuse)
	r.want(r.runInShop(s, clerk(fmt.Sprintf(`"tools": [{"name": "pay", "code": %q, "allowNetwork": true}]`, poster(s, "pay")))), StatusSuccess)
	s.want(t, "pay/1")
	asked := model.Requests()[1]
	want := fmt.Sprintf(`{"result":"done","requests":"The request POST %s/pay/2 was refused by a person. The request POST %[1]s/admin was denied by the rules."}`, s.URL)
	if asked.Last() != want {
		t.Errorf("the model was told %s", asked.Last())
	}
	for _, tool := range asked.Tools {
		text := tool.Function.Description
		if hasRules := strings.Contains(text, "/pay/**") && strings.Contains(text, "/admin/**"); hasRules != (tool.Function.Name == "pay") {
			t.Errorf("%s is described as %q", tool.Function.Name, text)
		}
	}
}

func TestCheckKnowsTheRules(t *testing.T) {
	calc := codeNode("def main(p): return 1", "")
	send := func(line string) []string { return []string{calc, request("send", "curl "+line, ""), "calc > send"} }
	connected := []string{`a llm {"model": "m"}`, codeNode("def main(p): return 1", `, "codeAllowNetwork": true, "codeParameters": "{\"x\": \"$a.text\"}"`), "a > calc"}
	tool := []string{`a agent {"runCode": {"allowNetwork": true}}`}
	shop, writes := shopRules("shop.test"), sandbox.Policy{Allow: []string{"shop.test"}, Ask: []string{"write shop.test"}}
	for name, c := range map[string]struct {
		want   string
		policy sandbox.Policy
		lines  []string
	}{
		"an asked write":             {"", shop, send("https://shop.test/pay/1 -d $calc.result")},
		"an allowed write":           {"ungated_write", shop, send("https://shop.test/search -d $calc.result")},
		"a path that may be allowed": {"ungated_write", shop, send("https://shop.test/$calc.result -d x")},
		"any path, all asked":        {"", writes, send("https://shop.test/$calc.result -d x")},
		"any host, all asked":        {"", writes, send("--url $calc.result -d x")},
		"a denied path":              {"not_allowed", shop, send("https://shop.test/admin/users")},
		"a deny beats an ask":        {"not_allowed", shop, send("https://shop.test/pay/all -d x")},
		"a method with no rule":      {"not_allowed", shop, send("-X DELETE https://shop.test/items")},
		"a question per item":        {"approval_per_item", shop, []string{"l loop", request("pay", "curl https://shop.test/pay -d x", ""), "l:loop > pay > ^l"}},
		"code whose writes all wait": {"", writes, connected},
		"code that can write":        {"ungated_write", shop, connected},
		"a tool whose writes wait":   {"", writes, tool},
		"a tool that can write":      {"ungated_write", shop, tool},
		"a notice that would wait":   {"not_allowed", writes, []string{`ok approval`, request("tell", "curl https://shop.test -d x", ""), "ok:hitl > tell", `e execute {"executeWorkflowId": "child"}`, "ok > e"}},
	} {
		var codes []string
		for _, f := range load(t, c.lines...).Check(c.policy).Findings {
			codes = append(codes, f.Code)
		}
		if got := strings.Join(codes, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnAskedRequestIsNotRetriedAndItsApprovalShowsTheAnswer(t *testing.T) {
	r, s := newRig(t), newSite(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusServiceUnavailable) })
	result := r.runInShop(s, request("pay", "curl "+s.URL+"/pay -d x", `, "retryEnabled": true, "retryWaitSeconds": 0`))
	id := r.question(result).ID
	r.want(r.decide(result, approval.Approve, ""), StatusError, "status 503")
	s.want(t, "x")
	a, err := r.Approvals.Get(t.Context(), admin, id)
	if r.must(err); a.Outcome == nil || a.Outcome.Status != "sent" || !strings.Contains(a.Outcome.Summary, "503") {
		t.Errorf("the approval's outcome is %+v", a.Outcome)
	}
}
