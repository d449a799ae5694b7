package egress

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/glovebox/glovebox/internal/spec"
)

// Access is a policy's rules, ready to judge requests. It looks nothing up and sends nothing.
type Access struct {
	allow, ask, deny []scope
	// asksUnnamed is the bare "*" among the ask rules.
	asksUnnamed bool
	// buffered counts the bytes of the bodies that are in memory.
	buffered atomic.Int64
}

// NewAccess reads the rules of a policy, and the hosts of its secrets. An error is a *spec.RequestError.
func NewAccess(policy spec.Policy) (a *Access, err error) {
	a = &Access{}
	if a.allow, err = parseScopes("allow", AllowedBy(policy)); err != nil {
		return nil, err
	}
	if a.ask, err = parseScopes("ask", policy.Ask); err != nil {
		return nil, err
	}
	if a.deny, err = parseScopes("deny", policy.Deny); err != nil {
		return nil, err
	}
	a.asksUnnamed = slices.ContainsFunc(a.ask, scope.bare)
	a.ask = slices.DeleteFunc(a.ask, scope.bare)
	return a, nil
}

func parseScopes(field string, texts []string) (scopes []scope, _ error) {
	for _, text := range Expand(texts) {
		s, err := parseScope(text)
		if err != nil {
			return nil, spec.Invalid(field, "%v", err)
		} else if (field == "ask" || field == "deny") && s.path != nil && len(s.path) == 0 {
			return nil, spec.Invalid(field, "%v", malformed(text, errLastSlash))
		}
		scopes = append(scopes, s)
	}
	return scopes, nil
}

// AllowedBy returns a policy's allow rules, and then the hosts of its secrets. A host for which
// a rule names methods or a path is left to that rule, or its secret would undo it.
func AllowedBy(policy spec.Policy) []string {
	rules := slices.Clone(policy.Allow)
	for _, secret := range policy.Secrets {
		if !limitsHost(policy.Allow, secret.Host) {
			rules = append(rules, secret.Host)
		}
	}
	return rules
}

func limitsHost(rules []string, host string) bool {
	named, _ := parseRule(strings.TrimSpace(host))
	scopes, _ := parseScopes("", rules) // whoever uses the rules reports their faults
	return slices.ContainsFunc(scopes, func(s scope) bool {
		return !s.whole() && (s.host == named.host || s.hasHost(named.host) && (named.port == 0 || s.hasPort(named.port)))
	})
}

func (s scope) bare() bool { return s.whole() && s.Rule == Rule{host: "*"} }

// grants says that a rule opens a target.
func (s scope) grants(to target) bool { return s.hasHost(to.host) && s.hasPort(to.port) }

// restricts is for a rule that takes away, where no port means every port, and the names of loopback are one host.
func (s scope) restricts(to target) bool {
	return (s.hasHost(to.host) || isLoopback(s.host) && isLoopback(to.host)) && (s.port == 0 || s.port == to.port)
}

// Hosts returns the hosts that some request can reach, if only with a person's yes.
func (a *Access) Hosts() (hosts Rules) {
	for _, s := range slices.Concat(a.allow, a.ask) {
		hosts = append(hosts, s.Rule)
	}
	return hosts
}

// AllowsAnyHost says that an allow rule is for "*", which deserves a warning.
func (a *Access) AllowsAnyHost() bool {
	return slices.ContainsFunc(a.allow, func(s scope) bool { return s.anyHost() })
}

// about returns the rules that name a target.
func (a *Access) about(to target) (r ruling) {
	keep := func(all []scope, names func(scope, target) bool) (kept []scope) {
		for _, s := range all {
			if names(s, to) {
				kept = append(kept, s)
			}
		}
		return kept
	}
	r = ruling{to: to, allow: keep(a.allow, scope.grants), ask: keep(a.ask, scope.restricts), deny: keep(a.deny, scope.restricts)}
	named := r.allow != nil || r.ask != nil || slices.ContainsFunc(r.deny, func(s scope) bool { return !s.anyHost() })
	if anyHost := (scope{Rule: Rule{host: "*"}}); a.asksUnnamed && !named && anyHost.grants(to) {
		r.ask = []scope{anyHost}
	}
	return r
}

// readHosts returns the names that the proxy may need a certificate for. Every is true if that can be any name.
func (a *Access) readHosts() (hosts []string, every bool) {
	for i, s := range slices.Concat(a.ask, a.deny, a.allow) {
		if i >= len(a.ask) && s.whole() {
			continue
		}
		every = every || s.anyHost() || isLoopback(s.host)
		hosts = append(hosts, strings.TrimPrefix(s.host, "*."))
	}
	return hosts, every || a.asksUnnamed
}

// Judge says whether a request must wait for a person, or else with a *Denied why it cannot go at all.
// It may read the request's body, and then leaves a copy in its place.
func (a *Access) Judge(req *http.Request) (ask bool, _ error) {
	to, err := targetOf(req)
	if err != nil {
		return false, err
	}
	body := &wholeBody{req: req, buffered: &a.buffered}
	defer body.release()
	verdict, err := a.about(to).judge(req, body)
	return verdict.ask, err
}

// Foresee is Judge for a request that is not known yet. Its method or its path may be empty, for any.
// It says whether such a request can go at all, and whether it then always waits for a person.
func (a *Access) Foresee(method, host string, port int, path string) (possible, alwaysAsks bool) {
	host, err := normalHost(host)
	if method == "" {
		reads, _ := a.Foresee(http.MethodGet, host, port, path)
		possible, alwaysAsks = a.Foresee(http.MethodPost, host, port, path)
		return possible || reads, alwaysAsks && a.AsksBeforeWrites()
	}
	r := a.about(target{host, port})
	if known, unreadable := splitPath(path); path != "" && unreadable == nil {
		v := r.decide(method, known, 0)
		return err == nil && v.by != nil, v.ask
	}
	some := func(s scope) bool { return s.grants(r.to) && s.hasMethod(method) }
	every := func(s scope) bool { return s.restrictsMethod(method) && s.path.matches(pattern{anySegments}) }
	allowed := slices.ContainsFunc(r.allow, some)
	possible = err == nil && (allowed || slices.ContainsFunc(r.ask, some)) && !slices.ContainsFunc(r.deny, every)
	return possible, possible && (!allowed || slices.ContainsFunc(r.ask, every))
}

// AsksBeforeWrites says that nothing but reads can go without a person.
func (a *Access) AsksBeforeWrites() bool {
	return !slices.ContainsFunc(a.allow, func(s scope) bool {
		if s.methods == nil {
			s.methods = []string{writeMethods}
		}
		s.methods = slices.DeleteFunc(slices.Clone(s.methods), func(m string) bool { return methodClass(m) == readMethods })
		return len(s.methods) > 0 && !slices.ContainsFunc(slices.Concat(a.ask, a.deny), func(wide scope) bool {
			wide.exact = true // what takes away does so at every address and, unless it names one, at every port
			return wide.covers(s)
		})
	})
}
