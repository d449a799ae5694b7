package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

// projectSandbox is the one sandbox that works on the Project. It starts at the first call, and again after it has ended.
type projectSandbox struct {
	mu sync.Mutex
	id string
}

// enterProject gives a call that sandbox.
func (t *tools) enterProject(ctx context.Context, in *arguments) error {
	t.project.mu.Lock()
	defer t.project.mu.Unlock()
	if in.Sandbox = t.project.id; in.Sandbox != "" {
		if b, err := t.Sandboxes.Get(ctx, t.caller, in.Sandbox); err == nil && b.Status != store.SandboxEnded {
			return nil
		}
		in.warnings = append(in.warnings, "the sandbox had ended and was started again: the files are as you left them, and its processes are gone")
	}
	req, err := t.request(in)
	if err != nil {
		return err
	}
	req.OnPhase, req.Stdout = nil, nil
	created, err := t.Sandboxes.Create(context.WithoutCancel(ctx), t.caller, req, sandboxes.Setup{})
	if err != nil {
		return err
	}
	t.Project.Begin(created.ID)
	t.project.id, in.Sandbox = created.ID, created.ID
	return nil
}

// projectTools are the coding tools, without the argument that names a sandbox, and the way to hand their work in.
func (t *tools) projectTools(list, get tool) (offered []tool) {
	list.required, list.description = 1, "List a folder of the project, or its top."
	get.arguments, get.required, get.description = []string{"sandbox", "path", "first_line", "last_line"}, 2, "Show a text file or an image of the project."
	rename := strings.NewReplacer("a kept sandbox's file", "a file of the project", "a kept sandbox", "the project's sandbox",
		"pip, npm and git reach only the hosts that run_code lists.", t.describeNetwork())
	for _, one := range slices.Concat([]tool{list, get}, t.workTools()) {
		do := one.do
		one.arguments, one.required, one.description = one.arguments[1:], one.required-1, rename.Replace(one.description)
		one.do = func(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
			if err := t.enterProject(ctx, in); err != nil {
				return nil, err
			}
			return do(ctx, in)
		}
		if one.name == "run_command" {
			one.description += fmt.Sprintf(" It starts in %s, a private view of the user's project.", t.workspace()) + t.describeHidden()
		}
		offered = append(offered, one)
	}
	what := map[changes.Mode]string{
		changes.Review: "Submit all that you have changed in the project to the user, who decides what reaches the real folder. Until then nothing does. " +
			"You can go on working, and a later call replaces a submission that still waits. With no new change, it tells you what was decided.",
		changes.Direct: "Apply all that you have changed to the user's real folder. Until then nothing reaches it.",
	}[t.Project.Mode()]
	if what == "" {
		return offered
	}
	return append(offered, tool{name: "submit_changes", do: t.submitChanges, arguments: []string{"summary"}, description: what})
}

func (t *tools) describeHidden() string {
	hidden := t.Project.Hidden()
	if len(hidden) == 0 {
		return ""
	}
	return " Hidden, as they may hold secrets: " + termsafe.Line(strings.Join(hidden[:min(len(hidden), 10)], ", ")) + "."
}

const maxSummary = 4000

func (t *tools) submitChanges(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	if len(in.Summary) > maxSummary {
		return nil, spec.Invalid("summary", "is over %d bytes", maxSummary)
	}
	var o changes.SubmitOptions
	if in.Summary != "" {
		o.Context = map[string]any{"the agent says": in.Summary}
	}
	done, err := t.Project.Submit(ctx, o)
	if errors.Is(err, changes.ErrTooLarge) {
		return nil, &sandbox.RefusedError{Cause: err.Error(), Fix: "nothing was submitted; remove what does not belong, or add it to .gitignore"}
	} else if err != nil {
		return nil, err
	}
	var lines []string
	if done.Previous != nil && (done.Previous.Status != store.ApprovalPending || done.Repeated) {
		lines = append(lines, "Your last submission "+describeDecision(done.Previous))
	}
	summary := changeset.Summary(done.Review.Changes)
	switch {
	case done.Outcome != nil:
		told := changes.Describe(changeset.Applied, *done.Outcome)
		lines = append(append(lines, told.Summary+"."), told.Details...)
	case done.Repeated || done.Approval == nil:
		return answer(modeltext.Cut(strings.Join(append(lines, "There is no new change to submit."), "\n"))), nil
	default:
		lines = append(lines, fmt.Sprintf("Submitted: %s. Tell the user to review it %s.", summary, t.whereToReview(done.Approval.ID)))
	}
	for _, item := range slices.Concat(done.Review.Changes, done.Review.LeftOut) {
		line := item.Kind + " " + termsafe.Line(item.Path)
		if item.LeftOut != "" && (done.Outcome == nil || item.LeftOut != changeset.Ignored) {
			line += " (left out: " + item.LeftOut + ")"
		}
		lines = append(lines, line)
	}
	return answer(modeltext.Cut(strings.Join(lines, "\n"))), nil
}

func describeDecision(a *approval.Approval) string {
	if a.Decision == nil {
		return "still waits for the user, as " + a.ID + "."
	}
	text := "was " + map[bool]string{true: "approved in part", false: string(a.Status)}[a.Status == store.ApprovalEdited]
	if a.Decision.Reason != "" {
		text += ": " + a.Decision.Reason
	}
	if a.Outcome != nil {
		text += ". " + strings.Join(append([]string{a.Outcome.Summary}, a.Outcome.Details...), "; ")
	}
	return text + "."
}
