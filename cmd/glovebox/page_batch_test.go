//go:build linux

package main

import (
	"os"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
)

// flowFile returns the path of a workflow in testdata/page, with its texts replaced in pairs, and SHOP by the shop.
func (v visit) flowFile(name string, pairs ...string) string {
	source, err := os.ReadFile("testdata/page/" + name + ".json")
	v.must(err)
	return v.file(name+".json", strings.NewReplacer(append(pairs, "SHOP", v.shop.host)...).Replace(string(source)))
}

// askToPay returns the id of the approval of a request for each row, and that of the workflow run.
func (v visit) askToPay(rows string, pairs ...string) (approval, run string) {
	out := v.waits("flow", "run", v.flowFile("payments", pairs...), "--json", "--allow", "127.0.0.1", "--input", `{"rows": [`+rows+`]}`)
	return firstMatch(`apr_\w+`, out), firstMatch(`flow_\w+`, out)
}

func batchIsEdited(v visit) {
	id, _ := v.askToPay(`{"order": "A-1041", "amount": 59.9, "currency": "EUR"}, {"order": "A-1057", "amount": 216.0, "currency": "EUR"}, {"order": "A-1102", "amount": 75.25, "currency": "EUR"}`)
	broken := strings.Replace(v.run("approvals", "show", id, "--action"), "216.0", "200,50", 1)
	if out, err := v.command("approvals", "edit", id, "--text", broken).CombinedOutput(); err == nil || !strings.Contains(string(out), `request 2 is not valid JSON at the field "amount"`) {
		v.t.Errorf("the command line took a broken body: %v: %s", err, out)
	}
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + id)
	v.sees("351.15 EUR")
	v.inReach("Approve all 3")
	v.accessible()
	v.press("Edit")
	for _, item := range []string{"1", "2", "3"} {
		v.tick("Keep item " + item)
	}
	v.sees("It leaves every item out")
	v.tick("Keep item 1")
	v.tick("Keep item 2")
	v.inReach("Approve with these changes")
	v.keys("\r") // on the tick box, while the edit could be sent
	v.press("A-1057")
	v.enter("Amount", "200,50")
	v.sees(`Item 2: Amount must be a number, such as 200.50, and "200,50" is not one`)
	v.until(`!` + showing("button", "Approve with these changes"))
	v.enter("Amount", "200.50")
	v.sees("New total: 2 items · amount 260.40 EUR")
	v.inReach("Approve with these changes")
	v.enter("Note for the record", "Restocking fee")
	v.accessible()
	if status := v.approval(id).Status; status != store.ApprovalPending {
		v.t.Fatalf("before the button was pressed, the approval was %s", status)
	}
	v.press("Approve with these changes")
	v.sees("Approved with edits by finance", "The workflow ended well")
	v.until(`document.querySelectorAll(".outcomes .badge.good").length === 2`)
	v.accessible()
	v.shopGot(`POST /pay  {"order":"A-1041","amount":59.9,"currency":"EUR"}`, `POST /pay  {"order":"A-1057","amount":200.50,"currency":"EUR"}`)

	v.open(v.srv.URL + "/approvals?all")
	v.until(`/2 items · amount 260.40 EUR.*asked: 3 items.*Approved with edits by finance.*Restocking fee/s.test(document.querySelector(".inbox li").innerText)`)
	v.press("What the edit changed")
	v.until(showing(".added", "200.50"))
	v.accessible()
}

func formIsEdited(v visit) {
	id, _ := v.askToPay(`{"amount": 5}`, `-H 'Content-Type: application/json' -d '$item'`, `-d 'to=a+b&amount=$item.amount&note=x'`)
	v.open(v.notified(id))
	v.press("Edit")
	v.press("a b")
	v.enter("Amount", "4,50")
	v.sees(`"amount" must stay a number`)
	v.enter("Amount", "4.50")
	v.enter("Note", "fee & tax")
	v.sees("New total: 1 item · amount 4.50")
	v.press("Approve with these changes")
	v.sees("Sent once, and answered with 200", "The workflow ended well") // which a used link still tells
	v.shopGot("POST /pay  to=a+b&amount=4.50&note=fee%20%26%20tax")
}

func outcomesAreShown(v visit) {
	noGreen := func(within string) { v.until(withJSON(`!document.querySelector(%s).querySelector(".good")`, within)) }
	down, _ := v.askToPay(`{"amount": 1}, {"amount": 2}`, "SHOP", "127.0.0.1:1")
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + down)
	v.press("Approve all 2")
	v.sees("Approved by finance", "The workflow failed", "refused")
	v.until(showing(".heading .badge.bad", "Not sent"))
	noGreen("main")

	half, _ := v.askToPay(`{"amount": 1}, {"amount": 2, "note": "declined"}, {"amount": 3}`)
	v.open(v.notified(half))
	v.press("Approve all 3")
	v.until(`[...document.querySelectorAll(".outcomes .badge")].map(e => e.textContent).join() === "Sent,Failed with 402,Not sent"`)
	v.sees("The workflow failed")
	noGreen(".heading")
	v.accessible()

	last, _ := v.askToPay(`{"amount": 2, "note": "declined"}`)
	v.open(v.srv.URL + "/approvals/" + last)
	v.press("Approve")
	v.until(showing(".heading .badge.bad", "Failed with 402"))
	v.open(v.srv.URL + "/approvals?all")
	for _, id := range []string{down, half, last} {
		v.until(withJSON(`document.querySelector(%s)`, `a[href$="`+id+`"] .badge.bad`))
	}
	v.accessible()
}

func totalsAreRight(v visit) {
	id := v.ask(`"items": "$In.rows"`, `{"rows": [
		{"beneficiary": "Schneider Maschinenbau", "amount": 135.15, "Currency": "EUR", "quantity": 2, "account_number": 12345678, "purpose": "Reimbursement"},
		{"beneficiary": "Northern Transport", "amount": "1,240.00", "Currency": "EUR", "quantity": 1, "account_number": 87654321, "purpose": "Subscription"},
		{"beneficiary": "Atlantic Instruments", "amount": 50, "currency_code": "USD", "quantity": 4, "account_number": 11112222, "purpose": "Maintenance"},
		{"beneficiary": "Western Laboratories", "amount": "1,240", "currency_code": "USD", "quantity": 1, "account_number": 33334444, "purpose": "Calibration"}]}`)
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + id)
	v.sees("Total amount\n1375.15 EUR\n", "Total amount\n50 USD + ?\n", "Total quantity\n8\n", `1 value that could not be read as a number: "1,240"`)
	v.lacks("Total account_number")
	v.until(`[...document.querySelectorAll(".table")].every(e => e.scrollWidth <= e.clientWidth)`) // no column is out of sight
	v.until(`[...document.querySelectorAll("td .text, th")].filter(e => !e.textContent.includes(" ")).every(e => {
		const range = document.createRange();
		range.selectNodeContents(e);
		return range.getClientRects().length <= 1; // the word is on one line
	})`)
	v.accessible()
	if shown := v.run("approvals", "show", id); !strings.Contains(shown, "1375.15 EUR") || !strings.Contains(shown, `could not be read: "1,240"`) {
		v.t.Errorf("the command line shows:\n%s", shown)
	}
}

func heldFilesOpen(v visit) {
	_, id := v.hold("import helper", "--file", v.file("helper.py", "print('from the\u202e helper')\n"))
	v.open(v.notified(id)) // a link is enough
	v.press("helper.py")
	v.sees("print('from theU+202E helper')")
	v.accessible()
	if got := v.download("Download"); got != "print('from the\u202e helper')\n" {
		v.t.Errorf("the download holds %q", got)
	}
	if status := v.call("GET", "web/reviews/"+id+"/file?path=helper.py", ""); status != 401 {
		v.t.Errorf("with no key, the file got %d", status)
	}
}

func cutOffIsExplained(v visit) {
	cmd := v.command("flow", "run", v.flowFile("payments", `"requireApproval": true, `, ""), "--profile", "api", "--input", `{"rows": [{"amount": 1}, {"amount": 2, "note": "slow"}, {"amount": 3}]}`)
	v.must(cmd.Start())
	v.shop.await(v.t, 2)
	v.must(cmd.Process.Kill())
	_ = cmd.Wait()
	v.signIn("finance")
	v.press("Pay was cut off")
	v.sees("cannot tell whether this took effect", `"note":"slow"`, "The 1 request before it was sent", "Check with the other side first")
	v.lacks(`"repeat"`)
	if shown := v.run("approvals", "show", firstMatch(`apr_\w+`, evaluate[string](v.tab, `location.href`))); !strings.Contains(shown, "Ask the other side first") {
		v.t.Errorf("the command line shows:\n%s", shown)
	}
	v.inReach("Stop the workflow")
	v.accessible()
	v.press("It did happen: go on")
	v.sees("The reviewer found that it had happened", "The workflow ended well")
	v.shopGot(`POST /pay  {"amount":1}`, `POST /pay  {"amount":2,"note":"slow"}`, `POST /pay  {"amount":3}`)
}
