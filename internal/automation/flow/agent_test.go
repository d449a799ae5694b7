package flow

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/approval"
)

func modelRig(t *testing.T, script ...modeltest.Reply) (rig, *modeltest.Server) {
	r, model := rigOn(t, storetest.SQLite(t), sandboxtest.Runner(t)), modeltest.New(t, script...)
	r.Model = agent.Endpoint{URL: model.URL, Key: modeltest.Key}
	return r, model
}

func clerk(settings string) string {
	return `clerk agent {"model": "m", "userMessage": "go", ` + settings + `}`
}

// payTool posts its argument to the site.
func payTool(s *site, more string) string {
	code := fmt.Sprintf("import urllib.request\ndef pay(amount):\n    return urllib.request.urlopen(%q, str(amount).encode()).status", s.URL)
	return fmt.Sprintf(`"tools": [{"name": "pay", "code": %q%s}]`, code, more)
}

func skill(code string) string {
	return fmt.Sprintf(`"skills": [{"name": "My Skill", "content": "Use it.", "files": [{"path": "main.py", "content": %q}]}]`, code)
}

func askReview(text string) modeltest.Reply {
	return modeltest.Call(agent.ReviewName, map[string]string{"review_markdown": text})
}

func TestTheLLMNode(t *testing.T) {
	r, model := modelRig(t, modeltest.Say("hello"), modeltest.Say("no JSON"), modeltest.Say("```json\n{\"n\": 1}\n```"))
	r.want(r.run(`{"text": "hi"}`, in, `a llm {"model": "m", "temperature": 0}`, "in > a"), StatusSuccess, `"text":"hello"`, `"total_tokens":15`)
	r.want(r.run("", `a llm {"model": "m", "userMessage": "n?", "jsonOutputEnabled": true, "retryEnabled": true, "retryWaitSeconds": 0}`),
		StatusSuccess, `{"a":{"n":1,"model":"m"}}`)
	if first := model.Requests()[0]; first.Last() != "hi" || *first.Temperature != 0 || first.Tools != nil || model.Requests()[2].ResponseFormat == nil {
		t.Errorf("the model was asked %+v", first)
	}
}

func TestAgentSettingsThatWouldBeIgnoredAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		`"guardrailsEnabled": true`:                                   "guardrailsEnabled",
		`"mcpConnections": [{}]`:                                      "mcpConnections",
		`"hitlEnabled": "true"`:                                       "hitlEnabled",
		`"hitlEnabled": true, "jsonOutputEnabled": true`:              "cannot be combined",
		`"tools": [{"name": "a b", "code": "x"}]`:                     "tools[0]: name",
		`"tools": [{"name": "a", "code": "x", "parameters": "{"}]`:    "parameters: line 1",
		`"skills": [{"name": "s", "files": [{"path": "../run.py"}]}]`: "inside the skill",
	} {
		if _, err := Load(file(clerk(settings))); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "clerk") {
			t.Errorf("%s: got %v", settings, err)
		}
	}
}

func TestOnlyTheApprovedTextLeavesAnAgent(t *testing.T) {
	r, model := modelRig(t)
	s := newSite(t, nil)
	lines := []string{clerk(`"hitlEnabled": true, ` + payTool(s, "")), request("send", "curl "+s.URL+" -d $clerk.text", ""), "clerk > send"}

	model.Then(askReview("pay 10"), modeltest.Say("pay 9000"))
	r.want(r.decide(r.run("", lines...), approval.Approve, ""), StatusSuccess)

	model.Then(askReview("pay 10"), askReview("pay 9000"), modeltest.Say("pay 9000"))
	again := r.decide(r.run("", lines...), approval.Approve, "")
	s.want(t, "pay 10")
	r.want(r.decide(again, approval.Edit, `"pay 12"`), StatusSuccess)

	model.Then(modeltest.Say("pay 9000"))
	r.want(r.decide(r.run("", lines...), approval.Refuse, ""), StatusRefused)
	s.want(t, "pay 10", "pay 12")
}

func TestAGatedToolRunsOnceWithTheApprovedArguments(t *testing.T) {
	r, model := modelRig(t, modeltest.Call("pay", `{"amount": 1, "amount": 900}`, "run_code", `{"code": "6*7"}`, "pay", `{"amount": 5}`), modeltest.Call("pay", `{"amount": 6}`))
	s := newSite(t, nil)
	result := r.run("", clerk(payTool(s, `, "allowNetwork": true`+gated)), "out output", "clerk > out")
	if a := r.question(result); string(a.Action) != `{"amount":900}` || !strings.Contains(string(a.Bound), "def pay") {
		t.Errorf("the reviewer sees %s, bound to %s", a.Action, a.Bound)
	}
	s.want(t)
	result = r.decide(result, approval.Edit, `{"amount": 90}`)
	s.want(t, "90")
	result = r.decide(result, approval.Approve, "")
	r.want(r.decide(result, approval.Refuse, ""), StatusRefused)
	s.want(t, "90", "5")
	if told := model.Requests()[1].Messages; len(told) != 5 || !strings.Contains(told[2].Content, `{"amount":90}`) || !strings.Contains(told[3].Content, "42") {
		t.Errorf("the model was told %+v", told)
	}
}

func TestAToolHasNoNetworkUnlessItsFileAsks(t *testing.T) {
	r, _ := modelRig(t, modeltest.Call("pay", `{"amount": 1}`), modeltest.Say("failed"))
	s := newSite(t, nil)
	r.want(r.run("", clerk(payTool(s, ""))), StatusSuccess, `"error":"URLError`)
	s.want(t)
}

func TestARetryDoesNotRepeatATool(t *testing.T) {
	r, _ := modelRig(t, modeltest.Call("pay", `{"amount": 1}`), modeltest.Fail(500, "down"), modeltest.Say("paid"))
	s := newSite(t, nil)
	result := r.run("", clerk(`"retryEnabled": true, "retryWaitSeconds": 0, `+payTool(s, `, "allowNetwork": true`+gated)))
	r.want(r.decide(result, approval.Approve, ""), StatusSuccess, `"text":"paid"`)
	s.want(t, "1")
}

func TestAToolThatWasCutOffWaitsForAPerson(t *testing.T) {
	r, model := modelRig(t, modeltest.Call("pay", `{"amount": 1}`), modeltest.Say("paid"))
	ctx, cutOff := context.WithCancel(t.Context())
	s := newSite(t, func(_ http.ResponseWriter, req *http.Request, _ string) {
		cutOff()
		<-req.Context().Done()
	})
	id := r.start(Request{Workflow: load(t, clerk(payTool(s, `, "allowNetwork": true`)))})
	_ = r.Follow(ctx, id)
	r.want(r.decide(r.follow(id), approval.Edit, `{"repeat": false}`), StatusSuccess)
	if s.want(t, "1"); !strings.Contains(model.Requests()[1].Last(), "result was lost") {
		t.Errorf("the model was told %s", model.Requests()[1].Last())
	}
}

func TestAHoldingProfileGatesEveryToolCall(t *testing.T) {
	r, _ := modelRig(t, modeltest.Call("run_code", `{"code": "6*7"}`), modeltest.Say("42"))
	result := r.follow(r.start(Request{Workflow: load(t, clerk(`"runCode": true`)), Profile: "held"}))
	r.want(r.decide(result, approval.Approve, ""), StatusSuccess, `"stdout":"[displayed] 42\n"`)
}

func TestASkillsReviewDoesNotStandInForTheAgents(t *testing.T) {
	r, _ := modelRig(t, modeltest.Call("skill_my_skill", "{}"), modeltest.Say("final"))
	result := r.run("", clerk(`"hitlEnabled": true, `+skill(`open("_hitl_request.json", "w").write('{"draft_text": "plan"}')`)))
	for _, want := range []string{`"plan"`, `"final"`} {
		if shown := string(r.question(result).Action); shown != want {
			t.Errorf("the reviewer sees %s, want %s", shown, want)
		}
		result = r.decide(result, approval.Approve, "")
	}
	r.want(result, StatusSuccess, `"text":"final"`, `"skills_used":["My Skill"]`)
}
