//go:build linux

package main

import (
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/sandbox"
)

// waits returns the output of a command that must end waiting for a person.
func (b *tab) waits(args ...string) string {
	b.t.Helper()
	cmd := b.command(args...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 3 {
		b.t.Fatalf("glovebox %s: %v: %s", args, cmd.ProcessState, out)
	}
	return string(out)
}

// hold starts a run on the command line, and returns its id and that of its approval.
func (b *tab) hold(code string, args ...string) (run, approval string) {
	out := b.waits(append([]string{"run", "--profile", "held", "--json", "-c", code}, args...)...)
	return firstMatch(`run_\w+`, out), firstMatch(`apr_\w+`, out)
}

// ask starts a workflow of one approval node with these settings, and returns the approval's id.
func (b *tab) ask(settings, input string) string {
	return firstMatch(`apr_\w+`, b.waits("flow", "run", "--json", "--input", input, b.file("ask.json", `{
		"nodes": [{"id": "a", "type": "textInput", "data": {"label": "In"}}, {"id": "b", "type": "approval", "data": {"label": "Ask", `+settings+`}}],
		"edges": [{"source": "a", "target": "b"}]}`)))
}

func (v visit) approval(id string) store.Approval {
	return apitest.JSON[store.Approval](v.srv.Client, 200, "GET /v1/approvals/"+id, "")
}

// notified returns the link that the webhook was sent for an approval.
func (v visit) notified(id string) string {
	for {
		select {
		case notice := <-v.notices:
			if link := firstMatch(`http://[\d.:]+/approvals/`+id+`\?key=\w+`, notice); link != "" {
				return link
			}
		case <-time.After(browserPatience):
			v.t.Fatal("no notification came for " + id)
		}
	}
}

func phoneDecides(v visit) {
	v.phone()
	v.signIn("finance")
	good, approval := v.hold("print(6 * 7)  # " + strings.Repeat("wide", 50))
	v.until(withJSON(`document.querySelector(%s)`, `a[href$="`+approval+`"]`)) // with no reload
	v.accessible()
	v.press("Run 1 line")
	v.sees("What will happen", "print(6 * 7)", "operator", "Expires")
	v.accessible()
	v.press("Approve")
	v.sees("Approved by finance")
	if run := v.srv.Wait(good); run.Stdout != "42\n" {
		v.t.Errorf("the approved run is %s, and printed %q", run.Status, run.Stdout)
	}

	bad, approval := v.hold("print('a\u200bb')  # \u202egpj.exe\U000E0041")
	v.open(v.srv.URL + "/approvals/" + approval)
	v.sees("invisible or change the direction", "U+200B", "U+202E", "U+E0041")
	v.until(`!/[\u200b\u202e\u{e0041}]/u.test(document.body.textContent)`)
	v.inReach("Refuse")
	v.press("Refuse")
	v.enter("Reason", "  \n")
	v.press("Refuse")
	v.sees("Say why")
	v.enter("Reason", "It hides something")
	v.accessible()
	v.press("Refuse")
	v.sees("Refused by finance", "It hides something")
	if run := v.srv.Wait(bad); run.Status != sandbox.StatusRefused || run.Stdout != "" {
		v.t.Errorf("the refused run is %s, and printed %q", run.Status, run.Stdout)
	}
}

func reviewersLinks(v visit) {
	id := v.ask(`"text": "Send the invoice"`, `{}`)
	link := v.notified(id)
	late := v.ask(`"text": "Too late", "approvalExpires": "1s"`, `{}`)
	lateLink := v.notified(late)
	for _, wrong := range []string{link[:len(link)-1], strings.Replace(link, id, late, 1)} {
		v.open(wrong)
		v.sees("This link is wrong")
	}
	v.open(link)
	v.sees("Send the invoice")
	if status, runs := v.approval(id).Status, v.call("GET", "v1/runs", ""); status != store.ApprovalPending || runs != 401 {
		v.t.Errorf("opening the link left the approval %s, and the list of runs at %d", status, runs)
	}
	v.press("Approve")
	v.sees("Approved by link sent to")
	v.open(link)
	v.sees("This link has been used")
	v.open(lateLink)
	v.sees("This link has expired")
	v.accessible()
}

func stalePageCannotApprove(v visit) {
	run, id := v.hold("print('asked')")
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + id)
	for body, want := range map[string]int{`{"verdict": "approve"}`: 422, `{"verdict": "approve", "digest": "sha256:other"}`: 409} {
		if status := v.call("POST", "web/reviews/"+id, body); status != want {
			v.t.Errorf("%s got %d, want %d", body, status, want)
		}
	}
	// The page soon closes itself, so the button is kept, as in a tab that slept.
	v.until(`window.stale = ` + showing("button", "Approve"))
	v.run("approvals", "edit", id, "--code", v.file("new.py", "print('changed')"))
	v.until(`!stale.click()`)
	v.until(`!stale.ariaBusy`)
	v.sees("Approved with edits by operator")
	if out, by := v.srv.Wait(run).Stdout, v.approval(id).Decision.By.Name; out != "changed\n" || by != "operator" {
		v.t.Errorf("the run printed %q, on the word of %s", out, by)
	}
}

func listIsEdited(v visit) {
	id := v.ask(`"items": "$In.rows"`, `{"rows": [{"account": 9007199254740993, "amount": 10.5}, {"account": 2, "amount": 20}, {"account": 3, "amount": 30}]}`)
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + id)
	v.sees("9007199254740993", "Total amount\n60.5", "Approve all 3")
	v.press("Edit")
	v.tick("Keep item 2")
	v.press("3 · 30")
	v.enter("Amount", "thirty")
	v.sees("Amount must be a number")
	v.enter("Amount", "25")
	v.until(showing("button", "Approve with these changes"))                             // so that it does not change colour under axe
	v.until(`document.querySelector("del").textContent === '{"account":2,"amount":20}'`) // and not as a change into item 3
	v.accessible()
	v.press("Approve with these changes")
	v.sees("Approved with edits", "Total amount\n35.5")
	if got, want := string(v.approval(id).Edit), `[{"account":9007199254740993,"amount":10.5},{"account":3,"amount":25}]`; got != want {
		v.t.Errorf("approved %s, want %s", got, want)
	}
}
