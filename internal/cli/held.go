package cli

import (
	"context"
	"io"
	"os"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/service/requests"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// exitPending is the status of a command whose work waits for a person.
const exitPending = 3

// continueWork takes up what waited for a decision, unless a server will.
func continueWork(ctx context.Context, s *server.Services, decided *approval.Approval) error {
	owner := decided.Owner
	if owner.Kind == changes.ApprovalOwner {
		return settleChanges(ctx, s, decided)
	} else if owner.Kind == requests.ApprovalOwner || owner.Kind == runs.ApprovalOwner && !decided.Granted() {
		return nil // the process that holds a request sees the decision by itself, and a refusal has ended a run
	}
	served, err := s.Store.Served(ctx)
	switch {
	case err != nil:
		return err
	case served && owner.Kind == runs.ApprovalOwner:
		note("the server runs it; see it with: glovebox runs show %s", owner.ID)
		return nil
	case served:
		note("the server continues it; see it with: glovebox flow show %s", owner.ID)
		return nil
	case owner.Kind == flow.ApprovalOwner:
		return followFlow(ctx, s, owner.ID, false)
	}
	run, err := finishHeld(ctx, s, owner.ID, true)
	if err != nil {
		return err
	}
	if run.Value != nil {
		err = printJSON(run.Value)
	}
	explain(&run.Result, run.Request.Policy.Limits)
	note("%s ended with the status %s; see it with: glovebox runs show %s", run.ID, run.Status, run.ID)
	return err
}

// awaitApproval asks about a held run on the terminal, if there is one, and
// returns the run as it then is: still pending, refused, or done.
func awaitApproval(ctx context.Context, s *server.Services, run *store.Run, printOutput bool) (*store.Run, error) {
	closed, err := promptApproval(ctx, s, run.Approval)
	if err != nil {
		return nil, err
	}
	if closed {
		return finishHeld(ctx, s, run.ID, printOutput)
	}
	note("%s waits for a person; see it with: glovebox approvals show %s", run.ID, run.Approval)
	return run, nil
}

// finishHeld does a decided run here, or waits for the process that has taken it.
func finishHeld(ctx context.Context, s *server.Services, id string, printOutput bool) (*store.Run, error) {
	if run, err := s.Runs.Get(ctx, runs.Local("cli"), id); err == nil {
		defer attendRequests(ctx, s, run.Request.Policy, true)()
	}
	if err := s.Queue.Resume(ctx, id); err != nil {
		return nil, err
	}
	run, err := s.Runs.Wait(ctx, runs.Local("cli"), id)
	if err != nil {
		return nil, err
	}
	if run.Request.Params == nil || run.Status != sandbox.StatusOK {
		run.Value = nil // the record has null, which was not returned
	}
	if printOutput {
		printStreams(&run.Result)
	}
	s.Runs.LoadFiles(ctx, run.Files)
	return run, nil
}

func printStreams(result *sandbox.Result) {
	write := func(to *os.File, text string) {
		out, done := shield(to)
		defer done()
		_, _ = io.WriteString(out, text) // the record has it too
	}
	write(os.Stdout, result.Stdout)
	write(os.Stderr, result.Stderr)
}
