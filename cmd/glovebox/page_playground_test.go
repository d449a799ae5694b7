//go:build linux

package main

import (
	"os"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

func valueOf(label string) string { return showing("label > span", label) + "?.nextSibling.value" }

// shownRun returns the record of the run that the page shows, or links to.
func (v visit) shownRun() store.Run {
	return v.srv.Wait(firstMatch(`run_\w+`, evaluate[string](v.tab, `location.pathname + " " + `+showing("a", "Open the record")+`?.href`)))
}

func tabsShareASession(v visit) {
	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.until(`!document.querySelector("textarea").focus()`)
	v.keys("# private")
	v.reload()
	v.until(valueOf("Code") + `.includes("# private") && !document.querySelector("textarea").focus()`)
	v.keys("!")
	v.until(`!` + showing("button", "Sign out") + `.click()`) // the field keeps the focus until it is removed
	v.sees("Sign in")
	v.until(`!JSON.stringify(sessionStorage).includes("private")`)

	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.enter("Code", "# private")
	ctx, closeTab := chromedp.NewContext(v.devTools())
	defer closeTab()
	v.must(chromedp.Do(ctx))
	v.run("token", "create", "colleague", "--role", "run")
	(&tab{v.site, chromium{ctx}}).signIn("colleague")
	closeTab()
	v.sees("colleague run")
	v.until(valueOf("Code") + `?.includes("private") === false`)

	// The cookie changes with no word to this tab, which must still not act under a name that it does not show.
	_, id := v.hold("print(1)")
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + id)
	v.until(`window.stale = ` + showing("button", "Approve"))
	evaluate[any](v.tab, withJSON(`fetch("web/session", {method: "POST", body: JSON.stringify({token: %s})}).then(() => stale.click())`, v.srv.Token))
	v.until(`!stale.ariaBusy && document.querySelector(".who")?.innerText.endsWith(" admin")`)
	if status := v.approval(id).Status; status != store.ApprovalPending {
		v.t.Errorf("the approval is %s", status)
	}
}

func playgroundRemembers(v visit) {
	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.enter("Profile", "strict")
	v.press("Params and standard input")
	v.enter("Params", `[3]`)
	v.enter("Standard input", "apples")
	v.play("def main(params):\n    return f'{params.n} {input()}'")
	v.sees("Params must be a JSON object")
	v.enter("Params", `{"n": 3}`)
	v.press("Run")
	v.sees("3 apples")
	v.until(`document.querySelector(".gutter").innerText === "1\n2"`)
	v.accessible()
	v.press("Open the record")
	v.sees("Params", "Standard input\napples")
	evaluate[any](v.tab, `history.back()`)
	v.until(valueOf("Profile") + ` === "strict"`)
	v.reload()
	v.press("Run")
	v.sees("3 apples")
	if run := v.shownRun(); run.Profile != "strict" {
		v.t.Errorf("after Back and a reload, the code ran under %s", run.Profile)
	}

	file := v.file("data.txt", "first")
	v.attach(file)
	v.enter("Params", "")
	v.play("print('it says', open('data.txt').read())")
	v.sees("it says first")
	v.must(os.WriteFile(file, []byte("second"), 0o600))
	v.must(os.Chtimes(file, time.Time{}, time.Now().Add(time.Hour)))
	v.press("Run")
	if _, refusesToRead := v.driver.(chromium); refusesToRead {
		v.sees("data.txt has been changed or removed on disk")
		v.lacks("The server is not answering")
		v.attach(file)
		v.press("Run")
	}
	v.sees("it says second")
}

func reloadIsExplained(v visit) {
	const why = "canceled because the page was reloaded"
	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.play("import time\nprint('so', 'far', sep='-', flush=True)\ntime.sleep(55)")
	v.sees("so-far")
	v.reload()
	v.sees("Canceled", why, "so-far")
	first := v.shownRun().ID

	v.press("Run")
	v.sees("Running", "so-far")
	v.press("Stop")
	v.sees("Canceled")
	v.reload()
	v.sees("Run the code to see")

	// As behind a proxy that buffers, the page is reloaded before it has heard of its run.
	evaluate[any](v.tab, `(real => window.fetch = async (path, options) => {
		const answer = await real(path, options);
		return options?.method === "POST" ? new Promise(() => window.held = answer) : answer;
	})(window.fetch), 0`)
	v.press("Run")
	v.until(`window.held`)
	v.reload()
	v.press("Run")
	v.sees("Canceled", why)
	if v.shownRun().ID == first {
		v.t.Error("the page shows the first run again")
	}
}

func runIsRepeated(v visit) {
	first := apitest.JSON[store.Run](v.srv.Client, 200, "POST /v1/runs", `{"profile": "api", "allow": [], "limits": {"timeout_ms": 20000}, "env": {"UNIT": "kg"}, "stdin": "7", "params": {"n": 6},
		"files": [{"path": "in/name", "content_base64": "ZmxvdXI=", "mode": "0755"}],
		"code": "import os\ndef main(p):\n    return f\"{p.n * int(input())} {os.environ['UNIT']} of {open('in/name').read()}\""}`)
	same := func(run store.Run) {
		v.t.Helper()
		if run.ID == first.ID || run.Sandbox.Policy != first.Sandbox.Policy || run.Request.Files[0].Mode != 0o755 {
			v.t.Errorf("%s ran under %+v, with %+v", run.ID, run.Request.Policy, run.Request.Files)
		}
	}
	v.signIn("builder")
	v.open(v.srv.URL + "/runs/" + first.ID)
	v.press("Run again")
	v.until(withJSON(`!location.href.includes(%s) && !document.querySelector("main[aria-busy]")`, first.ID))
	v.sees("42 kg of flour")
	same(v.shownRun())
	v.accessible()
	v.press("Edit again")
	v.enter("Standard input", "8")
	v.reload()
	v.sees("with its 1 input file, environment, lower limits, network rules")
	v.press("Run")
	v.sees("48 kg of flour")
	same(v.shownRun())
	v.accessible()
}

func outputIsATerminals(v visit) {
	const printed = "\x1b[31mred\x1b[0m plain\n 10%\r 50%\r100%\nlong line\r\x1b[Kshort\n名前\u3000👩\u200d💻 \u202eend\n"
	run := v.srv.Run(withJSON(`print("line\n" * 3000 + %s, end="")`, printed))
	v.signIn("builder")
	v.open(v.srv.URL + "/runs/" + run.ID)
	v.until(withJSON(`document.querySelector(".stream").textContent.endsWith(%s)`, "line\nred plain\n100%\nshort\n名前\u3000👩\u200d💻 U+202Eend\n"))
	v.until(`getComputedStyle(` + showing(".stream span", "red") + `).color !== getComputedStyle(document.querySelector(".stream")).color`)
	v.until(`(e => e.scrollTop > 0 && e.scrollTop + e.clientHeight >= e.scrollHeight - 2)(document.querySelector(".stream"))`)
	v.accessible()
	if got := v.download("Download"); got != strings.Repeat("line\n", 3000)+printed {
		v.t.Errorf("the download has %d bytes", len(got))
	}
}

func gatedRunUpdates(v visit) {
	v.signIn("builder")
	v.open(v.srv.URL + "/playground")
	v.enter("Profile", "held")
	before := len(v.srv.List("profile=held"))
	v.loseReply()
	v.play("print('after', 'the yes', flush=True)\nx = b'x' * (2 << 30)")
	v.sees("Trying again will not start it twice")
	v.press("Run")
	v.sees("This run waits for a person")
	if made := len(v.srv.List("profile=held")) - before; made != 1 {
		v.t.Errorf("%d runs were made", made)
	}
	v.srv.Call(200, "POST /v1/approvals/"+firstMatch(`apr_\w+`, evaluate[string](v.tab, showing("a", "Open the approval")+".href"))+"/approve", "")
	v.sees("after the yes", "Out of memory", "It was stopped at 512 MiB", "raise memory under [profiles.held]")
	v.accessible()
}

func runsAreCompared(v visit) {
	start := func(colour string) string {
		return apitest.JSON[store.Run](v.srv.Client, 200, "POST /v1/runs", withJSON(`{"limits": {"stdout_bytes": 100}, "stdin": %s, "code": %s}`, colour,
			"colour = input()\nprint('x' * 200 + colour + 'x' * 200)\nopen('paints.csv', 'w').write(f'name\\n{colour}\\n')")).ID
	}
	ochre, umber := start("ochre"), start("umber")
	v.signIn("finance")
	v.open(v.srv.URL + "/runs")
	v.enter("Search", "PAINTS.csv")
	v.until(`location.search.includes("PAINTS") && document.querySelectorAll("tbody tr").length === 2`)
	v.press(umber[len(umber)-6:])
	v.sees("It printed more than is kept")
	v.press("Compare")
	v.sees("Choose the other run")
	v.enter("Search", "ochre")
	v.press("Find")
	v.until(`location.search.includes("ochre") && document.querySelectorAll("tbody tr").length === 1`)
	v.accessible()
	v.press(ochre[len(ochre)-6:])
	v.sees("Not everything could be compared", "was cut, and what is missing may differ", "output paints.csv")
	v.until(`/2\s*ochre\s*2\s*umber/.test(` + showing("h3", "output paints.csv") + `.nextSibling.innerText)`)
	v.accessible()
	if shown := v.run("runs", "diff", ochre, umber); !strings.Contains(shown, "was cut") || !strings.Contains(shown, "+umber") {
		v.t.Errorf("the command line shows:\n%s", shown)
	}
	if listed := v.run("runs", "list", "--search", "Ochre"); !strings.Contains(listed, ochre) || strings.Contains(listed, umber) {
		v.t.Errorf("the command line finds:\n%s", listed)
	}

	v.srv.Call(204, "DELETE /v1/runs/"+ochre+"/contents", "")
	v.reload()
	v.sees("were erased")
	v.open(v.srv.URL + "/runs/" + ochre)
	v.sees("This run's contents were erased")
	v.lacks("printed nothing")
	v.accessible()
}
