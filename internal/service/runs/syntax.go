package runs

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

//go:embed syntax.py
var syntaxChecker string

// syntaxTimeout includes the wait for room.
const syntaxTimeout = 30 * time.Second

// syntaxResults remembers the latest checks, so that looking at a saved workflow again starts no sandbox.
type syntaxResults struct {
	mu     sync.Mutex
	faults map[string][]string
}

const maxSyntaxResults = 256

func (r *syntaxResults) get(key string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.faults[key]
}

func (r *syntaxResults) put(key string, faults []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.faults == nil || len(r.faults) == maxSyntaxResults {
		r.faults = map[string][]string{}
	}
	r.faults[key] = faults
}

// PythonSource is a module, and a function that it must define.
type PythonSource struct {
	Code     string `json:"code"`
	Function string `json:"function"`
}

// CheckPython has the profile's own Python compile each source, and returns what is wrong with it, or "".
// None of the sources runs, so the check needs no approval and is not recorded, and a reviewer may ask for it.
func (s *Service) CheckPython(ctx context.Context, caller Caller, profileName string, o Override, sources []PythonSource) (faults []string, _ error) {
	caller.Role, caller.Profiles = store.RoleRun, []string{profileName}
	profile, err := s.Ceiling(caller, profileName, o)
	if err != nil {
		return nil, err
	}
	policy := spec.Bare(profile.Policy)
	params, _ := json.Marshal(map[string]any{"sources": sources}) // texts always encode
	key := policy.Digest() + store.Digest(params)
	if known := s.syntax.get(key); known != nil {
		return known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, syntaxTimeout)
	defer cancel()
	p, err := s.Plan(ctx, caller, Request{Code: syntaxChecker, Params: params, Profile: profile.Name, Override: Operator{s}.Override(policy)})
	if err != nil {
		return nil, err
	}
	leave, err := s.admit(ctx, p)
	if err != nil {
		return nil, err
	}
	defer leave()
	result, err := s.runner.Run(ctx, p.request)
	if err != nil {
		return nil, err
	} else if json.Unmarshal(result.Value, &faults) != nil || len(faults) != len(sources) {
		return nil, fmt.Errorf("the compiler ended with the status %s", result.Status)
	}
	s.syntax.put(key, faults)
	return faults, nil
}
