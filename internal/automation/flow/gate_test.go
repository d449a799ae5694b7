package flow

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/service/approval"
)

const gated = `, "requireApproval": true`

func TestAGatedRequestIsSentAsShownAndOnlyAfterApproval(t *testing.T) {
	r, s := newRig(t), newSite(t, nil)
	result := r.run("", request("pay", "curl "+s.URL+" -d id-$UUID", gated))
	var shown struct{ Body string }
	a := r.question(result)
	r.must(json.Unmarshal(a.Action, &shown))
	s.want(t)
	r.want(r.decide(result, approval.Approve, ""), StatusSuccess, `"decision":"accepted"`, `"status":200`)
	if s.want(t, shown.Body); s.gotKeys()[0] == "" || !strings.Contains(string(a.Action), s.gotKeys()[0]) {
		t.Errorf("the key %q is not the one in %s", s.gotKeys()[0], a.Action)
	}
}

func TestARefusalStopsWhatFollows(t *testing.T) {
	r, s := newRig(t), newSite(t, nil)
	base := []string{"ok approval", request("pay", "curl "+s.URL+" -d x", ""), say("sorry", "no")}
	for name, c := range map[string]struct {
		status string
		lines  []string
	}{
		"plain":              {StatusRefused, []string{"ok > pay > sorry"}},
		"refused handle":     {StatusSuccess, []string{"ok > pay", "ok:refused > sorry"}},
		"reads the decision": {StatusSuccess, []string{test("c", `$ok.decision == "refused"`), "ok > c:false > pay", "c:true > sorry"}},
		"any other test":     {StatusRefused, []string{test("c", "1 < 2"), "ok > c:true > pay"}},
		"with a live parent": {StatusRefused, []string{in, "in > ok > pay", "in > pay"}},
		"in a loop":          {StatusRefused, []string{loopOver("l", "$array(1, 2)"), "l:loop > ok > ^l", "l:done > pay"}},
	} {
		result := r.decide(r.run("", slices.Concat(base, c.lines)...), approval.Refuse, "")
		if result.Status != c.status || statuses(result, "pay") != "skipped" || (c.status == StatusSuccess) != (statuses(result, "sorry") == "success") {
			t.Errorf("%s: got %s %s", name, result.Status, result.Outputs)
		}
	}
	s.want(t)
}

func TestExpiryIsARefusal(t *testing.T) {
	r := newRig(t)
	id := r.run("", `ok approval {"approvalExpires": "1ms"}`, "out output", "ok > out").ID
	time.Sleep(2 * time.Millisecond)
	r.want(r.follow(id), StatusRefused, "expired")
}

func TestAnEditIsCheckedAgainstThePolicy(t *testing.T) {
	r, s := newRig(t), newSite(t, nil)
	result := r.run("", request("pay", "curl "+s.URL+" -d 100", gated))
	a := r.question(result)
	_, err := r.Approvals.Decide(t.Context(), reviewer, a.ID, approval.Decision{
		Verdict: approval.Edit, Action: []byte(strings.Replace(string(a.Action), "127.0.0.1", "localhost", 1))})
	if err == nil || !strings.Contains(err.Error(), "no rule allows") {
		t.Fatalf("an edit to another host: %v", err)
	}
	r.want(r.decide(result, approval.Edit, strings.Replace(string(a.Action), `"100"`, `"40"`, 1)), StatusSuccess, `"edited"`)
	s.want(t, "40")
}

func TestOneApprovalCoversAList(t *testing.T) {
	rows := `{"rows": [{"amount": 1.5}, {"amount": 2}, {"amount": 4}]}`
	for name, lines := range map[string]func(send string) []string{
		"forEach": func(send string) []string {
			return []string{in, request("pay", send+"$item", gated+`, "forEach": "$in.rows"`), "in > pay"}
		},
		"a gated loop": func(send string) []string {
			return []string{in, `l loop {"arrayExpression": "$in.rows"` + gated + "}", request("pay", send+"$l.item", ""), "in > l:loop > pay > ^l"}
		},
		"an approval node": func(send string) []string {
			return []string{in, `ok approval {"items": "$in.rows"}`, loopOver("l", "$ok.items"), request("pay", send+"$l.item", ""), "in > ok > l:loop > pay > ^l"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, s := newRig(t), newSite(t, nil)
			result := r.run(rows, lines("curl "+s.URL+" -H 'Content-Type: application/json' -d ")...)
			if a := r.question(result); a.Count != 3 || len(a.Totals) != 1 || a.Totals[0].Sum != "7.5" {
				t.Errorf("the tally is %+v", a.ApprovalTally)
			}
			s.want(t)
			r.want(r.decide(result, approval.Approve, ""), StatusSuccess)
			if keys := slices.Compact(s.gotKeys()); len(s.got()) != 3 || len(keys) != 3 || keys[0] == "" {
				t.Errorf("sent %q with the keys %q", s.got(), s.gotKeys())
			}
		})
	}
}

func TestAnyNodeRunsWithTheValuesThatWereApproved(t *testing.T) {
	r := newRig(t)
	result := r.run("", `s set {"mappings": [{"key": "id", "value": "$UUID"}]`+gated+"}")
	var shown map[string]string
	r.must(json.Unmarshal(r.question(result).Action, &shown))
	r.want(r.decide(result, approval.Approve, ""), StatusSuccess, `"id":"`+shown["mappings.id"]+`"`)
}

func TestAGatedRequestIsRetriedOnlyWhenItsOutcomeIsKnown(t *testing.T) {
	retrying := `, "retryEnabled": true, "retryWaitSeconds": 0`
	for name, c := range map[string]struct {
		sent   int
		answer func(http.ResponseWriter, *http.Request, string)
	}{
		"status 503": {3, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(503) }},
		"status 504": {1, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(504) }},
		"status 429": {3, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(429) }},
		"status 500": {1, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(500) }},
		"status 303": {1, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(303) }},
		"status 307": {1, func(w http.ResponseWriter, r *http.Request, _ string) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}},
		// The read before it would leave a connection for net/http to repeat the request on.
		"may have arrived": {1, func(_ http.ResponseWriter, r *http.Request, _ string) {
			if r.Method == http.MethodPost {
				panic(http.ErrAbortHandler)
			}
		}},
	} {
		r, s := newRig(t), newSite(t, c.answer)
		result := r.run("", "ok approval", request("read", "curl "+s.URL, ""), request("pay", "curl -L "+s.URL+" -d x", retrying), "ok > read > pay")
		r.want(r.decide(result, approval.Approve, ""), StatusError, name)
		if keys := s.gotKeys()[1:]; len(keys) != c.sent || keys[0] == "" || keys[0] != keys[len(keys)-1] {
			t.Errorf("%s: sent with the keys %q", name, keys)
		}
	}
}

func TestOnlyTheHITLBranchGetsTheLink(t *testing.T) {
	r := newRig(t)
	s := newSite(t, func(w http.ResponseWriter, _ *http.Request, body string) { fmt.Fprint(w, body) })
	result := r.run("", `ok approval {"text": "draft"}`, setTo("note", "text", "See $ok.reviewUrl"), request("tell", "curl "+s.URL+" -d $note.text", ""),
		"down throwError", say("out", "$ok.text"), "ok:hitl > note > tell > down", "ok > out")
	_, key, _ := strings.Cut(s.got()[0], "?key=")
	_, err := r.Approvals.OpenLink(t.Context(), r.question(result).ID, key)
	r.must(err)
	result = r.decide(result, approval.Edit, `"final"`)
	r.want(result, StatusSuccess, `{"out":{"result":"final"}}`)
	if shown, _ := json.Marshal(result); strings.Contains(string(shown), key) || len(s.got()) != 1 || len(result.Warnings) != 1 {
		t.Errorf("after %d notices the requester sees %s", len(s.got()), shown)
	}
}

func TestHTTPObeysThePolicy(t *testing.T) {
	r, s := newRig(t), newSite(t, nil)
	for _, more := range []string{"", gated} {
		w := load(t, request("get", "curl "+s.URL, more))
		r.want(r.follow(r.start(Request{Workflow: w, Profile: "offline"})), StatusError, "no rule allows it")
	}
	away := newSite(t, func(w http.ResponseWriter, req *http.Request, _ string) {
		http.Redirect(w, req, strings.Replace(s.URL, "127.0.0.1", "localhost", 1), http.StatusFound)
	})
	r.want(r.run("", request("get", "curl -L "+away.URL, "")), StatusError, "no rule allows it")
	r.want(r.run("", request("get", "curl "+away.URL, "")), StatusSuccess, `"status":302`)
	s.want(t)
}

func TestACredentialGoesOnlyToItsHostAndIntoNoResult(t *testing.T) {
	const secret = "s3cret-value"
	var seen atomic.Value
	r, other := newRig(t), newSite(t, nil)
	s := newSite(t, func(w http.ResponseWriter, req *http.Request, _ string) {
		seen.Store(req.Header.Get("X-Key"))
		w.Header().Set("Echo", secret)
		fmt.Fprintf(w, `{"plain": %q, "escaped": "\u0073%s"}`, secret, secret[1:])
	})
	r.must(r.Credentials.Set(t.Context(), admin, "Key", []string{s.Listener.Addr().String()}, secret))
	result := r.run("", request("get", "curl -H 'X-Key: $credentials.Key' "+s.URL, gated))
	asked := r.question(result)
	result = r.decide(result, approval.Approve, "")
	if shown, _ := json.Marshal([]any{asked, result}); seen.Load() != secret || strings.Contains(string(shown), secret[1:]) {
		t.Errorf("the site saw %q, and the record has %s", seen.Load(), shown)
	}
	r.want(r.run("", request("get", "curl -H 'X-Key: $credentials.Key' "+other.URL, "")), StatusError, "Key")
	other.want(t)
}

func TestOfTwoSimultaneousDecisionsOneCounts(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, place store.Options) {
		s, engines := newSite(t, nil), []rig{rigOn(t, storetest.Open(t, place), nil), rigOn(t, storetest.Open(t, place), nil)}
		result := engines[0].run("", request("pay", "curl "+s.URL+" -d x", gated))
		var counted atomic.Int32
		var all sync.WaitGroup
		for _, r := range slices.Concat(engines, engines) {
			all.Go(func() {
				_, err := r.Approvals.Decide(t.Context(), reviewer, result.Approvals[0], approval.Decision{Verdict: approval.Approve})
				if err == nil {
					counted.Add(1)
				} else if !errors.Is(err, approval.ErrClosed) {
					t.Error(err)
				}
				if err := r.Follow(t.Context(), result.ID); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if s.want(t, "x"); counted.Load() != 1 {
			t.Errorf("%d decisions counted", counted.Load())
		}
	})
}

func TestAParentWaitsForItsChildsApproval(t *testing.T) {
	r := newRig(t)
	r.save("child", `ok approval {"text": "draft"}`)
	parent := []string{`e execute {"executeWorkflowId": "child"}`, say("out", "$e.outputs.ok.text"), "e > out"}
	r.want(r.decide(r.run("", parent...), approval.Approve, ""), StatusSuccess, `"draft"`)
	r.want(r.decide(r.run("", parent...), approval.Refuse, ""), StatusRefused)
	result := r.run("", parent...)
	r.must(r.Cancel(t.Context(), asker, result.ID))
	if a, err := r.Approvals.Get(t.Context(), admin, result.Approvals[0]); err != nil || a.Status != store.ApprovalWithdrawn {
		t.Errorf("after the cancel: %+v, %v", a, err)
	}
}

func TestInputCannotPassForWhatWasApproved(t *testing.T) {
	for _, reference := range []string{"$ok.text", "$input.ok.text", "$calc.amount", "$text", "$input.text"} {
		r, s := newRig(t), newSite(t, nil)
		result := r.run(`{"text": "9000", "ok": {"text": "9000"}, "calc": {"amount": "9000"}}`, in, setTo("calc", "amount", "5"), `ok approval {"text": "$calc.amount"}`,
			request("pay", "curl "+s.URL+" -d "+reference, ""), "in > calc > ok > pay", "in > pay")
		r.want(r.decide(result, approval.Approve, ""), StatusSuccess)
		s.want(t, "5")
	}
}

func TestAChildBehindAGateDoesNotSendTwice(t *testing.T) {
	r, s := newRig(t), newSite(t, func(http.ResponseWriter, *http.Request, string) { panic(http.ErrAbortHandler) })
	r.save("child", request("pay", "curl "+s.URL+" -d x", `, "retryEnabled": true, "retryWaitSeconds": 0`))
	result := r.run("", "ok approval", `e execute {"executeWorkflowId": "child"}`, "ok > e")
	r.want(r.decide(result, approval.Approve, ""), StatusSuccess, "may have arrived")
	if s.want(t, "x"); s.gotKeys()[0] == "" {
		t.Error("the request had no Idempotency-Key")
	}
}

func TestCancelingAChildIsNoWayPastItsGate(t *testing.T) {
	r, s := newRig(t), newSite(t, nil)
	r.save("child", "ok approval")
	result := r.run("", `e execute {"executeWorkflowId": "child"}`, request("pay", "curl "+s.URL+" -d x", ""), "e > pay")
	r.must(r.Cancel(t.Context(), asker, r.question(result).Owner.ID))
	r.want(r.follow(result.ID), StatusError, "was canceled")
	s.want(t)
}

func TestAnErrorReplyShowsNoCredential(t *testing.T) {
	r := newRig(t)
	s := newSite(t, func(w http.ResponseWriter, req *http.Request, _ string) {
		w.WriteHeader(http.StatusUnauthorized)
		_ = json.NewEncoder(w).Encode(map[string]string{"bad key": req.Header.Get("X-Key")}) // writes & as \u0026
	})
	r.must(r.Credentials.Set(t.Context(), admin, "Key", []string{"127.0.0.1"}, "s3cret&value"))
	r.want(r.run("", request("get", "curl -f -H 'X-Key: $credentials.Key' "+s.URL, "")), StatusError, "status 401", "$credentials.Key")
}

func TestInputCannotOverruleARefusal(t *testing.T) {
	r, s := newRig(t), newSite(t, nil)
	result := r.run(`{"decision": "accepted"}`, in, "ok approval", test("c", `$decision == "accepted"`),
		request("pay", "curl "+s.URL+" -d x", ""), "in > ok > c:true > pay", "in > c")
	r.want(r.decide(result, approval.Refuse, ""), StatusSuccess)
	s.want(t)
}
