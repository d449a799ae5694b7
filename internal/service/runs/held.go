package runs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/sandbox"
)

// ApprovalOwner is the Owner.Kind of a held run's approval.
const ApprovalOwner = "run"

// heldRuns ties runs to approvals. A held run is one that waits for a person: it is
// queued when they grant it, and starts only if it is still exactly what they saw.
type heldRuns struct {
	store     *store.Store
	approvals *approval.Service
	runner    Runner
	profile   func(string) (Profile, error)
}

// heldAction is the part of a held run that a reviewer may edit.
type heldAction struct {
	// Code is nil for a command.
	Code   *string           `json:"code,omitempty"`
	Argv   []string          `json:"argv,omitempty"`
	Params json.RawMessage   `json:"params,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
	Stdin  string            `json:"stdin,omitempty"`
}

// heldBound is the rest of what the approval covers.
type heldBound struct {
	Language     string            `json:"language"`
	Name         string            `json:"name,omitempty"`
	Files        []sandbox.File    `json:"files,omitempty"`
	Requirements []string          `json:"requirements,omitempty"`
	Packages     []sandbox.Package `json:"packages,omitempty"`
	Profile      string            `json:"profile"`
	Policy       sandbox.Policy    `json:"policy"`
	Image        string            `json:"image"`
	Layer        string            `json:"layer,omitempty"`
}

// heldParts returns what an approval of this run covers.
func heldParts(run *store.Run) (action, bound json.RawMessage) {
	in := run.Request
	b := heldBound{Language: in.Language, Name: in.Name, Files: in.Files, Requirements: in.Requirements,
		Profile: run.Profile, Policy: in.Policy, Image: run.Sandbox.Image, Layer: run.Sandbox.Layer}
	if run.Install != nil {
		b.Packages = run.Install.Packages
	}
	a := heldAction{Argv: in.Argv, Params: in.Params, Env: in.Env, Stdin: in.StdinText}
	if in.Argv == nil {
		a.Code = &in.Code
	}
	action, _ = jsonshape.Marshal(a) // both have been validated
	bound, _ = json.Marshal(b)
	return action, bound
}

// ask saves a pending run, with the question that a person is to answer about it.
func (h *heldRuns) ask(ctx context.Context, tx *store.Tx, run *store.Run) error {
	q := approval.Question{Kind: approval.KindCode, Summary: heldSummary(run), Owner: heldOwner(run), AskedBy: run.Caller}
	q.Action, q.Bound = heldParts(run)
	a, err := h.approvals.Ask(ctx, tx, q)
	if err != nil {
		return err
	}
	run.Approval = a.ID
	return tx.SaveRun(ctx, run, run.Caller.String())
}

func heldOwner(run *store.Run) store.ApprovalOwner {
	return store.ApprovalOwner{Kind: ApprovalOwner, ID: run.ID, Name: run.Profile}
}

// heldSummary uses none of the requester's words, which could mislead.
func heldSummary(run *store.Run) string {
	in := run.Request
	count := func(n int, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return fmt.Sprintf("%d %s", n, noun)
	}
	lines := strings.Count(strings.TrimRight(in.Code, "\n"), "\n") + 1
	summary := fmt.Sprintf("Run %s of %s under profile %s", count(lines, "line"), in.Language, run.Profile)
	if in.Argv != nil {
		summary = "Run a command under profile " + run.Profile
	}
	if len(in.Files) > 0 {
		summary += ", on " + count(len(in.Files), "file")
	}
	if in.Policy.HasNetwork() {
		summary += ", with network access"
	}
	return summary
}

// adopt puts a granted action into its run.
func adopt(run *store.Run, action json.RawMessage) error {
	var a heldAction
	if err := jsonshape.DecodeStrict(action, &a); err != nil {
		return fmt.Errorf("only code, params, stdin and env can be edited, or a command's argv and env: %w", err)
	}
	in, code := run.Request, *cmp.Or(a.Code, new(""))
	switch {
	case in.Argv != nil && (len(a.Argv) == 0 || a.Code != nil), in.Argv == nil && a.Argv != nil:
		return errors.New("code must stay code, and a command must keep an argv; to run nothing, refuse")
	case strings.TrimSpace(code) == "" && code != in.Code:
		return errors.New("the code is empty; to run nothing, refuse")
	case code != in.Code:
		in.RawCode = nil // or the bytes from before the edit would run
	}
	in.Code, in.Argv, in.Params, in.Env, in.StdinText = code, a.Argv, a.Params, a.Env, a.Stdin
	return nil
}

// checkEdit puts an edit through the checks that the request passed.
func (h *heldRuns) checkEdit(ctx context.Context, a *approval.Approval) error {
	run, err := h.store.Run(ctx, a.Owner.ID)
	if err != nil {
		return err
	}
	asked := sandbox.Request{Code: run.Request.Code, Language: run.Request.Language, Policy: run.Request.Policy}.NamedPackages()
	if err := adopt(run, a.Edit); err != nil {
		return err
	}
	req, err := restore(run, h.profile, func(string) string { return "unused" }) // nothing is sent
	if err != nil {
		return err
	}
	if !slices.Equal(asked, req.NamedPackages()) {
		return errors.New("its header or a %pip line names other packages than the approval covers; refuse, and ask for a new run")
	}
	return req.Validate()
}

// decided queues or ends a held run, in the transaction of the decision.
func (h *heldRuns) decided(ctx context.Context, tx *store.Tx, a *approval.Approval) error {
	run, err := tx.Run(ctx, a.Owner.ID)
	if err != nil || run.Status != sandbox.StatusPending {
		return err
	}
	by := a.Decision.By
	if !a.Granted() {
		why := a.Decision.Reason
		if a.Status == store.ApprovalRefused {
			why = "refused by " + by.Name + ": " + cmp.Or(why, "no reason was given")
		}
		end(run, sandbox.StatusRefused, why)
		return tx.SaveRun(ctx, run, by.String())
	}
	if a.Status == store.ApprovalEdited {
		run.Request.EditedFrom = fingerprint(*run.Request)
		if err := adopt(run, a.Edit); err != nil {
			return err
		}
	}
	return enqueue(ctx, tx, run, by.String())
}

// useApproval spends a held run's approval, in the transaction that begins the
// run, if the run is still exactly what was approved.
func (h *heldRuns) useApproval(ctx context.Context, tx *store.Tx, run *store.Run) error {
	if run.Approval == "" {
		return nil
	}
	refuse := func(cause string) error { return &sandbox.RefusedError{Cause: cause, Fix: "ask for a new run"} }
	a, err := h.approvals.Use(ctx, tx, run.Approval)
	if errors.Is(err, store.ErrUnavailable) {
		return err
	} else if err != nil {
		return refuse(err.Error())
	}
	approved := *run
	approved.Request = new(*run.Request)
	if err := adopt(&approved, a.Final()); err != nil {
		return refuse(err.Error())
	}
	action, bound := heldParts(run)
	if want, _ := heldParts(&approved); a.Owner.ID != run.ID || !bytes.Equal(action, want) || !bytes.Equal(bound, a.Bound) {
		return refuse("the run is not the one that was approved")
	}
	return nil
}

// runFunc returns the way to run code under an approval, which refuses any image and
// packages but those that the approval names. With no approval it is Runner.Run.
func (h *heldRuns) runFunc(ctx context.Context, approvalID, ownerID string) (RunFunc, error) {
	if approvalID == "" {
		return h.runner.Run, nil
	}
	a, err := h.store.Approval(ctx, approvalID)
	if err != nil {
		return nil, err
	}
	if !a.Granted() || a.Owner.ID != ownerID {
		return nil, &sandbox.RefusedError{Cause: "approval " + approvalID + " does not grant this run", Fix: "ask again"}
	}
	var bound struct {
		Image, Layer string
		Packages     []sandbox.Package
	}
	if json.Unmarshal(a.Bound, &bound) != nil || bound.Image == "" {
		return nil, &sandbox.RefusedError{Cause: "approval " + approvalID + " is bound to no image", Fix: "ask again"}
	}
	return func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		req.Expect = &sandbox.Provenance{Image: bound.Image, Layer: bound.Layer}
		if len(bound.Packages) == 0 {
			return h.runner.Run(ctx, req)
		}
		// Another server may have sealed them. The same versions give the same layer here.
		if _, err := h.runner.Prepare(ctx, req); errors.As(err, new(*sandbox.RefusedError)) {
			policy := req.Policy.Digest()
			pin(&req, bound.Packages)
			result, err := h.runner.Run(ctx, req)
			if result != nil {
				result.Sandbox.Policy = policy // pins among a profile's packages would change it
			}
			return result, err
		}
		return h.runner.Run(ctx, req)
	}, nil
}

// saveEnded saves a run that has ended, and closes what was open about its approval.
func (h *heldRuns) saveEnded(ctx context.Context, tx *store.Tx, run *store.Run, by Caller) error {
	if err := tx.SaveRun(ctx, run, by.String()); err != nil || run.Approval == "" || run.Request.Project != "" || h.approvals == nil {
		return err
	}
	switch run.Status {
	case sandbox.StatusOK:
		return nil
	case sandbox.StatusCanceled:
		return h.approvals.Withdraw(ctx, tx, run.ID, by, approval.RunEnded)
	}
	return h.approvals.NotifyFailure(ctx, tx, heldOwner(run), run.Caller, "the approved run ended with the status "+string(run.Status))
}
