package flow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// policy is what a run may do now. The values of secrets are never stored, so
// they come from the profile again, or else from this process's environment.
func (e *Engine) policy(o origin) (runs.Profile, error) {
	profile, err := e.Runs.Profile(o.runner(), o.Profile)
	if err != nil || o.Policy == nil {
		return profile, err
	}
	known := profile.Policy.Secrets
	profile.Policy = *o.Policy
	profile.Policy.Secrets = slices.Clone(o.Policy.Secrets)
	for i, secret := range profile.Policy.Secrets {
		profile.Policy.Secrets[i].Value = os.Getenv(secret.Name)
		if at := slices.IndexFunc(known, func(s sandbox.Secret) bool { return s.Name == secret.Name && s.Host == secret.Host }); at >= 0 {
			profile.Policy.Secrets[i].Value = known[at].Value
		}
	}
	return profile, nil
}

// Policy returns what a run may do now. It is for the operator.
func (e *Engine) Policy(ctx context.Context, id string) (sandbox.Policy, error) {
	head, err := e.Head(ctx, store.System(), id)
	if err != nil {
		return sandbox.Policy{}, err
	}
	o, err := readOrigin(ctx, e.Store.Reader, head)
	if err != nil {
		return sandbox.Policy{}, err
	}
	profile, err := e.policy(o)
	return profile.Policy, err
}

// runner is whoever started the run, with no more right than to run code under the profile that it was started with.
func (o origin) runner() store.Caller {
	return store.Caller{ID: o.Caller.ID, Name: o.Caller.Name, Entrance: "flow", Role: store.RoleRun, Profiles: []string{o.Profile}}
}

// services gives a run's nodes what they need to run code and send requests. If its profile has been deleted,
// each of those fails with that cause, and the run with it. interrupt is told when
// code could not run for a reason of the server's, which is no failure of the node.
func (e *Engine) services(head store.FlowRun, o origin, interrupt func(error)) (_ *node.Services, release func()) {
	profile, unusable := e.policy(o)
	request := func(req runs.Request, approvalID string) runs.Request {
		req.NoCache, req.Profile, req.Parent, req.WaitForRoom = o.NoCache, o.Profile, head.ID, true
		req.Override = e.operator.Approved(e.operator.Override(profile.Policy), approvalID)
		return req
	}
	runApproved := func(ctx context.Context, approvalID string, req runs.Request) (*sandbox.Result, error) {
		if profile.RequireApproval && approvalID == "" {
			return nil, fmt.Errorf("the profile %s lets only approved code run", profile.Name)
		}
		run, err := e.Runs.Run(ctx, o.runner(), request(req, approvalID))
		if err == nil && run.Status == sandbox.StatusInterrupted {
			err = errStopping
		}
		if _, busy := errors.AsType[*admission.BusyError](err); busy || errors.Is(err, errStopping) || errors.Is(err, store.ErrUnavailable) {
			interrupt(err)
		}
		if err != nil {
			return nil, err
		}
		return &run.Result, ctx.Err()
	}
	proxy := &lazyProxy{config: egress.Config{Network: e.Network, Allow: profile.Policy.Allow, Ask: profile.Policy.Ask, Deny: profile.Policy.Deny}, unusable: unusable}
	proxy.access = sync.OnceValues(func() (*egress.Access, error) { return nodeAccess(profile.Policy) })
	return &node.Services{
		Policy: profile.Policy, RequireApproval: profile.RequireApproval, Model: e.Model, Log: e.Log.With("run", head.ID),
		RunApproved: runApproved, Transport: proxy, Judge: proxy.judge, Credential: e.Credentials.Value,
		RunCode: func(ctx context.Context, req runs.Request) (*sandbox.Result, error) {
			return runApproved(ctx, "", req)
		},
		Prepare: func(ctx context.Context, req runs.Request) (*sandbox.Result, error) {
			return e.Runs.Prepare(ctx, o.runner(), request(req, ""))
		},
	}, proxy.close
}

// lazyProxy is a run's egress proxy, made when an http node first needs it.
type lazyProxy struct {
	config   egress.Config
	access   func() (*egress.Access, error)
	unusable error
	once     sync.Once
	proxy    *egress.Proxy
}

func (l *lazyProxy) RoundTrip(req *http.Request) (*http.Response, error) {
	l.once.Do(func() {
		if l.unusable == nil {
			l.proxy, l.unusable = egress.New(l.config)
		}
	})
	if l.proxy == nil {
		return nil, l.unusable
	}
	return l.proxy.RoundTrip(req)
}

func (l *lazyProxy) close() {
	if l.proxy != nil {
		l.proxy.Close()
	}
}

// judge looks at the rules alone. The address is checked when it is dialed.
func (l *lazyProxy) judge(req *http.Request) (ask bool, _ error) {
	access, err := l.access()
	if err != nil {
		return false, err
	}
	return access.Judge(req)
}

// nodeAccess returns the rules for http nodes, to which the secrets of code open no host.
func nodeAccess(policy sandbox.Policy) (*egress.Access, error) {
	policy.Secrets = nil
	return egress.NewAccess(policy)
}
