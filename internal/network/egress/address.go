package egress

import (
	"net/netip"
	"strings"

	"code.dny.dev/ssrf"
)

// class says which rules can reach an address.
type class int

const (
	public    class = iota // any rule
	private                // an exact rule: loopback, RFC 1918 and the rest of IANA's special registries
	forbidden              // none
)

const (
	neverAllowed   = "link-local, multicast and cloud metadata addresses are never allowed"
	needsExactRule = "a loopback or private address needs a rule that names its host exactly"
)

func classify(address netip.Addr) class {
	address = address.Unmap().WithZone("")
	if ssrf.IPv6NAT64Prefix.Contains(address) { // RFC 6052: the last four bytes are what is reached
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	switch address.String() {
	// The metadata services that are not link-local: AWS and Google over IPv6, Alibaba, Azure's host agent.
	case "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "100.100.100.200", "168.63.129.16":
		return forbidden
	}
	switch {
	case !address.IsGlobalUnicast() && !address.IsLoopback(): // RFC 3927, RFC 4291; 0.0.0.0 reaches this host
		return forbidden
	case ssrf.New().SafeAddr(address) != nil:
		return private
	}
	return public
}

// checkAddresses refuses a host if any of its addresses is out of the rule's
// reach: a name with both kinds is how rebinding starts.
func checkAddresses(rule Rule, to target, addresses []netip.Addr) error {
	var refusal error
	for _, address := range addresses {
		switch kind := classify(address); {
		case kind == forbidden:
			return deny(to, neverAllowed, "")
		case kind == private && !rule.exact:
			refusal = deny(to, needsExactRule, to.String())
		}
	}
	return refusal
}

// plainlyLocal says that a host is not public, as far as its spelling tells.
func plainlyLocal(host string) bool {
	address, err := netip.ParseAddr(host)
	return isLoopback(host) || err == nil && classify(address) != public
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || isLocalhost(host)
}

func isLocalhost(host string) bool {
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}
