package server

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/mcp"
	"github.com/glovebox/glovebox/internal/server/web"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// pathTo returns how code in another package gets from a value of one type to one
// of the target's, by exported fields and the results of calls, or "" if it cannot.
func pathTo(target, from reflect.Type, seen map[reflect.Type]bool) string {
	if from == target {
		return " is a " + target.String()
	} else if seen[from] {
		return ""
	}
	seen[from] = true
	next := map[string]reflect.Type{}
	switch from.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		next[""] = from.Elem()
	case reflect.Func:
		for result := range from.Outs() {
			next["() "+result.String()] = result
		}
	case reflect.Struct:
		for field := range from.Fields() {
			if field.IsExported() || field.Anonymous {
				next["."+field.Name] = field.Type
			}
		}
	}
	for method := range from.Methods() {
		next["."+method.Name] = method.Type
	}
	for step, to := range next {
		if rest := pathTo(target, to, seen); rest != "" {
			return step + rest
		}
	}
	return ""
}

func TestEntrancesAreHandedNoWayToSetAPolicy(t *testing.T) {
	path := func(from, target any) string {
		return pathTo(reflect.TypeOf(target), reflect.TypeOf(from), map[reflect.Type]bool{})
	}
	for _, power := range []any{runs.Operator{}, &sandbox.Runner{}, &config.Config{}} {
		if path(Services{}, power) == "" {
			t.Errorf("the search does not find even the operator's own %T", power)
		}
		for _, handed := range []any{api.Services{}, mcp.Options{}, web.Options{}} {
			if found := path(handed, power); found != "" {
				t.Errorf("%T%s", handed, found)
			}
		}
	}
	for _, request := range []any{runs.Request{}, flow.Request{}} {
		for field := range reflect.TypeOf(request).Fields() {
			for _, forbidden := range []any{sandbox.Policy{}, sandbox.Provenance{}} {
				if found := pathTo(reflect.TypeOf(forbidden), field.Type, map[reflect.Type]bool{}); found != "" {
					t.Errorf("%T.%s%s", request, field.Name, found)
				}
			}
		}
	}
}

func TestOnlyTheOperatorCanRaiseTheCeiling(t *testing.T) {
	options := runs.Options{Profile: func(string) (runs.Profile, error) {
		return runs.Profile{Name: "strict", Policy: sandbox.Strict(), RequireApproval: true}, nil
	}}
	service, operator := runs.New(options)
	_, stranger := runs.New(options)
	loose := sandbox.Standard()
	plan := func(req runs.Request) (*runs.Plan, error) { return service.Plan(t.Context(), runs.Local("test"), req) }

	if p, err := plan(runs.Request{Override: operator.Override(loose)}); err != nil || p.Request().Policy.Digest() != loose.Digest() || !p.NeedsApproval() {
		t.Errorf("the operator's override: %+v, %v", p, err)
	}
	for _, forged := range []runs.Override{
		runs.Operator{}.Override(loose), stranger.Override(loose),
		runs.Operator{}.Approved(runs.Override{}, "apr_1"), runs.Operator{}.Approved(operator.Override(loose), "apr_1"),
	} {
		if _, err := plan(runs.Request{Override: forged}); !errors.Is(err, runs.ErrForbidden) {
			t.Errorf("%+v: got %v", forged, err)
		}
	}
	for field, req := range map[string]runs.Request{
		"limits.memory_bytes": {Limits: sandbox.Limits{Memory: loose.Limits.Memory}},
		"allow":               {Allow: []string{"a.invalid"}},
		"requirements":        {Requirements: []string{"six"}},
		"packages":            {Packages: []string{"six"}, NoInstall: true},
	} {
		if _, err := plan(req); !errors.As(err, new(*sandbox.RequestError)) || !strings.HasPrefix(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

// Approvals of agents' tools are bound to this policy's JSON, so it must stay as it was released.
func TestAToolsPolicyIsTheCeilingWithItsGrant(t *testing.T) {
	ceiling, want := sandbox.Standard(), sandbox.Standard()
	ceiling.Allow, ceiling.Secrets, ceiling.Packages = []string{"a.invalid"}, []sandbox.Secret{{Name: "K", Host: "b.invalid", Value: "v"}}, []string{"idna"}
	want.Install, want.Packages = false, []string{"idna", "six"}
	got, err := runs.Request{NoInstall: true, Packages: []string{"six"}, Allow: []string{}}.Under(ceiling)
	if err != nil || got.Policy.Digest() != want.Digest() || !slices.Equal(ceiling.Packages, []string{"idna"}) {
		t.Errorf("got %+v, %v", got.Policy, err)
	}
}
