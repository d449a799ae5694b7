package flow

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"pgregory.net/rapid"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/record/store"
)

const (
	in     = "in textInput"
	broken = `bad set {"onErrorEnabled": true, "mappings": [{"key": "x", "value": "$range(n, 3)"}]}`
)

func loopOver(label, list string) string {
	return fmt.Sprintf(`%s loop {"arrayExpression": %q}`, label, list)
}
func test(label, condition string) string {
	return fmt.Sprintf(`%s condition {"condition": %q}`, label, condition)
}

var schedulerCases = map[string]struct {
	body, outputs string
	lines         []string
}{
	"sample value and defaults": {`{"b": 1}`, `{"out":{"result":"sample sample A 1"}}`, []string{
		`in textInput {"value": "sample", "inputFields": [{"key": "a", "defaultValue": "A"}, {"key": "b", "defaultValue": "B"}]}`,
		say("out", "$in.text $in.body.text $a $input.b"), "in > out"}},
	"data is not evaluated": {`{"text": "$in.secret", "secret": "x"}`, `{"out":{"result":"$in.secret"}}`, []string{in, say("out", "$in.text"), "in > out"}},
	"outputs in file order": {"", `{"z":{"k":"1"},"a":{"result":"2"}}`, []string{
		in, `w wait {"duration": 20}`, setTo("z", "k", "1"), say("a", "2"), "in > w > z", "in > a"}},
	"a lone mapper is unwrapped": {`{"n": 2.0}`, `{"n":2.0}`, []string{in, `m jsonOutputMapper {"mappings": [{"key": "n", "value": "$in.n"}]}`, "in > m"}},
	"branches meet": {`{"n": 1}`, `{"m":{"merged":{"no":{"k":"b"}}}}`, []string{
		in, test("c", "$in.n > 1"), setTo("yes", "k", "a"), setTo("no", "k", "b"), "m merge", "in > c:true > yes > m", "c:false > no > m"}},
	"a dead branch skips its join":    {"", `{}`, []string{in, test("c", "1 > 2"), "m merge", "in > c:true > m", "in > m"}},
	"a parallel node is invisible":    {"", `{"a":{"k":"1"},"b":{"k":null}}`, []string{in, setTo("a", "k", "1"), setTo("b", "k", "$a.k"), "in > a", "in > b"}},
	"an inactive node passes nothing": {"", `{"m":{"merged":{}}}`, []string{in, `off set {"active": false}`, "m merge", "in > off > m"}},
	"switch": {`{"v": true}`, `{"b":{"result":"b"}}`, []string{
		in, `s switch {"expression": "$in.v", "cases": "x, true"}`, say("a", "a"), say("b", "b"), say("d", "d"), "in > s:case-0 > a", "s:case-1 > b", "s:default > d"}},
	"variable types": {"", `{"out":{"result":[[1,2],2.5,true]}}`, []string{
		`a variable {"variableName": "a", "variableValue": "[1,2]", "variableType": "array"}`,
		`b variable {"variableName": "b", "variableValue": "2.5", "variableType": "number"}`,
		`c variable {"variableName": "c", "variableValue": "Yes", "variableType": "boolean"}`,
		say("out", "$array(vars.a, vars.b, vars.c)"), "a > b > c > out"}},
	"a condition in a loop": {"", `{"out":{"result":[{"k":"small"},{"k":10},{"k":"small"}]}}`, []string{
		loopOver("l", "$array(1, 5, 2)"), test("c", "$l.item > 2"), setTo("big", "k", "$l.item * 2"), setTo("small", "k", "small"), say("out", "$l.results"),
		"l:loop > c:true > big > ^l", "c:false > small > ^l", "l:done > out"}},
	"a loop filters": {"", `{"out":{"result":[{"k":5}]}}`, []string{
		loopOver("l", "$array(1, 5, 2)"), test("c", "$l.item > 2"), setTo("big", "k", "$l.item"), say("out", "$l.results"), "l:loop > c:true > big > ^l", "l:done > out"}},
	"nested loops": {"", `{"out":{"result":[{"k":[]},{"k":[{"k":10}]},{"k":[{"k":20},{"k":21}]}]}}`, []string{
		loopOver("a", "$range(0, 3)"), loopOver("b", "$range(0, a.item)"), setTo("x", "k", "$a.item * 10 + $b.item"), setTo("y", "k", "$b.results"), say("out", "$a.results"),
		"a:loop > b:loop > x > ^b", "b:done > y > ^a", "a:done > out"}},
	"a skipped loop": {"", `{"no":{"result":"no"}}`, []string{
		test("c", "1 > 2"), loopOver("l", "$array(1)"), "x merge", say("out", "x"), say("no", "no"), "c:true > l:loop > x > ^l", "l:done > out", "c:false > no"}},
	"a body waits for an outside node": {"", `{"out":{"result":[{"k":8},{"k":9}]}}`, []string{
		`w wait {"duration": 10}`, setTo("base", "k", "$int(7)"), loopOver("l", "$array(1, 2)"), setTo("x", "k", "$base.k + $l.item"), say("out", "$l.results"),
		"w > base > x", "l:loop > x > ^l", "l:done > out"}},
	"the error handle": {`{"n": 9}`, `{"out":{"result":"caught"}}`, []string{
		in, broken, setTo("ok", "k", "fine"), setTo("oops", "k", "caught"), say("out", "$k"), "in > bad > ok > out", "bad:error > oops > out"}},
	"the error handle is idle on success": {`{"n": 1}`, `{"out":{"result":"fine"}}`, []string{
		in, broken, setTo("ok", "k", "fine"), setTo("oops", "k", "caught"), say("out", "$k"), "in > bad > ok > out", "bad:error > oops > out"}},
	"an early answer stands": {"", `{"out":{"result":"early"}}`, []string{in, `out output {"message": "early", "allowDownstream": true}`, "t throwError", "in > out > t"}},
	"a log passes its input": {`{}`, `{"log":{"k":"1"}}`, []string{setTo("a", "k", "1"), "log consoleLog", "a > log"}},
}

func TestScheduler(t *testing.T) {
	shared := newRig(t)
	for name, c := range schedulerCases {
		t.Run(name, func(t *testing.T) {
			result := rig{Engine: shared.Engine, t: t}.run(c.body, c.lines...)
			if result.Status != StatusSuccess || string(result.Outputs) != c.outputs {
				t.Errorf("got %s %s %q\nwant %s", result.Status, result.Outputs, result.Warnings, c.outputs)
			}
		})
	}
}

func TestAFailureStopsTheRunAndStartsTheErrorFlow(t *testing.T) {
	r := newRig(t)
	lines := []string{in, `t throwError {"errorMessage": "no $in.text", "httpStatusCode": 418, "retryEnabled": true, "onErrorEnabled": true}`,
		`w wait {"duration": 3600000}`, "after merge", "in > w > after", "in > t"}
	result := r.run(`{"text": "tea"}`, lines...)
	r.want(result, StatusError, `{"error":"no tea"}`)
	if *result.Error != (Failure{"t", "no tea", 418}) || statuses(result, "t") != "error" || statuses(result, "after") != "" {
		t.Errorf("got %+v and %+v", result.Error, result.Nodes)
	}
	result = r.run(`{"text": "tea"}`, append(lines, "h errorHandler", say("sorry", "Failed at $error.node_label with $h.error.message"), "h > sorry")...)
	r.want(result, StatusError, `{"sorry":{"result":"Failed at t with no tea"}}`)
}

func TestRetriesAddARowEach(t *testing.T) {
	r := newRig(t)
	result := r.run(`{"n": 9}`, in, strings.Replace(broken, `"onErrorEnabled": true`, `"retryEnabled": true, "retryWaitSeconds": 0.01`, 1), "in > bad")
	if r.want(result, StatusError, "range"); statuses(result, "bad") != "error error error" {
		t.Errorf("the attempts are %q", statuses(result, "bad"))
	}
}

func TestBranchesRunAtTheSameTime(t *testing.T) {
	var all sync.WaitGroup
	all.Add(3)
	s := newSite(t, func(http.ResponseWriter, *http.Request, string) { all.Done(); all.Wait() })
	r, line := newRig(t), "curl -m 60 "+s.URL
	r.want(r.run("", request("a", line, ""), request("b", line, ""), request("c", line, "")), StatusSuccess)
}

func TestGlobalsOutliveTheirRun(t *testing.T) {
	r := newRig(t)
	for _, want := range []string{`"value":1`, `"value":2`} {
		r.want(r.run("", `v variable {"variableName": "n", "variableValue": "$int(global.n or 0) + 1", "isGlobal": true}`), StatusSuccess, want)
	}
}

func TestExecute(t *testing.T) {
	r := newRig(t)
	r.save("greet", in, say("out", "Hello $in.text from $global.place"), "in > out")
	r.save("fails", "t throwError")
	r.save("again", `e execute {"executeWorkflowId": "again"}`)
	call := func(name, more string) string {
		return fmt.Sprintf(`e execute {"executeWorkflowId": %q%s}`, name, more)
	}
	r.want(r.run("", `v variable {"variableName": "place", "variableValue": "here"}`, call("greet", `, "executeInput": "you"`), "v > e"),
		StatusSuccess, `"outputs":{"out":{"result":"Hello you from here"}}`)
	r.want(r.run("", call("fails", "")), StatusSuccess, `"status":"error"`)
	r.want(r.run("", call("nowhere", "")), StatusError, "nowhere")
	r.want(r.run("", call("again", "")), StatusSuccess, "nest at most 5 deep")
	r.want(r.run("", call("greet", `, "executeDoNotWait": true`)), StatusSuccess, "dispatched")
	if open, err := r.Store.OpenFlowRuns(t.Context(), "", ""); err != nil || len(open) > 0 {
		t.Errorf("runs left open: %v %v", open, err)
	}
}

func TestAValueThatDoublesIsStopped(t *testing.T) {
	r := newRig(t)
	r.want(r.run("", loopOver("l", "$range(0, 100)"), `v variable {"variableValue": "$array(vars.variable, vars.variable)"}`, "l:loop > v > ^l"), StatusError)
}

func storedBytes(r rig, head store.FlowRun) (size int) {
	checkpoints, err := r.Store.FlowCheckpoints(r.t.Context(), head)
	r.must(err)
	for _, data := range checkpoints {
		size += len(data)
	}
	return size
}

func TestCheckpointsOfAGrowingListAreLinear(t *testing.T) {
	r := newRig(t)
	size := func(n int) int {
		result := r.run("", `start variable {"variableValue": "$array()"}`, loopOver("l", fmt.Sprintf("$range(0, %d)", n)),
			`add variable {"variableValue": "$vars.variable.add(l.item)"}`, say("out", "$vars.variable.length"), "start > l:loop > add > ^l", "l:done > out")
		r.want(result, StatusSuccess, fmt.Sprintf(`"result":%d`, n))
		if steps := strings.Fields(statuses(result, "add")); len(steps) != 2*stepsPerEnd || result.Nodes[2+stepsPerEnd].Omitted != n-len(steps) {
			t.Errorf("the trace has %d steps, and omits %d", len(steps), result.Nodes[2+stepsPerEnd].Omitted)
		}
		return storedBytes(r, result.FlowRun)
	}
	if small, large := size(500), size(5000); large > 12*small {
		t.Errorf("500 items take %d bytes, and 5,000 take %d", small, large)
	}
}

func TestCodecGivesBackWhatItWasGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := []expr.Value{nil, 2.0, int64(2), "", strings.Repeat("é", sharedString), expr.NewList(int64(0)), expr.NewObject()}
		pick := func() expr.Value { return rapid.SampledFrom(pool).Draw(t, "value") }
		large := expr.NewList(strings.Repeat("x", sharedInput))
		body := expr.NewObject().Set("rows", large)
		pool = append(pool, body, large)
		writer, reader := newCodec(body), newCodec(body)
		for range 14 {
			v := pick()
			if list, ok := v.(*expr.List); ok {
				v = list.Append(pick())
			} else if rapid.Bool().Draw(t, "object") {
				v = expr.NewObject().Set("list", v).Set("b", pick())
			} else {
				v = expr.NewList(v, pick())
			}
			pool = append(pool, v)
			if got, err := reader.decode(writer.encode(v)); err != nil || string(expr.Encode(got)) != string(expr.Encode(v)) {
				t.Fatalf("got %s, %v; want %s", expr.Encode(got), err, expr.Encode(v))
			}
		}
	})
}

func TestSpansNameTheStepsAndHoldNoData(t *testing.T) {
	spans, before := tracetest.NewSpanRecorder(), otel.GetTracerProvider()
	otel.SetTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans)))
	defer otel.SetTracerProvider(before)
	newRig(t).run(`{"text": "private"}`, in, `t throwError {"errorMessage": "$in.text"}`, "in > t")
	ended := tracetest.SpanStubsFromReadOnlySpans(spans.Ended())
	if len(ended) != 3 || ended[2].Name != "flow.run" || ended[1].Parent.SpanID() != ended[2].SpanContext.SpanID() || strings.Contains(fmt.Sprint(ended), "private") {
		t.Errorf("the spans are %+v", ended)
	}
}
