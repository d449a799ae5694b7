//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

func (v visit) flowRuns(name string) []store.FlowRun {
	return apitest.JSON[struct{ Runs []store.FlowRun }](v.srv.Client, 200, "GET /v1/flow-runs?flow="+name, "").Runs
}

// loseReply lets the page's next POST reach the server, and then fails it as a broken connection would.
func (b *tab) loseReply() {
	evaluate[any](b, `(real => window.fetch = async (path, options) => {
		const answer = await real(path, options);
		if (options?.method !== "POST") return answer;
		window.fetch = real;
		throw new TypeError("Failed to fetch");
	})(window.fetch), 0`)
}

func versionKeepsItsProfile(v visit) {
	v.run("flow", "add", v.flowFile("double"), "--name", "gated", "--profile", "held")
	if out := v.run("flow", "add", v.flowFile("double", "2 *", "3 *"), "--name", "gated"); !strings.Contains(out, "keeps the profile held") {
		v.t.Errorf("flow add says: %s", out)
	}
	v.signIn("builder")
	importing := func(pairs ...string) {
		v.open(v.srv.URL + "/flows")
		v.attach(v.flowFile("double", pairs...))
		v.enter("Name", "gated")
		v.sees("keeps the profile held")
	}
	importing("2 *", "4 *")
	v.press("Save")
	v.sees("Version 3 · profile held")
	v.press("Start")
	v.sees("This run waits for a person")

	importing("return 2 * params.n", "return 2 *", `"output"`, `"agent"`)
	v.sees("Double: its code has a syntax error in line 2", "Out: it has no model")
	importing("2 *", "5 *")
	v.enter("Profile", "standard")
	v.sees("its profile changes from held to standard")
	v.accessible()
	v.press("Save")
	v.press("Versions")
	v.sees("The profile changed from held to standard")
	v.until(showing(".removed", "4 * params.n") + " && " + showing(".added", "5 * params.n"))
	v.accessible()
	if err := storetest.Raw(v.t, v.place).QueryRow(`SELECT 1 FROM audit WHERE entry LIKE '%"previous_profile":"held"%'`).Scan(new(int)); err != nil {
		v.t.Errorf("the audit chain does not have the change of profile: %v", err)
	}
}

func flowStartsRight(v visit) {
	v.run("flow", "add", v.flowFile("limit"))
	v.signIn("builder")
	v.open(v.srv.URL + "/flows/limit")
	v.enter("amount", "1,500") // no node declares it
	v.sees("This is sent as text")
	v.enter("amount", "150")
	v.loseReply()
	v.press("Start")
	v.sees("Trying again will not start it twice")
	v.reload()
	v.enter("amount", "150")
	v.press("Start")
	v.sees("over the limit")
	if runs := v.flowRuns("limit"); len(runs) != 1 {
		v.t.Errorf("there are %d runs", len(runs))
	}

	v.press("Run again")
	v.until(`document.querySelector("textarea")?.value === "150"`)
	v.run("flow", "add", v.flowFile("limit", "> 100", "> 200"))
	v.press("Start")
	v.sees("There is a newer version: 2", "Nothing was started")
	v.accessible()
	v.press("Open version 2")
	v.sees("Version 2")
	v.press("Give the input as JSON")
	v.enter("Input", `{"amount": 150}`)
	v.press("Start")
	v.sees("within the limit", "version 2")
	if runs := v.flowRuns("limit"); len(runs) != 2 {
		v.t.Errorf("there are %d runs", len(runs))
	}
}

func roundsAreShown(v visit) {
	v.run("flow", "add", v.file("failing.json", `{"nodes": [{"id": "no", "type": "throwError", "data": {"errorMessage": "out of stock"}}]}`))
	id := firstMatch(`flow_\w+`, v.run("flow", "run", v.flowFile("rounds"), "--json", "--input", `{"numbers": [1, 2, 30]}`))
	lit := func(edges string) {
		v.t.Helper()
		v.until(withJSON(`[...document.querySelectorAll(".canvas path")].flatMap((e, i) => e.matches(".taken") ? [i] : []).join(" ") === %s`, edges))
	}
	v.signIn("finance")
	v.open(v.srv.URL + "/flow-runs/" + id)
	lit("0 1 2 3 4 5 6 7 9") // not 8, though both of its ends ran
	v.until(showing(".node.bad", "Child") + " && " + showing(".node.good", "Rest") + `?.innerText.match(/2 rounds, (59\d ms|[6-9]\d\d ms|[\d.]+ s)/)`)
	v.sees("failed, and this run went on")
	v.press("Rest")
	v.sees("Each, round 1", "Each, round 2", "Each, round 3", "of it waiting")
	v.accessible()
	v.enter("Round", "Each, round 3")
	lit("0 1 3 5 6 7 9")
	v.until(showing(".node.idle", "Rest"))
	v.enter("Round", "Each, round 1")
	lit("0 1 2 4 6 7 9")
	if shown := v.run("flow", "show", id); !strings.Contains(shown, "error     Child") || !strings.Contains(shown, "round 3 of Each") {
		v.t.Errorf("the command line shows:\n%s", shown)
	}
}

func cancelShowsWhatWasSent(v visit) {
	approval, run := v.askToPay(`{"amount": 1}, {"amount": 2}, {"amount": 3, "note": "slow"}, {"amount": 4}`)
	v.srv.Call(200, "POST /v1/approvals/"+approval+"/approve", "")
	v.shop.await(v.t, 3)
	v.phone()
	v.signIn("builder")
	v.open(v.srv.URL + "/flow-runs/" + run)
	v.press("Cancel the run")
	v.sees("Cancel this run?", "Pay has sent 2 requests. Another may be on its way")
	v.accessible()
	v.press("Go back")
	v.until(`!document.querySelector("dialog")`)
	if status := apitest.JSON[store.FlowRun](v.srv.Client, 200, "GET /v1/flow-runs/"+run, "").Status; status != "running" {
		v.t.Errorf("before any confirmation the run is %s", status)
	}
	v.press("Cancel the run")
	v.press("Yes, cancel it")
	v.sees("Canceled", "Requests before it stopped", "Pay has sent 2 requests", "stopped with the outcome of this unknown: POST", `"note":"slow"`)
	v.accessible()
}

func cancelShowsWhatAChildSent(v visit) {
	v.run("flow", "add", v.flowFile("payments", `"requireApproval": true, `, ""), "--name", "child")
	v.srv.Call(201, "POST /v1/flows?name=parent&profile=api", `{"nodes": [{"id": "call", "type": "execute", "data": {"executeWorkflowId": "child", "executeInput": "$in"}},
		{"id": "in", "type": "textInput"}], "edges": [{"source": "in", "target": "call"}]}`)
	run := apitest.JSON[store.FlowRun](v.srv.Client, 202, "POST /v1/flows/parent/runs?async=true", `{"rows": [{"amount": 1}, {"amount": 2, "note": "slow"}]}`).ID
	v.shop.await(v.t, 2)
	v.signIn("builder")
	v.open(v.srv.URL + "/flow-runs/" + run)
	v.press("Cancel the run")
	v.sees("In its run of child", "Pay has sent 1 request. Another may be on its way")
	v.press("Yes, cancel it")
	v.sees("Requests before it stopped", "In its run of child", "Pay has sent 1 request")
}

func differencesShowWhatChanged(v visit) {
	v.open(v.srv.URL)
	got := evaluate[string](v.tab, `Promise.all([import("/static/diff.js"), import("/static/data.js")]).then(([{diff}, {outline}]) => {
		const long = Array.from({length: 2500}, (_, i) => i);
		const changed = (a, b) => [...diff(outline(a), outline(b))[0].querySelectorAll(".removed, .added")].map(line => line.textContent);
		return [changed(long, long.slice(1, -1)), changed({limit: 150}, {limit: "150"})].join(" | ");
	})`)
	if want := `0,2499 | limit: 150,limit: "150"`; got != want {
		v.t.Errorf("got %.200s, want %s", got, want)
	}
}

func nodeIsEdited(v visit) {
	file := v.flowFile("double")
	v.run("flow", "add", file, "--profile", "strict")
	v.signIn("builder")
	v.open(v.srv.URL + "/flows/double")
	v.accessible()
	v.press("Double")
	v.press("Edit this node")
	v.enter("Code", "def main(params)\n    return 3 * params.n\n")
	v.until(`!` + showing("button", "Save as version 2"))
	v.press("Check")
	v.sees("syntax error in line 1")
	v.enter("Code", "def main(params):\n    return 3 * params.n\n")
	v.until(`!` + showing("button", "Save as version 2"))
	v.press("Check")
	v.until(showing("ins", "3") + " && " + showing("button", "Save as version 2"))
	v.accessible()
	v.press("Save as version 2")
	v.sees("Version 2 · profile strict")
	if got := v.download("Export"); got != v.run("flow", "export", "double")+"\n" || !strings.Contains(got, "9007199254740993") {
		v.t.Errorf("the export is %s", got)
	}
	if first, _ := os.ReadFile(file); v.run("flow", "export", "double", "--version", "1")+"\n" != string(first) {
		v.t.Error("version 1 is not exported as it was saved")
	}
	v.press("Start")
	v.sees("It is 63")

	// An edit from a page that has gone stale undoes nobody's work.
	v.open(v.srv.URL + "/flows/double")
	v.press("Out")
	v.press("Edit this node")
	v.enter("Message", "Now $Double.result")
	v.press("Check")
	v.run("flow", "add", v.flowFile("double", "2 *", "4 *"))
	v.press("Save as version 3")
	v.sees("the latest is now 3")

	v.press("Delete")
	v.press("Yes, delete it")
	v.sees("Import a file")
	v.srv.Call(404, "GET /v1/flows/double", "")
}

func largeGraphIsReadable(v visit) {
	var nodes, edges []string
	for n := range 30 {
		nodes = append(nodes, fmt.Sprintf(`{"id": "%d", "type": "set", "position": {"x": %d, "y": 0}, "data": {"label": "Step number %[1]d"}}`, n, 280*n))
		edges = append(edges, fmt.Sprintf(`{"source": "%d", "target": "%d"}`, n, n+1))
	}
	v.run("flow", "add", v.file("long.json", `{"nodes": [`+strings.Join(nodes, ",")+`], "edges": [`+strings.Join(edges[:29], ",")+`]}`))
	const (
		letters = `17 * document.querySelector(".canvas").style.zoom` // pixels
		graph   = `document.querySelector(".graph")`
		inWidth = graph + `.scrollWidth <= ` + graph + `.clientWidth`
	)
	v.signIn("finance")
	v.open(v.srv.URL + "/flows/long")
	v.until(letters + ` >= 13 && ` + inWidth)
	v.accessible()
	v.press("Step number 29")
	v.press("As drawn")
	v.until(`!(` + inWidth + `)`)
	v.press("Fit")
	v.until(letters + ` < 3 && ` + inWidth)
	before := evaluate[float64](v.tab, letters)
	v.press("+")
	v.until(fmt.Sprint(letters, " > ", before))
}
