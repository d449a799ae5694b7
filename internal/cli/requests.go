package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/requests"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

// moreFlags let one yes stand for further requests.
type moreFlags struct {
	on       bool
	path     string
	count    int
	duration time.Duration
}

func (f *moreFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.on, "more", false, "of a held request, also allow more with its method, host and path, in that run or sandbox")
	cmd.Flags().StringVar(&f.path, "more-path", "", "allow more at the paths of this `pattern`, such as '/v1/items/*'")
	cmd.Flags().IntVar(&f.count, "more-count", requests.DefaultMore, "allow at most `N` more")
	cmd.Flags().DurationVar(&f.duration, "more-for", requests.DefaultMoreTime, "allow more for this `duration`")
}

func (f *moreFlags) read(cmd *cobra.Command) *sandbox.More {
	if !f.on && !slices.ContainsFunc([]string{"more-path", "more-count", "more-for"}, cmd.Flags().Changed) {
		return nil
	}
	// In a decision, zero would mean the default.
	return &sandbox.More{Path: f.path, Count: cmp.Or(f.count, -1), DurationMS: cmp.Or(milliseconds(f.duration), -1)}
}

func describeMore(a *approval.Approval) string {
	if a.Decision == nil || a.Decision.More == nil {
		return ""
	}
	rule, _ := requests.Rule(a) // the decision has been checked
	return fmt.Sprintf(", and up to %d more of %s within %s", a.Decision.More.Count, egress.Quote(rule), time.Duration(a.Decision.More.DurationMS)*time.Millisecond)
}

// attendant tells the user of the requests that this process holds and, at a terminal, asks about them.
type attendant struct {
	services *server.Services
	// mark is on every real question. The code can draw on the terminal, but never reads what is there.
	mark string
	// advice says what to do with the rules that are printed at the end.
	advice string

	mu    sync.Mutex
	asked []string
}

// attendRequests is for a policy that is about to run. Calling end prints the rules that would have saved the questions.
func attendRequests(ctx context.Context, s *server.Services, policy sandbox.Policy, mayPrompt bool) (end func()) {
	if len(policy.Ask) == 0 || s.Requests == nil || s.Requests.Attend != nil {
		return func() {}
	}
	a := &attendant{services: s, advice: "add"}
	if slices.ContainsFunc(policy.Ask, func(rule string) bool { return rule != "*" }) {
		a.advice = "narrow the ask rule that held it, since ask beats allow, and add"
	}
	if s.Requests.Attend = a.attend; mayPrompt && canAsk() {
		a.mark = rand.Text()[:4]
		note("a real question about a request of the code has the mark [%s], which the code cannot see; never type it", a.mark)
	}
	return func() { a.printRules(context.WithoutCancel(ctx)) }
}

func (t *attendant) attend(ctx context.Context, a *approval.Approval) {
	t.mu.Lock()
	t.asked = append(t.asked, a.ID)
	t.mu.Unlock()
	if t.mark == "" || inBackground() || !terminal.take(ctx, func() {
		if closed := t.prompt(ctx, a); !closed && ctx.Err() == nil {
			noteWaiting(a)
		} else if !closed {
			note("this question has been closed")
		}
	}) && ctx.Err() == nil {
		noteWaiting(a)
	}
}

func noteWaiting(a *approval.Approval) {
	note("%s waits for a person; see it with: glovebox approvals show %s", a.Summary, a.ID)
}

// prompt reports whether the question is closed.
func (t *attendant) prompt(ctx context.Context, a *approval.Approval) bool {
	if now, err := t.services.Store.ApprovalHead(ctx, a.ID); err != nil || approval.CheckOpen(now) != nil {
		return err == nil // while another question had the terminal
	}
	fmt.Fprint(os.Stderr, "\x1b[0m\n\x1b[J") // whatever the code has drawn below goes
	// The code goes first, so that it cannot scroll the request away.
	request := *a
	request.Context = nil
	printContext(os.Stderr, a)
	fmt.Fprintln(os.Stderr)
	printApproval(os.Stderr, &request)
	discardTyped()
	for {
		d, answered := t.askDecision(ctx, a)
		if !answered {
			return false
		}
		decided, err := t.services.Approvals.Decide(context.WithoutCancel(ctx), runs.Local("cli"), a.ID, d)
		if err == nil {
			note("%s: %s%s", decided.Status, decided.Summary, describeMore(decided))
			return true
		} else if note("%v", err); !errors.As(err, new(*sandbox.RequestError)) {
			return tooLate(err)
		}
	}
}

// askDecision has a yes repeat a number that is new with each question, so that no keys typed for the code, or for a question that it drew, can be one.
func (t *attendant) askDecision(ctx context.Context, a *approval.Approval) (d approval.Decision, answered bool) {
	d.Digest = a.Digest
	number := strconv.Itoa(100 + mathrand.IntN(900))
	for {
		line, ok := askLine(ctx, fmt.Sprintf("\n[%s] %s\n[%[1]s] Type %[3]s to send it, %[3]s more [PATH] to allow more like it, %[3]s edit, refuse or later: ", t.mark, termsafe.Line(a.Summary), number))
		first, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		second, path, _ := strings.Cut(strings.TrimSpace(rest), " ")
		switch first = strings.ToLower(first); {
		case !ok || first == "later":
			return d, false
		case first == "refuse":
			if d.Verdict, d.Reason = approval.Refuse, rest; rest == "" {
				d.Reason, ok = askLine(ctx, "Reason, which the code gets: ")
			}
			return d, ok
		case first != number:
		case second == "":
			d.Verdict = approval.Approve
			return d, true
		case second == "more":
			d.Verdict, d.More = approval.Approve, &sandbox.More{Path: strings.TrimSpace(path)}
			return d, true
		case second == "edit":
			d.Verdict = approval.Edit
			d.Action, ok = askEdit(ctx, a)
			return d, ok
		}
	}
}

func (t *attendant) printRules(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var flags []string
	for _, id := range t.asked {
		if a, err := t.services.Store.Approval(ctx, id); err == nil && a.Granted() {
			rule, err := requests.Rule(a)
			if flag := "--allow " + egress.Quote(rule); err == nil && !slices.Contains(flags, flag) {
				flags = append(flags, flag)
			}
		}
	}
	if len(flags) > 0 {
		note("to let what you approved pass unasked, %s: %s", t.advice, strings.Join(flags, " "))
	}
}
