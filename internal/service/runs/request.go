package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Request is what an entrance asks for. It has no policy: that is the profile's, which
// a request can only tighten. The first fields are those of sandbox.Request.
// A file that is not in memory comes from a spool, which stays open until the call returns.
type Request struct {
	Code, Language, Name string
	Params               json.RawMessage
	Argv                 []string
	Dir                  string
	Terminal             *sandbox.Terminal
	Resize               <-chan sandbox.WindowSize
	Files                []sandbox.File
	Env                  map[string]string
	Stdin                io.Reader
	Requirements         []string
	NoCache              bool
	Stdout, Stderr       io.Writer
	OnDisplay            func(sandbox.Display)
	OnPhase              func(sandbox.Phase)
	Publish              []sandbox.Publication
	Attended             func() bool

	// StdinText is a standard input that is known ahead, in place of Stdin. Unlike
	// that, it can wait with a queued run and be shown to a reviewer.
	StdinText string

	// Outputs, when set, takes the output files of a run that is not recorded, which
	// otherwise stay in memory. Those of a recorded run are read from the store.
	Outputs *spool.Spool

	// Profile is the default one when empty, or the first that the caller may use.
	Profile string
	// Override, which only the operator can make, replaces the profile's policy.
	Override Override
	// Limits and Allow tighten the policy. Zero limits and a nil Allow inherit;
	// an empty Allow means no network.
	Limits sandbox.Limits
	Allow  []string
	// Ask and Deny are added to the policy's. Only what could otherwise be sent can be asked about.
	Ask, Deny []string
	// NoInstall refuses Requirements and those in the code's header. With it, Packages are
	// the only ones beside the profile's own. They need a profile that allows installs.
	NoInstall bool
	Packages  []string

	// Parent is the ID of the workflow run, kept sandbox or run that this one comes from.
	Parent string
	// IdempotencyKey makes a repeat of this request return the first one's run.
	IdempotencyKey string
	// WaitForRoom waits for as long as that takes, in place of an *admission.BusyError.
	// It is for work that has already been accepted, such as a workflow's step.
	WaitForRoom bool
	// OnStart gets the run's ID once the run is in the record, before any output.
	OnStart func(id string)
	// OnEnd may add to a run that has ended, before that is in the record.
	OnEnd func(context.Context, *store.Run)
}

// Under returns what a sandbox is given for this request, with the ceiling tightened as it
// asks. A request that is malformed, or would loosen the ceiling, is a *sandbox.RequestError.
func (r Request) Under(ceiling sandbox.Policy) (sandbox.Request, error) {
	policy, err := r.tighten(ceiling)
	if err != nil {
		return sandbox.Request{}, err
	}
	req := sandbox.Request{
		Code: r.Code, Language: r.Language, Name: r.Name, Params: r.Params, Files: r.Files, Env: r.Env, Stdin: r.Stdin,
		Argv: r.Argv, Dir: r.Dir, Terminal: r.Terminal, Resize: r.Resize, Requirements: r.Requirements, NoCache: r.NoCache, Policy: policy,
		Stdout: r.Stdout, Stderr: r.Stderr, OnDisplay: r.OnDisplay, OnPhase: r.OnPhase,
		Publish: r.Publish, Attended: r.Attended, Project: r.Override.project, Disk: r.Override.disk,
	}
	return req, cmp.Or(giveStdin(&req, r.StdinText), req.Validate())
}

func (r Request) tighten(p sandbox.Policy) (_ sandbox.Policy, err error) {
	if len(r.Packages) > 0 && !p.Install {
		return p, &sandbox.RequestError{Field: "packages", Reason: "the profile allows no installs"}
	}
	p.Install, p.Packages = p.Install && !r.NoInstall, slices.Concat(p.Packages, r.Packages)
	if p.Limits, err = p.Limits.Tighten(r.Limits); err != nil {
		return p, err
	}
	return egress.Tighten(p, r.Allow, r.Ask, r.Deny)
}
