package flow

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/sandbox"
)

func TestBadFilesAreRefusedWithThePlace(t *testing.T) {
	many := make([]string, maxNodes+1)
	for i := range many {
		many[i] = fmt.Sprintf("n%d merge", i)
	}
	long := strings.Repeat("s", 130<<10)
	for want, source := range map[string][]byte{
		"line 2, column 12":                    []byte("{\n \"nodes\": [,]}"),
		"UTF-16":                               []byte("\xff\xfe{\x00"),
		"must be a JSON object":                []byte("[]"),
		`no "nodes"`:                           []byte("{}"),
		`node 1 of the file has no "id"`:       []byte(`{"nodes": [{"type": "set"}]}`),
		"larger than 8 MiB":                    bytes.Repeat([]byte(" "), MaxFileSize+1),
		"the limits are 1000":                  file(many...),
		`node "a": unknown type "slack"`:       file("a slack"),
		`node "x": the nodes with ids`:         file(`a merge {"label": "x"}`, `b merge {"label": "x"}`),
		`node "a": its id`:                     file("a merge", "a merge"),
		"cycle (b -> c -> b)":                  file("a merge", "b merge", "c merge", "a > b > c > b"),
		`node "c": condition:`:                 file(`c condition {"condition": "$a.x >"}`),
		`node "h": curl:`:                      file(`h http {"curl": "curl -X POST"}`),
		`node "k": codeSource: is blank`:       file("k code"),
		"requireApproval: must be true or":     file(`a set {"requireApproval": "true"}`),
		"belongs inside":                       []byte(`{"nodes": [{"id": "a", "type": "set", "requireApproval": true}]}`),
		"hitlEnabled is for agents":            file(`a set {"hitlEnabled": true}`),
		"did you mean requireApproval":         file(`a set {"require_approval": true}`),
		`node "w": duration: must be a number`: file(`w wait {"duration": -1}`),
		"tools[0]: require_approval: did you":  file(`a agent {"tools": [{"name": "f", "code": "x", "require_approval": true}]}`),
		"did you mean hitlEnabled":             file(`a agent {"hitl_enabled": true}`),
		`node "b": mappings.k: the file's`:     file(setTo("a", "k", "$x "+long), setTo("b", "k", "$x "+long)),
		`node "h": curl: the file's`:           file(request("h", "curl http://a.test -"+long+long, "")),
		"cases: there are more than 200":       file(`s switch {"cases": "` + strings.Repeat("a,", 201) + `"}`),
		"more than 128 tools and skills":       file(`a agent {"skills": [` + strings.Repeat("{}, ", 128) + `{}]}`),
		"unknown zone":                         file(`c cron {"cronExpression": "* * * * *", "timezone": "Mars/Base"}`),
		"never comes":                          file(`c cron {"cronExpression": "0 0 30 2 *"}`),
		`node "x": it returns to the loop`:     file("l loop", "x merge", "x > ^l"),
		"neither loop lies wholly inside":      file("a loop", "b loop", "x merge", "a:loop > x", "b:loop > x"),
		"would not wait for the approval":      file("g approval", "o output", "x merge", "g > o > x"),
		"a hitl branch only notifies":          file("g approval", "h approval", "g:hitl > h"),
	} {
		_, err := Load(source)
		if _, ok := errors.AsType[*LoadError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFileAsEditorsSaveItRunsTheSame(t *testing.T) {
	r, clean := newRig(t), file(`n1 sticky {"label": "note"}`, `n2 sticky {"label": "note"}`, "in textInput", say("out", "é $in.text"), "in > out", "gone > out")
	w, err := Load(append([]byte("\ufeff\r\n"), bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n\r\n"))...))
	r.must(err)
	r.want(r.follow(r.start(Request{Workflow: w, Body: []byte(`{"text": "x"}`)})), StatusSuccess, `{"out":{"result":"é x"}}`)
}

func TestCheck(t *testing.T) {
	code := `calc code {"codeSource": "def main(p): return 1", "codeRequirements": "six\n"}`
	pay := func(more string) string { return request("pay", "curl https://pay.test -d $calc.result", more) }
	policy := sandbox.Standard()
	policy.Allow = []string{"pay.test"}
	for name, c := range map[string]struct {
		want  string
		lines []string
	}{
		"straight to a write":  {"ungated_write", []string{code, pay(""), "calc > pay"}},
		"gate on the request":  {"", []string{code, pay(`, "requireApproval": true`), "calc > pay"}},
		"gate on the way":      {"", []string{code, "ok approval", pay(""), "calc > ok > pay"}},
		"gate switched off":    {"ungated_write", []string{code, `ok approval {"active": false}`, pay(""), "calc > ok > pay"}},
		"gate before the code": {"ungated_write", []string{code, "ok approval", pay(""), "ok > calc > pay"}},
		"way round the gate":   {"ungated_write", []string{code, "c condition", "ok approval", pay(""), "calc > c:true > ok > pay", "c:false > pay"}},
		"through a variable": {"ungated_write", []string{code, `v variable {"variableName": "x", "variableValue": "$result"}`,
			request("pay", "curl https://pay.test -d $vars.x", ""), "calc > v > pay"}},
		"a read":             {"", []string{code, request("get", "curl https://pay.test/$calc.result", ""), "calc > get"}},
		"a constant write":   {"", []string{code, request("ping", "curl https://pay.test -d x", ""), "calc > ping"}},
		"gate on arithmetic": {"gate_on_arithmetic", []string{code, "ok approval", "out output", "calc > ok > out"}},
		"gated code":         {"gate_on_arithmetic ungated_write", []string{strings.Replace(code, "{", `{"requireApproval": true, `, 1), pay(""), "calc > pay"}},
		"a connected tool":   {"ungated_write", []string{`a agent {"hitlEnabled": true, "runCode": {"allowNetwork": true}}`}},
		"a gated tool":       {"", []string{`a agent {"runCode": {"allowNetwork": true` + gated + "}}"}},
		"a click per item":   {"approval_per_item", []string{"l loop", pay(`, "requireApproval": true`), "l:loop > pay > ^l"}},
		"host not allowed":   {"not_allowed", []string{request("get", "curl https://other.test", "")}},
		"label's case":       {"unknown_name", []string{"Rows textInput", say("out", "$rows.text"), "Rows > out"}},
		"in both flows":      {"dropped_edge", []string{"h errorHandler", "m merge", "out output", "m > out", "h > out"}},
		"no handle":          {"wiring", []string{"c condition", "out output", "c > out"}},
	} {
		var codes []string
		for _, f := range load(t, c.lines...).Check(policy).Findings {
			codes = append(codes, f.Code)
		}
		if got := strings.Join(codes, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	report := load(t, code, request("a", `curl https://pay.test:8443 -H "X: $credentials.Key"`, ""), request("b", "curl --url $calc.result", ""), `e execute {"executeWorkflowId": "child"}`).Check(policy)
	if got := slices.Concat(report.Hosts, report.Packages, report.Credentials, report.Workflows); fmt.Sprint(got) != "[* pay.test:8443 six Key child]" {
		t.Errorf("the file wants %q", got)
	}
}

// FuzzLoad also takes what loads through the scheduler, with made-up outcomes,
// and checks that each run comes to an end.
func FuzzLoad(f *testing.F) {
	for _, c := range schedulerCases {
		f.Add(file(c.lines...), uint64(0x9e3779b97f4a7c15))
	}
	f.Add(file(`c cron {"cronExpression": "*/5 * * * *", "timezone": "UTC"}`, "g approval", request("h", "curl http://a.test -d $g.reviewUrl", ""), "c > g:hitl > h"), uint64(1))
	f.Fuzz(func(t *testing.T, source []byte, choices uint64) {
		w, err := Load(source)
		if err != nil {
			if _, ok := errors.AsType[*LoadError](err); !ok {
				t.Fatalf("%T is not a LoadError: %v", err, err)
			}
			return
		}
		w.Check(sandbox.Standard())
		w.Describe()
		m := newMachine(w, nil)
		for steps := 0; len(m.active) > 0; steps++ {
			if choices = choices*6364136223846793005 + 1442695040888963407; steps > 1<<20 {
				t.Fatal("the run does not end")
			}
			m.apply(madeUp(m.active[int(choices>>40)%len(m.active)], int(choices>>20)%1000))
		}
		m.result()
	})
}

func madeUp(v *vertex, choice int) *event {
	e := &event{Kind: eventDone, Node: v.index, value: expr.NewObject()}
	switch {
	case choice < 100:
		e.Kind = []eventKind{eventCaught, eventRefused}[choice%2]
	case v.kind == "loop":
		e.value = expr.NewList(make([]expr.Value, choice%3)...)
	case v.Branches != nil:
		e.value = expr.NewObject().Set("branch", v.Branches[choice%len(v.Branches)])
	}
	return e
}
