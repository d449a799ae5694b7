package agent

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/sandbox"
)

// scripted returns an agent whose run_code only echoes its arguments.
func scripted(t *testing.T, script ...modeltest.Reply) (*Agent, *modeltest.Server) {
	model := modeltest.New(t, script...)
	return &Agent{
		Endpoint: Endpoint{URL: model.URL + "/", Key: modeltest.Key, Retries: 2}, Model: "small", MaxTurns: 3,
		Tools: []*Tool{RunCode(nil)},
		Use:   func(_ context.Context, _ *Tool, call *Call) (expr.Value, error) { return call.Arguments, nil },
	}, model
}

func TestALoopGoesOnFromItsSavedState(t *testing.T) {
	a, model := scripted(t, modeltest.Call("run_code", `{"code": "1"}`, "run_code", `{"code": "2"}`), modeltest.Say("done"))
	echo, pause, calls := a.Use, errors.New("pause"), 0
	a.Use = func(ctx context.Context, tool *Tool, call *Call) (expr.Value, error) {
		if calls++; calls == 2 {
			return nil, pause
		}
		return echo(ctx, tool, call)
	}
	before := a.Start("system", "question")
	if _, err := a.Run(t.Context(), before); !errors.Is(err, pause) {
		t.Fatal(err)
	}
	var after State
	saved, _ := json.Marshal(before)
	if err := json.Unmarshal(saved, &after); err != nil {
		t.Fatal(err)
	}
	text, err := a.Run(t.Context(), &after)
	if text != "done" || err != nil || calls != 3 || len(after.Used) != 2 || after.Usage != (Usage{20, 10, 30}) {
		t.Fatalf("got %q, %v after %d calls: %+v", text, err, calls, after)
	}
	if last := model.Requests()[1].Last(); last != `{"code":"2"}` {
		t.Errorf("the model was told %s", last)
	}
}

func TestABadModelFailsCleanly(t *testing.T) {
	loop, busy := modeltest.Call("run_code", "{}"), modeltest.Fail(503, "busy")
	half := modeltest.Raw(`{"choices": [{"finish_reason": "error", "message": {"content": "half"}}]}`)
	for want, script := range map[string][]modeltest.Reply{
		"not a chat completion":         {modeltest.Raw("<html>")},
		`completion: "{\"choices`:       {modeltest.Raw(`{"choices": []}`)},
		"the reply is empty":            {modeltest.Say(" ")},
		`refused: "I cannot"`:           {modeltest.Raw(`{"choices": [{"message": {"content": null, "refusal": "I cannot"}}]}`)},
		"larger than 4 MiB":             {modeltest.Say(strings.Repeat("x", 5<<20))},
		"more than 32 tool calls":       {modeltest.Call(slices.Repeat([]any{"run_code", "{}"}, 33)...)},
		"after 3 turns":                 {loop, loop, loop},
		`"busy" (3 attempts)`:           {busy, busy, busy},
		`"bad [key]"; check GLOV`:       {modeltest.Fail(401, "bad "+modeltest.Key)},
		"does not support tools":        {modeltest.Fail(400, "small does not support tools")},
		`error: too long"`:              {answering(400, `{"error": {"message": "Provider returned error", "metadata": {"raw": "{\"error\": {\"message\": \"too long\"}}"}}}`)},
		`402: "no credit"`:              {modeltest.Raw(`{"error": {"code": 402, "message": "no credit"}, "choices": [{"message": {"content": "half"}}]}`)},
		"before it had finished":        {half, half, half},
		`"quota"; it asks to wait 2m0s`: {answering(429, `[{"error": {"code": 429, "message": "quota", "details": [{}, {"retryDelay": "120s"}]}}]`)},
		"answered 307": {func(w http.ResponseWriter, _ *modeltest.Request) {
			w.Header().Set("Location", "/v1/chat/completions")
			w.WriteHeader(http.StatusTemporaryRedirect)
		}},
	} {
		a, model := scripted(t, script...)
		if _, err := a.Run(t.Context(), a.Start("", "q")); err == nil || !strings.Contains(err.Error(), want) || len(model.Requests()) != len(script) {
			t.Errorf("got %v after %d requests, want %q", err, len(model.Requests()), want)
		}
	}
}

func TestAStallIsCutOff(t *testing.T) {
	a, _ := scripted(t, modeltest.Stall)
	a.Endpoint.Timeout = 300 * time.Millisecond
	if _, err := a.Run(t.Context(), a.Start("", "q")); err == nil || !strings.Contains(err.Error(), "no answer within 300ms") {
		t.Fatal(err)
	}
}

func TestSloppyCallsAreAnsweredWithinTheProtocol(t *testing.T) {
	a, model := scripted(t, modeltest.Fail(429, "slow down"), modeltest.Raw(`{"choices": [{"message": {"content": [{"text": "hm"}], "tool_calls": [
		{"function": {"name": "run_code", "arguments": {"code": "1"}}},
		{"id": "a", "function": {"name": "run_code", "arguments": "{broken"}},
		{"id": "a", "function": {"name": "shell", "arguments": ""}}]}}]}`), modeltest.Say("done"))
	if _, err := a.Run(t.Context(), a.Start("", "q")); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{`{"code":"1"}`, "must be a JSON object", "no tool named"} {
		if got := model.Requests()[2].Messages[2+i].Content; !strings.Contains(got, want) {
			t.Errorf("result %d is %s", i, got)
		}
	}
}

func TestWhatAModelDoesNotTakeIsLeftOut(t *testing.T) {
	a, model := scripted(t,
		modeltest.Fail(400, "Unsupported value: 'temperature'"), modeltest.Fail(400, "Use 'max_completion_tokens' instead"),
		modeltest.Fail(500, "Unsupported param: tools"), modeltest.Say("```python\nprint(1)\n```"), modeltest.Say("1"))
	a.Temperature, a.MaxTokens, a.ToolsOptional, a.CodeInText = new(0.0), 50, true, true
	if text, err := a.Run(t.Context(), a.Start("system", "q")); text != "1" || err != nil {
		t.Fatal(text, err)
	}
	first, last := model.Requests()[0], model.Requests()[4]
	if first.Temperature == nil || last.Temperature != nil || last.MaxCompletionTokens != 50 || last.Tools != nil || last.Last() != `{"code":"print(1)"}` {
		t.Errorf("first %+v\nlast %+v", first, last)
	}
}

func TestReasoningGivesWayToTools(t *testing.T) {
	a, model := scripted(t, modeltest.Fail(400, "Function tools with reasoning_effort are not supported for small in /v1/chat/completions. "+
		"To use function tools, use /v1/responses or set reasoning_effort to 'none'."), modeltest.Say("done"))
	a.ToolsOptional = true
	if _, err := a.Run(t.Context(), a.Start("", "q")); err != nil {
		t.Fatal(err)
	}
	if last := model.Requests()[1]; last.ReasoningEffort != "none" || last.Tools == nil {
		t.Errorf("it was asked again with %+v", last)
	}
}

func TestReasoningGoesBackWithItsCalls(t *testing.T) {
	a, model := scripted(t, modeltest.Raw(`{"choices": [{"message": {"reasoning": "so", "reasoning_details": [{"signature":"s"}], "refusal": null,
		"tool_calls": [{"id": "a", "function": {"name": "run_code", "arguments": "{}"}}]}}]}`), modeltest.Fail(408, "timeout"), modeltest.Say("done"))
	if _, err := a.Run(t.Context(), a.Start("", "q")); err != nil || model.Requests()[2].Messages[1].Reasoning != "so" {
		t.Fatal(err, model.Requests())
	}
	if details := model.Requests()[2].Messages[1].ReasoningDetails; string(details) != `[{"signature":"s"}]` {
		t.Errorf("the details went back as %s", details)
	}
}

func answering(status int, body string) modeltest.Reply {
	return func(w http.ResponseWriter, _ *modeltest.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

func TestTheChoiceOfModel(t *testing.T) {
	a, model := scripted(t, modeltest.Fail(404, "no such model"), modeltest.Say("a"), modeltest.Say("b"))
	var turn Turn
	a.Fallback, a.OnTurn = "spare", func(t Turn) { turn = t }
	s := a.Start("", "q")
	if _, err := a.Run(t.Context(), s); err != nil || !s.FallbackUsed || model.Requests()[1].Model != "spare" {
		t.Errorf("%v, %+v", err, s)
	}
	a.Endpoint.Model, a.Endpoint.ModelFrom = "local", "GLOVEBOX_MODEL"
	if _, err := a.Run(t.Context(), a.Start("", "q")); err != nil || model.Requests()[2].Model != "local" || turn.Override != "GLOVEBOX_MODEL overrides the file's model small" {
		t.Errorf("%v, %+v", err, turn)
	}
	for want, a := range map[string]*Agent{"set GLOVEBOX_MODEL_URL": {Model: "m"}, "set GLOVEBOX_MODEL,": {Endpoint: Endpoint{URL: model.URL}}} {
		if _, err := a.Run(t.Context(), a.Start("", "q")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAToolOnlyNarrowsThePolicy(t *testing.T) {
	policy := sandbox.Standard()
	policy.Allow = []string{"api.example.com"}
	tool := RunCode(nil)
	tool.Timeout = time.Hour
	code := expr.NewObject().Set("code", "1").Set("requirements", expr.NewList("leak"))
	asked, err := tool.Request(code, policy)
	if err != nil {
		t.Fatal(err)
	}
	req, err := asked.Under(policy)
	if err != nil || req.Policy.Allow != nil || req.Policy.Install || req.Requirements != nil || req.Policy.Limits != policy.Limits {
		t.Errorf("%v, %+v", err, req)
	}
	tool.Requirements = []string{"six"}
	if _, err := tool.Request(code, sandbox.Strict()); err == nil {
		t.Error("a tool got packages under a profile that allows no installs")
	}
}

func TestTextForAModelIsCutToTheStrictSizes(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for _, tool := range []*Tool{RunCode(nil), Python("f", "", nil, ""), Skill("s", []sandbox.File{{Path: "a.py"}})} {
		for _, status := range []sandbox.Status{sandbox.StatusOK, sandbox.StatusError} {
			v, err := tool.Answer(&sandbox.Result{Status: status, Stdout: long, Stderr: long, Value: expr.Encode(long)})
			if size := len(expr.Encode(v)); err != nil || size < 1000 || size > 12_500 {
				t.Errorf("%s, %s: %d bytes, %v", tool.Name, status, size, err)
			}
		}
	}
}
