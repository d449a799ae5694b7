package egress

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// restriction is a spec.Restriction, parsed. The nil one forbids nothing.
type restriction struct {
	// only is nil if it leaves every host.
	only, deny Rules
	ranges     []netip.Prefix
}

const restricted = "the sandbox's caller has restricted its network"

// ParseRange reads an address or a CIDR range.
func ParseRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		address = address.Unmap()
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 { // addresses are compared in their plain form
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, err == nil
}

func parseRestriction(given *spec.Restriction) (r *restriction, err error) {
	if given == nil {
		return nil, nil
	} else if count := len(given.Only) + len(given.Deny); count > maxRules {
		return nil, spec.Invalid("deny", "there are %d rules, and the limit is %d", count, maxRules)
	}
	r = &restriction{}
	if given.Only != nil {
		if r.only, err = parseRules(given.Only); err != nil {
			return nil, spec.Invalid("allow", "%v", err)
		}
	}
	for _, text := range given.Deny {
		if prefix, ok := ParseRange(text); ok {
			r.ranges = append(r.ranges, prefix)
		} else if rule, err := ParseRule(text); err == nil {
			r.deny = append(r.deny, rule)
		} else {
			return nil, spec.Invalid("deny", "%v", err)
		}
	}
	return r, nil
}

// CheckRestriction returns a *spec.RequestError if a restriction is malformed, or would leave a host that the policy does not allow.
func CheckRestriction(policy spec.Policy, given *spec.Restriction) error {
	if _, err := parseRestriction(given); err != nil || given == nil {
		return err
	}
	for _, text := range given.Only {
		if !within(askable(policy), text) {
			return spec.Invalid("allow", "%.100s is not among the hosts that the sandbox was created with", text)
		}
	}
	return nil
}

// Restrict replaces the proxy's restriction. A connection that it forbids carries no further byte.
func (p *Proxy) Restrict(given *spec.Restriction) error {
	r, err := parseRestriction(given)
	if err == nil {
		p.restriction.Store(r)
		p.transport.CloseIdleConnections() // a request that got one would fail, and not be refused
	}
	return err
}

func (r *restriction) checkHost(to target) error {
	if r == nil {
		return nil
	}
	denies := func(rule Rule) bool { return scope{Rule: rule}.restricts(to) }
	if r.only != nil && !r.only.names(to) || slices.ContainsFunc(r.deny, denies) {
		return deny(to, restricted, "")
	}
	return nil
}

// checkAddresses also refuses a host that only the upstream proxy can resolve, since it may lie in any range.
func (r *restriction) checkAddresses(to target, addresses []netip.Addr) error {
	if r == nil {
		return nil
	}
	for _, prefix := range r.ranges {
		if len(addresses) == 0 || slices.ContainsFunc(addresses, prefix.Contains) {
			return deny(to, restricted, "")
		}
	}
	return nil
}

func (r *restriction) checkRoute(open *route) error {
	return cmp.Or(r.checkHost(open.to), r.checkAddresses(open.to, open.addresses))
}
