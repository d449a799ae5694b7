//go:build linux

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// The steps in the life of a held request.
const (
	crashInBody     = "in-body"
	crashWaiting    = "waiting"
	crashApproved   = "approved"
	crashUnanswered = "unanswered"
	crashAnswered   = "answered"
)

// crashVictim is code whose request has come as far as a step, and stays there.
type crashVictim struct {
	step, path, run string
	// kept is the route of its sandbox, if it is a command.
	kept string
	host *outside
}

// crashDesk also asks about a host that does not answer.
type crashDesk struct {
	*desk
	silent *outside
}

// bring starts a queued run or a command, and takes its request to a step.
func (d crashDesk) bring(round, step string, asCommand bool) crashVictim {
	v := crashVictim{step: step, path: "/" + round + "/" + step, host: d.host}
	if step == crashUnanswered {
		v.host = d.silent
	}
	code := deskClient + fmt.Sprintf("send('POST', %q); stay(%[1]q)", v.host.URL+v.path)
	if step == crashInBody {
		code = deskClient + fmt.Sprintf("send_half(%q)", v.host.URL+v.path)
	}
	if asCommand {
		v.kept = d.keep("")
		v.run = d.background(v.kept, code)
	} else {
		v.run = d.app.Start(code)
	}
	if step != crashInBody {
		d.question(v.path)
	}
	switch step {
	case crashApproved:
		d.app.Call(200, "POST "+v.kept+"/pause", "")
		d.decide(v.path, "approve", "")
	case crashUnanswered, crashAnswered:
		d.decide(v.path, "approve", "")
	}
	if sign := map[string]string{crashInBody: v.path + "/reached", crashUnanswered: v.path, crashAnswered: v.path + "/reached"}[step]; sign != "" {
		apitest.Until(d.t, sign, func() bool { return v.host.count(sign) == 1 })
	}
	return v
}

// bringAll has a victim at each step. Only a kept sandbox can be paused.
func (d crashDesk) bringAll(round string) (all []crashVictim) {
	for _, step := range []string{crashInBody, crashWaiting, crashApproved, crashUnanswered, crashAnswered} {
		all = append(all, d.bring(round, step, step == crashApproved))
	}
	return all
}

// state says how often the host has had a victim's request, and what the approvals of that say.
func (d crashDesk) state(v crashVictim) string {
	state := fmt.Sprint(v.host.count(v.path), " sent")
	for _, a := range d.approvals(v.path) {
		if state += ", " + string(a.Status); a.Outcome != nil {
			state += " " + a.Outcome.Status
		}
	}
	return state
}

var crashLeaves = map[string]string{
	crashInBody:     "0 sent",
	crashWaiting:    "0 sent, withdrawn",
	crashApproved:   "0 sent, approved not_sent",
	crashUnanswered: "1 sent, approved may_have_been_sent",
	crashAnswered:   "1 sent, approved sent",
}

// check sees that a victim has ended, that no yes can be added, and what it has left.
func (d crashDesk) check(v crashVictim, status, want string) {
	d.t.Helper()
	if run := d.app.Wait(v.run); string(run.Status) != status {
		d.t.Errorf("%s: the run is %s, want %s", v.path, run.Status, status)
	}
	apitest.Until(d.t, "the question about "+v.path+" to close", func() bool { return !strings.Contains(d.state(v), "pending") })
	for _, a := range d.approvals(v.path) {
		d.reviewer.Call(409, "POST /v1/approvals/"+a.ID+"/approve", "")
	}
	if got := d.state(v); got != want {
		d.t.Errorf("%s: got %q, want %q", v.path, got, want)
	}
}

func TestNoKillSendsARequestTwiceOrWithoutAYes(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		t.Parallel()
		silent := newOutside(t)
		rules := fmt.Sprintf("allow = [\"read HOST\"]\nask = [\"POST HOST\", \"POST %s\"]\n", strings.TrimPrefix(silent.URL, "http://"))
		d := crashDesk{newDesk(t, o, rules).start(), silent}

		first := d.bringAll("server")
		_ = d.server.stop(syscall.SIGKILL)
		d.start()
		for _, v := range first {
			d.check(v, "interrupted", crashLeaves[v.step])
		}

		for _, v := range d.bringAll("canceled") {
			if v.kept != "" {
				d.app.Call(204, "DELETE "+v.kept, "")
			} else {
				d.app.Call(200, "POST /v1/runs/"+v.run+"/cancel", "")
			}
			d.check(v, "canceled", crashLeaves[v.step])
		}
		d.killClients()
		d.cancelCells()

		for _, v := range first { // by now the queue has had time to repeat a run, if it would
			d.check(v, "interrupted", crashLeaves[v.step])
		}
		d.run("audit", "verify")
	})
}

// killClients kills only the process that sent the request. Its sandbox lives on, where a retry could take the answer.
func (d crashDesk) killClients() {
	for _, step := range []string{crashInBody, crashWaiting, crashUnanswered, crashAnswered} {
		v, want := d.bring("client", step, true), crashLeaves[step]
		d.app.Call(204, "POST "+v.kept+"/commands/"+v.run+"/signal", `{"signal": "KILL"}`)
		d.app.Wait(v.run)
		switch step {
		case crashWaiting:
			d.decide(v.path, "approve", "")
			want = crashLeaves[crashApproved]
		case crashUnanswered:
			d.silent.open()
			want = crashLeaves[crashAnswered]
			apitest.Until(d.t, "the host's answer to be recorded", func() bool { return d.state(v) == want })
		}
		d.expect(d.call("POST "+v.kept+"/runs", apitest.Code(d.code("GET "+v.path+"/alive")))(), "GET "+v.path+"/alive allowed 200")
		d.app.Call(204, "DELETE "+v.kept, "")
		d.check(v, "error", want)
	}
}

// cancelCells cancels cells whose connection stays open in the interpreter, so the proxy sees no client hang up.
func (d crashDesk) cancelCells() {
	kept := d.keep("")
	for _, step := range []string{crashWaiting, crashApproved} {
		v := crashVictim{step: step, path: "/cell/" + step, host: d.host}
		code := deskClient + fmt.Sprintf("c = proxy(); c.request('POST', %q); import select; select.select([c.sock], [], [])", d.host.URL+v.path)
		d.call("POST "+kept+"/runs", apitest.Code(code))
		question := d.question(v.path)
		v.run = d.approval(question).Owner.Step
		if step == crashApproved {
			d.app.Call(200, "POST "+kept+"/pause", "")
			d.decide(v.path, "approve", "")
		}
		canceled := d.call("POST /v1/runs/"+v.run+"/cancel", "")
		apitest.Until(d.t, "the cancel", func() bool { return d.audited("run.cancel_asked", v.run) > 0 })
		d.app.Call(200, "POST "+kept+"/resume", "")
		canceled()
		d.check(v, "canceled", crashLeaves[step])
		// This cell waits for whatever the proxy answers on that connection.
		if run := d.call("POST "+kept+"/runs", apitest.Code("print(c.getresponse().read())"))(); !strings.Contains(run.Stdout, "glovebox: ") {
			d.t.Errorf("%s: the canceled cell's request got %s%s", step, run.Stdout, run.Stderr)
		}
		d.check(v, "canceled", crashLeaves[step])
	}
}
