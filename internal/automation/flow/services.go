package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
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

// runner is whoever started the run, with no more right than to run code.
func (o origin) runner() store.Caller {
	return store.Caller{ID: o.Caller.ID, Name: o.Caller.Name, Entrance: "flow", Role: store.RoleRun}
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
	proxy := &lazyProxy{config: egress.Config{Network: e.Network, Allow: profile.Policy.Allow}, unusable: unusable}
	return &node.Services{
		Policy: profile.Policy, RequireApproval: profile.RequireApproval, Model: e.Model, Log: e.Log.With("run", head.ID),
		RunApproved: runApproved, Transport: proxy, Reachable: proxy.reachable, Credential: e.Credentials.Value,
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

// reachable looks at the rules alone. The address is checked when it is dialed.
func (l *lazyProxy) reachable(u *url.URL) error {
	port, _ := strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	if allows(l.config.Allow, u.Hostname(), port) {
		return nil
	}
	return &egress.Denied{Host: u.Hostname(), Port: port, Reason: "no rule allows it", Rule: u.Host}
}

func allows(allow []string, host string, port int) bool {
	rules, _ := egress.ParseRules(allow) // a list that does not parse allows nothing
	return slices.ContainsFunc(rules, func(r egress.Rule) bool { return r.Matches(host, port) })
}
