package runs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// restore rebuilds a run's request from the record, but for the content of its files. The
// values of its secrets are not there: they come from its profile, or else from lookup.
func restore(run *store.Run, profileOf func(string) (Profile, error), lookup func(name string) string) (sandbox.Request, error) {
	in := run.Request
	req := sandbox.Request{
		Code: cmp.Or(string(in.RawCode), in.Code), Language: in.Language, Name: in.Name, Params: in.Params, Files: slices.Clone(in.Files),
		Env: in.Env, Requirements: in.Requirements, NoCache: in.NoCache, Policy: in.Policy,
	}
	if in.Argv != nil {
		req.Language, req.Argv, req.Dir, req.Terminal = "", in.Command(), in.Dir, in.Terminal
	}
	if err := giveStdin(&req, in.StdinText); err != nil {
		return req, err
	}
	if lookup == nil && run.Caller.ID == Local("").ID {
		lookup = os.Getenv // the operator named the variable, with --secret
	}
	profile, _ := profileOf(run.Profile) // one that is gone has no secrets to give
	req.Policy.Secrets = slices.Clone(in.Policy.Secrets)
	for i, secret := range req.Policy.Secrets {
		for _, known := range profile.Policy.Secrets {
			if known.Name == secret.Name && known.Host == secret.Host {
				secret.Value = known.Value
			}
		}
		if secret.Value == "" && lookup != nil {
			secret.Value = lookup(secret.Name)
		}
		if secret.Value == "" {
			return req, &sandbox.RefusedError{
				Cause: fmt.Sprintf("the run needs the secret %s, whose value is never recorded", secret.Name),
				Fix:   "set that variable and try again",
			}
		}
		req.Policy.Secrets[i] = secret
	}
	return req, nil
}

// reload is restore, with files that can be read. It checks that the store has each one,
// since a run that found out only after it had begun would have spent its approval.
func (s *Service) reload(ctx context.Context, run *store.Run, lookup func(name string) string) (sandbox.Request, error) {
	req, err := restore(run, s.profile, lookup)
	if err != nil {
		return req, err
	}
	s.LoadFiles(ctx, req.Files)
	for _, f := range req.Files {
		content, err := f.Open() // this looks the file up, and reads none of it
		if err != nil {
			return req, fmt.Errorf("load the input %q: %w", f.Path, err)
		}
		content.Close()
	}
	return req, nil
}
