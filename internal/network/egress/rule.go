package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// publicPrefix marks a rule that names one host but grants only what a
// wildcard would. Narrow needs it.
const publicPrefix = "public:"

// Rule names hosts that may be reached: "host", "*.domain" or "*", each with an
// optional ":port". An exact rule reaches any port unless it names one, and may
// lead to a loopback or private address. A wildcard reaches public addresses
// only, on ports 80 and 443 unless it names another.
type Rule struct {
	host  string // a normal host, "*.domain" or "*"
	port  int
	exact bool
	// byName has an upstream proxy given the host's name, as under an exact rule.
	byName bool
}

// ParseRule reads a rule as a user types it.
func ParseRule(text string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		return Rule{}, fmt.Errorf("host rule %.100q: %w", text, err)
	}
	return rule, nil
}

func parseRule(text string) (rule Rule, err error) {
	if strings.HasPrefix(text, "@") {
		return rule, unknownPreset()
	}
	if strings.ContainsAny(text, "/@") {
		return rule, errors.New("write HOST, *.DOMAIN or either with :PORT; a rule has no scheme, user, path or mask")
	}
	public := false
	if rest, ok := strings.CutPrefix(text, publicPrefix); ok && !numeric(rest) {
		text, public = rest, true
	}
	if rule.host, rule.port, err = splitPort(text); err != nil || rule.host == "*" {
		return rule, err
	}
	domain, wildcard := strings.CutPrefix(rule.host, "*.")
	if rule.host, err = normalHost(domain); err != nil {
		return rule, err
	}
	rule.exact = !wildcard && !public
	if address, err := netip.ParseAddr(rule.host); err == nil {
		if wildcard {
			return rule, errors.New("a wildcard goes before a domain, not an address")
		}
		if classify(address) == forbidden {
			return rule, errors.New(neverAllowed)
		}
	}
	if wildcard {
		rule.host = "*." + rule.host
	}
	return rule, nil
}

// splitPort returns port 0 for text that has none.
func splitPort(text string) (string, int, error) {
	if _, err := netip.ParseAddr(text); err == nil || !strings.Contains(text, ":") {
		return text, 0, nil
	}
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1], 0, nil
	}
	host, digits, err := net.SplitHostPort(text)
	port, _ := strconv.ParseUint(digits, 10, 17)
	if err != nil || port < 1 || port > 65535 {
		return "", 0, errors.New("the port must be a number from 1 to 65535")
	}
	return host, int(port), nil
}

// normalHost gives each host one spelling, so that the name that is matched is
// the name that is resolved.
func normalHost(host string) (string, error) {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return address.Unmap().String(), nil
	}
	invalid := errors.New("not a host name or an IP address")
	if len(host) > 1024 || !utf8.ValidString(host) {
		return "", invalid
	}
	name, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false)).ToASCII(host)
	name = strings.TrimSuffix(name, ".")
	if err != nil || len(name) > 253 {
		return "", invalid
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", invalid
		}
	}
	// Some resolvers take 2130706433, 127.1 and 0x7f000001 for addresses.
	if last := labels[len(labels)-1]; numeric(last) || strings.HasPrefix(last, "0x") {
		return "", invalid
	}
	return name, nil
}

func numeric(text string) bool { return strings.Trim(text, "0123456789") == "" }

// String returns the rule in the form that ParseRule reads.
func (r Rule) String() string {
	text := r.host
	if r.port != 0 {
		text = net.JoinHostPort(r.host, strconv.Itoa(r.port))
	}
	if !r.exact && !strings.HasPrefix(r.host, "*") {
		return publicPrefix + text
	}
	return text
}

// Exact says that the rule names one host.
func (r Rule) Exact() bool { return r.exact }

// ByName returns the rule for a host that the code did not choose. An upstream proxy is
// given its name, which then need not resolve here. If it does, its addresses are still checked.
func (r Rule) ByName() Rule {
	r.byName = true
	return r
}

func (r Rule) relaysName() bool { return r.exact || r.byName }

// anyHost says that the rule is "*", which deserves a warning.
func (r Rule) anyHost() bool { return r.host == "*" }

// Matches says whether the rule names this host and port. It does not resolve
// the host: the address is checked when it is dialed.
func (r Rule) Matches(host string, port int) bool {
	host, err := normalHost(host)
	return err == nil && r.hasHost(host) && r.hasPort(port)
}

// hasHost takes a normal host or the pattern of another rule.
func (r Rule) hasHost(host string) bool {
	if suffix, wildcard := strings.CutPrefix(r.host, "*"); wildcard {
		return strings.HasSuffix(host, suffix)
	}
	return host == r.host
}

func (r Rule) hasPort(port int) bool {
	if r.port != 0 {
		return port == r.port
	}
	return r.exact || port == 80 || port == 443
}

// covers says that r allows all that other does.
func (r Rule) covers(other Rule) bool {
	return r.hasHost(other.host) && (r.exact || !other.exact) && (r.port == other.port || r.hasPort(other.port))
}

// Rules is an allowlist. The empty one allows nothing.
type Rules []Rule

// parseRules reads a list of rules.
func parseRules(texts []string) (Rules, error) {
	rules := make(Rules, len(texts))
	for i, text := range texts {
		var err error
		if rules[i], err = ParseRule(text); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// HasExact says whether an exact rule names the host, on any port.
func (rs Rules) HasExact(host string) bool {
	return slices.ContainsFunc(rs, func(r Rule) bool { return r.exact && r.host == host })
}

// match prefers an exact rule, which grants more.
func (rs Rules) match(to target) (best Rule, found bool) {
	for _, rule := range rs {
		if rule.hasHost(to.host) && rule.hasPort(to.port) && (!found || rule.exact && !best.exact) {
			best, found = rule, true
		}
	}
	return best, found
}

// names is for lists that grant no access, where no port means every port.
func (rs Rules) names(to target) bool {
	return slices.ContainsFunc(rs, func(r Rule) bool { return r.hasHost(to.host) && (r.port == 0 || r.port == to.port) })
}

// target is where a connection is meant to go.
type target struct {
	host string // normal
	port int
}

func parseTarget(authority string, defaultPort int) (target, error) {
	host, port, err := splitPort(authority)
	if err == nil {
		host, err = normalHost(host)
	}
	if err != nil {
		return target{}, fmt.Errorf("host %.100q: %w", authority, err)
	}
	if port == 0 {
		port = defaultPort
	}
	return target{host, port}, nil
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }
