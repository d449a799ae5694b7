package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/termsafe"
)

func approvalsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "Review and decide what waits for a person",
		Long: `Review and decide what waits for a person. A decision continues the waiting work:
in the server if one runs, and otherwise here. The exit status is 0 when the
decision counted, however that work then ends.`,
	}
	cmd.AddCommand(approvalsListCommand(a), approvalsShowCommand(a),
		decideCommand(a, approval.Approve, "Approve exactly the action that was asked"),
		decideCommand(a, approval.Edit, "Approve another action in its place"),
		decideCommand(a, approval.Refuse, "Refuse the action"))
	return cmd
}

func approvalsListCommand(a *app) *cobra.Command {
	var asJSON, all bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the approvals that wait, newest first", Args: cobra.NoArgs,
		RunE: withServices(a, func(ctx context.Context, s *server.Services, _ []string) error {
			filter := store.ApprovalFilter{Status: store.ApprovalPending, Limit: 1 << 30}
			if all {
				filter.Status = ""
			}
			if err := catchUp(ctx, s); err != nil {
				return err
			}
			list, _, err := s.Approvals.List(ctx, runs.Local("cli"), filter)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(list)
			case len(list) == 0 && all:
				note("there are no approvals")
				return nil
			case len(list) == 0:
				note("nothing waits for approval")
				return nil
			}
			rows := [][]string{{"ID", "STATUS", "ASKED BY", "EXPIRES", "SUMMARY"}}
			for _, item := range list {
				rows = append(rows, []string{item.ID, string(item.Status), item.AskedBy.Name, when(item.ExpiresAt), listedSummary(item)})
			}
			return printTable(rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print them as one JSON array")
	cmd.Flags().BoolVar(&all, "all", false, "list the closed ones too")
	return cmd
}

// listedSummary has the totals of what was approved, who decided and why, and what came of it.
func listedSummary(a *approval.Approval) string {
	summary, tally := a.Summary, a.ApprovalTally
	if a.Status == store.ApprovalEdited {
		tally = a.Decision.ApprovalTally
	}
	if tally.Count > 0 {
		summary += " (" + approval.Totals(tally) + ")"
	}
	if d := a.Decision; d != nil {
		summary += strings.TrimSuffix(fmt.Sprintf("; by %s: %.200s", d.By.Name, d.Reason), ": ")
	}
	if a.Outcome != nil {
		summary += "; " + a.Outcome.Summary
	}
	return summary
}

func approvalsShowCommand(a *app) *cobra.Command {
	var asJSON, editable, patch bool
	var choice choiceFlags
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show exactly what will happen, and the data that led here", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			shown, err := findApproval(ctx, s, args[0])
			switch {
			case err != nil:
				return err
			case patch:
				return printPatch(s, shown, &choice)
			case choice.given():
				return errors.New("--include and --exclude go with --patch, or with approve")
			case asJSON:
				return printJSON(shown)
			case !editable:
				printApproval(os.Stdout, shown)
				return nil
			}
			text, isText := approval.Text(shown.Action)
			if !isText {
				text = approval.Indent(shown.Action)
			}
			if isTerminal(os.Stdout) {
				text = termsafe.Text(text)
			}
			_, err = io.WriteString(os.Stdout, text+"\n")
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print it as one JSON document")
	cmd.Flags().BoolVar(&editable, "action", false, "print the action alone, in the form that edit reads")
	cmd.Flags().BoolVar(&patch, "patch", false, "print changes to a project as a patch for git apply")
	choice.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "action", "patch")
	return cmd
}

// catchUp does what a server would have done by now: it expires what is
// overdue, and tries again the notices that were not delivered.
func catchUp(ctx context.Context, s *server.Services) error {
	expired, err := s.Approvals.Expire(ctx)
	for _, a := range expired {
		note("approval %s of %s has expired, which counts as a refusal", a.ID, a.Owner.ID)
		if a.Owner.Kind == flow.ApprovalOwner {
			err = errors.Join(err, s.Flows.Advance(ctx, a.Owner.ID))
		}
	}
	if len(expired) > 0 {
		err = errors.Join(err, s.Changes.Recover(ctx))
	}
	return errors.Join(err, s.Requests.Recover(ctx), s.Approvals.Resend(ctx))
}

func findApproval(ctx context.Context, s *server.Services, id string) (*approval.Approval, error) {
	if err := catchUp(ctx, s); err != nil {
		return nil, err
	}
	found, err := s.Approvals.Get(ctx, runs.Local("cli"), strings.TrimSpace(id))
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w; `glovebox approvals list` shows those that wait", err)
	}
	return found, err
}

func decideCommand(a *app, verdict approval.Verdict, short string) *cobra.Command {
	d, edit, choice, more := approval.Decision{Verdict: verdict}, editFlags{}, choiceFlags{}, moreFlags{}
	cmd := &cobra.Command{Use: string(verdict) + " ID", Short: short, Args: exactly(1)}
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
		asked, err := findApproval(ctx, s, args[0])
		if err == nil && verdict == approval.Edit {
			d.Action, err = edit.read(cmd, asked)
		} else if err == nil && choice.given() {
			var chosen []spec.Change
			chosen, err = choice.choose(asked)
			d.Verdict = approval.Edit
			d.Action, _ = json.Marshal(chosen) // texts always encode
		}
		if err != nil {
			return err
		}
		d.More = more.read(cmd)
		decided, err := s.Approvals.Decide(ctx, runs.Local("cli"), asked.ID, d)
		if err != nil {
			return err
		}
		note("%s: %s%s", decided.Status, decided.Summary, describeMore(decided))
		if err := continueWork(ctx, s, decided); err != nil && !errors.As(err, new(exitCode)) {
			note("the decision stands, but %s could not be continued here: %v", decided.Owner.ID, err)
		}
		return nil
	})
	cmd.Flags().StringVar(&d.Reason, "reason", "", "`why`, for the record")
	cmd.Flags().StringVar(&d.Digest, "digest", "", "decide only if the action has this `digest`, as show printed it")
	if verdict == approval.Edit {
		edit.register(cmd)
	}
	if verdict == approval.Approve {
		choice.register(cmd)
		more.register(cmd)
	}
	return cmd
}
