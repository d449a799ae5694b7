package egress

import (
	"flag"
	"fmt"
	"net/url"
	slashpath "path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/glovebox/glovebox/internal/spec"
)

func check(t *testing.T, property func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.seed": "16", "rapid.checks": "600", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

func oneOf(t *rapid.T, texts ...string) string { return rapid.SampledFrom(texts).Draw(t, "") }

func drawPath(t *rapid.T, segments ...string) string {
	return "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(segments), 0, 3).Draw(t, ""), "/")
}

// drawRules draws from so few hosts and segments that rules often overlap.
func drawRules(t *rapid.T, hosts ...string) []string {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		return oneOf(t, "", "", "read ", "write ", "GET ", "POST,DELETE ") + oneOf(t, hosts...) + oneOf(t, "", strings.TrimSuffix(drawPath(t, "a", "b", "*", "**"), "/"))
	}), 0, 3).Draw(t, "")
}

func drawPolicy(t *rapid.T, hosts ...string) spec.Policy {
	return spec.Policy{Allow: drawRules(t, hosts...), Ask: drawRules(t, hosts...), Deny: drawRules(t, hosts...)}
}

// byRegexp is a second reading of rules about one host, which shares no code with the first.
func byRegexp(policy spec.Policy, method, clean string) level {
	matches := func(rule string) bool {
		methods, pattern, _ := strings.Cut(rule, "x.a.test")
		class := map[bool]string{true: "read", false: "write"}[method == "GET"]
		expression := strings.NewReplacer("/**", "(/[^/]+)*", "/*", "/[^/]+").Replace(strings.TrimSuffix(pattern, "/"))
		return (methods == "" || strings.Contains(methods, method) || strings.Contains(methods, class)) &&
			(pattern == "" || regexp.MustCompile("^"+expression+"$").MatchString(strings.TrimSuffix(clean, "/")))
	}
	for i, rules := range [][]string{policy.Deny, policy.Ask, policy.Allow} {
		if slices.ContainsFunc(rules, matches) {
			return level(i)
		}
	}
	return denied
}

func TestRulesMeanWhatTheySay(t *testing.T) {
	check(t, func(t *rapid.T) {
		policy, method, plain := drawPolicy(t, "x.a.test"), oneOf(t, "GET", "POST", "PUT"), drawPath(t, "a", "b", "c")
		got, err := judged(accessOf(t, policy), method+" https://x.a.test"+plain)
		if want := byRegexp(policy, method, plain); got != want {
			t.Fatalf("under %+v, %s %s is %v (%v), want %v", policy, method, plain, got, err, want)
		}
	})
}

// asServed returns the paths that servers of several kinds would act on.
func asServed(written string) (served []string) {
	once, _ := url.PathUnescape(written)
	twice, err := url.PathUnescape(once)
	if err != nil {
		twice = once
	}
	for _, p := range []string{once, twice, strings.ToLower(once), strings.ReplaceAll(once, `\`, "/"), regexp.MustCompile(`;[^/]*`).ReplaceAllString(once, "")} {
		served = append(served, slashpath.Clean(p))
	}
	return served
}

func TestARequestGetsNoMoreThanWhatAServerMakesOfIt(t *testing.T) {
	check(t, func(t *rapid.T) {
		policy := drawPolicy(t, "x.a.test")
		written := drawPath(t, "a", "b", "A", "%61", "%2561", "", ".", "..", "%2e%2E", "a%2Fb", "a%5Cb", "a;b", "..;")
		got, _ := judged(accessOf(t, policy), "POST https://x.a.test"+written)
		for _, served := range asServed(written) {
			if most := byRegexp(policy, "POST", served); got > most {
				t.Fatalf("under %+v, %s is %v, and %s is %v", policy, written, got, served, most)
			}
		}
	})
}

var someHosts = []string{"x.a.test", "x.a.test:443", "x.a.test:8443", "y.a.test", "*.a.test", "*", "b.test"}

func drawCeiling(t *rapid.T) spec.Policy {
	policy := drawPolicy(t, someHosts...)
	if rapid.Bool().Draw(t, "") {
		policy.Secrets = []spec.Secret{{Name: "KEY", Host: "x.a.test"}}
	}
	return policy
}

func rulesOf(p spec.Policy) string {
	return fmt.Sprintf("allow %q, ask %q, deny %q, secrets %v", p.Allow, p.Ask, p.Deny, p.Secrets)
}

func wantNoWider(t *rapid.T, narrow spec.Policy, ceilings ...spec.Policy) {
	within := accessOf(t, narrow)
	for _, ceiling := range ceilings {
		wide := accessOf(t, ceiling)
		for _, host := range []string{"x.a.test", "x.a.test:8443", "y.a.test", "b.test", "c.test"} {
			for _, rest := range []string{"GET /", "GET /a", "HEAD /b", "POST /", "POST /a/b", "PUT /b"} {
				request := strings.Replace(rest, " ", " https://"+host, 1)
				got, _ := judged(within, request)
				if most, _ := judged(wide, request); got > most {
					t.Fatalf("%s is %v under %s, and %v under %s", request, got, rulesOf(narrow), most, rulesOf(ceiling))
				}
			}
		}
	}
}

func TestACallerCanOnlyTightenRules(t *testing.T) {
	check(t, func(t *rapid.T) {
		ceiling := drawCeiling(t)
		// A random rule is seldom within the ceiling, so the caller also picks from that.
		pick := func() []string {
			return rapid.SliceOfN(rapid.SampledFrom(slices.Concat(AllowedBy(ceiling), ceiling.Ask, drawRules(t, someHosts...), someHosts[:1])), 0, 2).Draw(t, "")
		}
		allow := pick()
		if rapid.Bool().Draw(t, "") {
			allow = nil
		}
		if tight, err := Tighten(ceiling, allow, pick(), drawRules(t, someHosts...)); err == nil {
			wantNoWider(t, tight, ceiling)
		}
	})
}

func TestAChangedProfileGivesNoMoreThanEitherVersion(t *testing.T) {
	check(t, func(t *rapid.T) {
		was, now := drawCeiling(t), drawCeiling(t)
		var both spec.Policy
		if now.Secrets != nil {
			both.Secrets = slices.Clone(was.Secrets)
		}
		wantNoWider(t, Intersect(both, was, now), was, now)

		same := Intersect(spec.Policy{Secrets: slices.Clone(was.Secrets)}, was, was)
		wantNoWider(t, was, same)
	})
}

// FuzzRequestRules checks that a rule survives printing, and that no spelling of a path gets past it.
func FuzzRequestRules(f *testing.F) {
	f.Add("write x.a.test/a/**", "/A/%2e%2e/a;b")
	f.Add("GET, POST *.a.test:443/*/b%2Fc/", "/%2561/b%5cc")
	f.Add("x.a.test/café", "/cafe%CC%81.")
	f.Fuzz(func(t *testing.T, rule, written string) {
		s, err := parseScope(rule)
		if err != nil || !strings.HasPrefix(written, "/") || strings.ContainsAny(written, "?#\n") {
			return
		}
		if again, err := parseScope(s.String()); err != nil || again.String() != s.String() || !again.covers(s) || !s.covers(again) {
			t.Fatalf("%q prints as %q, which reads as %q, %v", rule, s, again, err)
		}
		a := accessOf(t, spec.Policy{Allow: []string{"x.a.test"}, Deny: []string{rule}})
		if got, _ := judged(a, "POST https://x.a.test"+written); got == denied {
			return
		}
		for _, served := range asServed(written) {
			if v := a.about(target{"x.a.test", 443}).decide("POST", strings.FieldsFunc(served, func(r rune) bool { return r == '/' }), 0); v.against != nil {
				t.Fatalf("%q passes %q, and a server may take it for %q", written, rule, served)
			}
		}
	})
}
