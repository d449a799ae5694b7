//go:build linux

package main

import (
	"os"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
)

const markup = `<script>pwned = 1</script><img src=x onerror="pwned = 1">`

// inert fails if markup has become elements, or has run.
func (b *tab) inert() {
	b.t.Helper()
	if found := evaluate[string](b, `window.pwned ? "it ran" : document.querySelector("main :is(script, [onerror], [onload], iframe, a[href^=javascript])")?.outerHTML ?? ""`); found != "" {
		b.t.Errorf("markup did not stay text: %s", found)
	}
}

func (v visit) play(code string) {
	v.t.Helper()
	v.enter("Language", "python")
	v.enter("Code", code)
	v.press("Run")
}

func codePlots(v visit) {
	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.attach(v.file("ventes d'été.csv", "\ufeffregion,total\r\nnorth,3\r\nsouth,5\r\n"))
	v.play("import pandas as pd, matplotlib.pyplot as plt\nsales = pd.read_csv(\"ventes d'été.csv\")\nsales.plot.bar()\nplt.show()\nsales")
	v.sees("Open the record")
	v.until(`document.querySelector("img.figure")?.naturalWidth > 100 && ` + showing(".frame td", "south"))
	v.accessible()
	v.press("Open the record")
	v.sees("Usage", "of 512 MiB", "ventes d'été.csv")
	v.until(showing(".code .keyword", "import"))
	v.accessible()

	// This run cannot end by itself in time, so its output must have been streamed.
	v.open(v.srv.URL + "/playground")
	v.play("import time\nprint('so', 'far', flush=True)\ntime.sleep(55)")
	v.sees("so far", "Running")
	v.press("Stop")
	v.sees("Canceled")

	v.open(v.srv.URL + "/runs?entrance=web")
	v.accessible()
	v.enter("Status", "canceled")
	v.until(`(rows => rows.length && rows.every(row => row.textContent.includes("Canceled")))([...document.querySelectorAll("tbody tr")])`)
	v.press("Python code")
	v.press("Compare")
	v.sees("Choose the other run")
	v.press("Python code")
	v.sees("What changed")
	v.until(showing(".diff .added", "time.sleep(55)"))
	v.accessible()
}

func markupStaysText(v visit) {
	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.play(`
markup = '` + markup + `'
print(markup)
open('<img src=x onerror="pwned = 1"> #?%.svg', "w").write('<svg xmlns="http://www.w3.org/2000/svg" onload="pwned = 1"/>')
class Rich:
    def _repr_html_(self): return markup + '<table><tr><td onload="pwned = 1">&lt;b&gt;cell' + markup + '</td></tr></table>'
    def _repr_svg_(self): return '<svg onload="pwned = 1"/>'
Rich()`)
	for _, next := range []string{"Open the record", "Compare"} {
		v.sees(next, markup, `<img src=x onerror="pwned = 1"> #?%.svg`, "<b>cell")
		v.inert()
		if kind := evaluate[string](v.tab, `fetch(document.querySelector("a[download]").href).then(r => r.headers.get("content-type"))`); kind != "application/octet-stream" {
			v.t.Errorf("the SVG file is served as %s", kind)
		}
		v.press(next)
	}
	// Should the page's own code slip, the browser refuses.
	v.until(`(() => { try { document.createElement("p").innerHTML = "<b>" } catch (e) { return e instanceof TypeError } })()`)
}

func hugeOutputsAreBounded(v visit) {
	bounded := func() {
		v.t.Helper()
		size := evaluate[[]int](v.tab, `[document.querySelectorAll("*").length, document.body.textContent.length]`)
		if size[0] > 15_000 || size[1] > 300_000 {
			v.t.Errorf("the page has %d elements and %d characters", size[0], size[1])
		}
	}
	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.play("import sys\nprint('x\\u200b' * 2_000_000, file=sys.stderr)\nprint('line\\n' * 1_000_000 + 'the' + ' end')" + strings.Repeat("\npass", 30_000))
	v.sees("Open the record", "the end", "earlier lines")
	bounded()
	v.press("Open the record")
	v.sees("Usage", "lines are not shown")
	bounded()
	v.press("lines are not shown")
	v.until(`document.querySelectorAll(".line").length === 2000`)

	v.srv.Call(200, "POST /v1/runs", `{"params": {}, "code": "def main(_): return [{'n': n, 'more': [n] * 3} for n in range(20_000)]"}`)
	v.open(v.srv.URL + "/runs")
	v.press("Python code")
	v.sees("of 20,000 rows are not shown")
	bounded()
}

func workflowIsWatched(v visit) {
	v.model.Then(modeltest.Say("Pay 42 today. " + markup))
	source, err := os.ReadFile("testdata/page-workflow.json")
	v.must(err)
	v.signIn("builder")
	v.open(v.srv.URL + "/flows")
	v.attach(v.file("broken.json", "{\n  \"nodes\": [,]\n}"))
	v.sees("line 2")
	v.attach(v.file("my notice.json", "\ufeff"+strings.ReplaceAll(string(source), "\n", "\r\n")))
	v.sees("Unreached: ", "127.0.0.1:1", "<script>pwned = 1</script>", "<script>pwned = 2</script>", "[link](javascript:pwned=1)")
	v.until(showing(".note li strong", "Bold"))
	v.inert()
	v.accessible()
	v.press("Save")
	v.enter("amount", "21")
	v.accessible()
	v.press("Start")
	v.until(showing(".node.good", "Double") + " && " + showing(".node.wait", "Draft") + " && " + showing(".node.idle", "Unreached"))
	v.press("Double")
	v.until(`/Input.*amount\s+21.*Output\s+doubled\s+42/s.test(document.querySelector(".halves").innerText)`)
	v.accessible()
	run := evaluate[string](v.tab, `location.href`)
	v.press("Open the approval")
	v.sees("The token that asked cannot decide")
	review := evaluate[string](v.tab, `location.href`)

	v.signIn("finance")
	v.open(review)
	v.sees("Pay 42 today. "+markup, "doubled")
	v.inert()
	v.press("Edit")
	v.enter("Text", "Pay 40 today. "+markup)
	v.until(`document.querySelector("del")?.textContent === "42" && document.querySelector("ins").textContent === "40"`)
	v.accessible()
	v.press("Approve with these changes")
	v.sees("Approved with edits by finance")
	v.open(run)
	v.sees("Sent: Pay 40 today. " + markup)
	v.inert()
}

func commandIsShown(v visit) {
	out := v.waits("exec", "--profile", "held", "--", "printf", "[%s]", "two words", "", markup)
	run := firstMatch(`run_\w+`, out)
	arguments := []string{`"printf"`, `"two words"`, `""`, "<script>pwned = 1</script>"}
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + firstMatch(`apr_\w+`, out))
	v.sees(append(arguments, "Run a command", "This command runs")...)
	v.inert()
	v.press("Approve")
	v.sees("Approved by finance")
	v.srv.Wait(run)
	v.open(v.srv.URL + "/runs/" + run)
	v.sees(append(arguments, "Command", "[two words][]")...)
	v.inert()
}
