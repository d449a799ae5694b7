package egress

import (
	"fmt"
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// Narrow checks that the rules a caller asked for lie within the operator's
// ceiling, and returns the rules to run with. Use those and not the caller's:
// naming a host exactly would unlock its private addresses, so a host that only
// a wildcard covers comes back as "public:host".
func Narrow(ceiling, asked []string) (granted []string, _ error) {
	limit, err := parseScopes("allow", ceiling)
	if err != nil {
		return nil, err
	}
	for _, text := range asked {
		s, err := parseScope(text)
		if err != nil {
			return nil, err
		}
		wanted := s.String()
		if s.exact = s.exact && s.within(limit); !s.within(limit) || !s.exact && plainlyLocal(s.host) {
			what := "hosts"
			if !s.whole() {
				what = "requests"
			}
			return nil, fmt.Errorf("%s is not among the %s that the profile allows; the operator can add it to the profile's allow list", wanted, what)
		}
		granted = append(granted, s.String())
	}
	return granted, nil
}

// Tighten returns a policy with a caller's rules, none of which can make more possible. A nil allow keeps the
// policy's own, and any other leaves only the hosts that it names. An error is a *spec.RequestError.
func Tighten(ceiling spec.Policy, allow, ask, deny []string) (p spec.Policy, err error) {
	if p = ceiling; allow != nil {
		if p, err = onlyAllowed(ceiling, Expand(allow)); err != nil {
			return p, spec.Invalid("allow", "%v", err)
		}
	}
	for _, text := range Expand(ask) {
		if slices.Contains(p.Ask, text) {
			continue
		}
		narrowed, err := Narrow(askable(ceiling), []string{text})
		if err != nil {
			return p, spec.Invalid("ask", "%v", err)
		}
		p.Ask = slices.Concat(p.Ask, narrowed)
	}
	if len(deny) > 0 {
		p.Deny = slices.Concat(p.Deny, Expand(deny))
	}
	return p, nil
}

// askable returns the rules under which a request can go, with or without a person. The bare "*" is
// none of them, since what it stands for depends on the other rules.
func askable(p spec.Policy) []string {
	return slices.Concat(AllowedBy(p), slices.DeleteFunc(slices.Clone(p.Ask), isBare))
}

func isBare(text string) bool {
	s, err := parseScope(text)
	return err == nil && s.bare()
}

func onlyAllowed(ceiling spec.Policy, asked []string) (p spec.Policy, err error) {
	p = ceiling
	if p.Allow, err = Narrow(AllowedBy(ceiling), asked); err != nil {
		return p, err
	}
	p.Secrets = slices.DeleteFunc(slices.Clone(p.Secrets), func(secret spec.Secret) bool {
		return !limitsHost(p.Allow, secret.Host) && (!within(asked, secret.Host) || !slices.Contains(AllowedBy(ceiling), secret.Host))
	})
	kept, _ := parseScopes("", AllowedBy(p)) // Narrow has read them
	p.Ask = slices.DeleteFunc(slices.Clone(p.Ask), func(text string) bool {
		s, _ := parseScope(text)
		return s.bare() || !slices.ContainsFunc(kept, func(k scope) bool {
			return s.hasHost(k.host) || k.hasHost(s.host) || isLoopback(s.host) && isLoopback(k.host)
		})
	})
	return p, nil
}

func within(ceiling []string, rule string) bool {
	_, err := Narrow(ceiling, []string{rule})
	return err == nil
}

// Intersect returns p, whose secrets both policies have, with the rules that let no more happen than either does.
func Intersect(p, was, now spec.Policy) spec.Policy {
	p.Allow, p.Ask, p.Deny = nil, nil, nil
	add := func(to *[]string, rules ...string) {
		for _, rule := range rules {
			if !slices.Contains(*to, rule) {
				*to = append(*to, rule)
			}
		}
	}
	add(&p.Deny, slices.Concat(was.Deny, now.Deny)...)
	if add(&p.Allow, rulesWithin(was.Allow, AllowedBy(now))...); len(p.Allow) < len(was.Allow) || !slices.Equal(AllowedBy(was), AllowedBy(now)) && slices.ContainsFunc(p.Secrets, func(s spec.Secret) bool { return limitsHost(now.Allow, s.Host) }) {
		add(&p.Allow, rulesWithin(now.Allow, AllowedBy(was))...) // a wide rule that went may have left narrower ones
	}
	p.Secrets = slices.DeleteFunc(p.Secrets, func(secret spec.Secret) bool {
		return !limitsHost(p.Allow, secret.Host) && (limitsHost(was.Allow, secret.Host) || limitsHost(now.Allow, secret.Host))
	})
	sameHosts := slices.Equal(askable(was), askable(now))
	for _, pair := range [][2]spec.Policy{{was, now}, {now, was}} {
		for _, rule := range pair[0].Ask {
			switch kept := rulesWithin([]string{rule}, askable(pair[1])); {
			case isBare(rule) && sameHosts && slices.ContainsFunc(pair[1].Ask, isBare):
				add(&p.Ask, rule)
			case isBare(rule):
			case kept == nil: // it must still hold back what is allowed, and may open nothing
				add(&p.Deny, rule)
			default:
				add(&p.Ask, kept...)
			}
		}
	}
	return p
}

// rulesWithin returns the rules that a ceiling covers.
func rulesWithin(rules, ceiling []string) (kept []string) {
	for _, rule := range rules {
		if slices.Contains(ceiling, rule) {
			kept = append(kept, rule)
		} else if narrowed, err := Narrow(ceiling, []string{rule}); err == nil {
			kept = append(kept, narrowed...)
		}
	}
	return kept
}
