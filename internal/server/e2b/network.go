package e2b

import (
	"net/http"
	"slices"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

type networkOptions struct {
	egressOptions
	portOptions
}

// egressOptions are those that can change later.
type egressOptions struct {
	AllowOut []string `json:"allowOut,omitzero"`
	DenyOut  []string `json:"denyOut,omitzero"`
	// DNSServers can only be empty, which is so of every sandbox.
	DNSServers  []string       `json:"dnsServers,omitzero"`
	Rules       map[string]any `json:"rules,omitempty"`
	EgressProxy map[string]any `json:"egressProxy,omitempty"`
}

const maxEntries, maxEntry = 1000, 1024

func (o networkOptions) check() error {
	switch {
	case len(o.AllowOut)+len(o.DenyOut) > maxEntries || slices.ContainsFunc(slices.Concat(o.AllowOut, o.DenyOut), func(entry string) bool { return len(entry) > maxEntry }):
		return refuse(http.StatusBadRequest, "allowOut and denyOut together take up to %d entries, each of up to %d bytes", maxEntries, maxEntry)
	case len(o.Rules) > 0:
		return notOffered("rules that transform requests", useSecrets)
	case o.EgressProxy != nil:
		return notOffered("a proxy of the caller's choice", "the operator can set network.upstream in glovebox.toml")
	case len(o.DNSServers) > 0:
		return notOffered("DNS servers", "its proxy resolves the names that the profile allows")
	}
	return o.portOptions.check()
}

// egressRules are egressOptions in Glovebox's terms.
type egressRules struct {
	// Allow is nil for all that the profile allows. Deny has hosts, and Ranges has addresses.
	Allow  []string `json:"allow,omitzero"`
	Deny   []string `json:"deny,omitempty"`
	Ranges []string `json:"ranges,omitempty"`
}

const allTraffic = "0.0.0.0/0"

// rules translates. At E2B an entry of allowOut beats denyOut, and here a denial beats
// all, so "deny everything but these" becomes a list of what is allowed, with no denial.
func (o egressOptions) rules(internet *bool) (r egressRules, _ error) {
	if isFalse(internet) || slices.Contains(o.DenyOut, allTraffic) {
		r.Allow = []string{}
	}
	for _, entry := range o.AllowOut {
		switch prefix, isRange := egress.ParseRange(entry); {
		case !isRange:
			r.Allow = append(r.Allow, entry)
		case prefix.IsSingleIP():
			r.Allow = append(r.Allow, prefix.Addr().String())
		case entry != allTraffic:
			return r, notOffered("a range of addresses in allowOut", "name each host or address, or leave allowOut out for all that the profile allows")
		}
	}
	if slices.Contains(o.AllowOut, allTraffic) {
		r.Allow = nil
	}
	for _, entry := range o.DenyOut {
		switch _, isRange := egress.ParseRange(entry); {
		case entry == allTraffic || slices.Contains(o.AllowOut, entry):
		case isRange:
			r.Ranges = append(r.Ranges, entry)
		default:
			r.Deny = append(r.Deny, entry)
		}
	}
	return r, nil
}

// tightened says that a sandbox's options take any of the network away.
func (settings sandboxSettings) tightened() bool {
	r, err := settings.Network.rules(settings.Internet)
	return err != nil || r.Allow != nil || len(r.Deny)+len(r.Ranges) > 0
}

// restriction returns what a sandbox's present options take away beyond its policy, which has the
// hosts that it was created with. So those cannot be widened, while all that came later can be undone.
func (settings sandboxSettings) restriction() (*sandbox.Restriction, error) {
	now, err := settings.Network.rules(settings.Internet)
	if err != nil {
		return nil, err
	}
	first := settings.Created
	if first.Allow != nil && now.Allow == nil || slices.ContainsFunc(first.Deny, func(host string) bool {
		return !slices.Contains(now.Deny, host) && (now.Allow == nil || slices.Contains(now.Allow, host))
	}) {
		return nil, notOffered("more network than a sandbox was created with", "create it with the most that it will need, and narrow that with updateNetwork")
	}
	r := &sandbox.Restriction{Deny: slices.Concat(now.Ranges, slices.DeleteFunc(now.Deny, func(host string) bool { return slices.Contains(first.Deny, host) }))}
	if first.Allow == nil || !slices.Equal(now.Allow, first.Allow) {
		r.Only = now.Allow
	}
	if r.Only == nil && len(r.Deny) == 0 {
		return nil, nil
	}
	return r, nil
}

// updateNetwork replaces all of the egress options, so one that is left out is cleared.
func (s *server) updateNetwork(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	var in struct {
		egressOptions
		Internet *bool `json:"allow_internet_access"`
	}
	if err := readBody(r, &in); err != nil {
		return err
	}
	b.settings.Network.egressOptions, b.settings.Internet = in.egressOptions, in.Internet
	if err := b.settings.Network.check(); err != nil {
		return err
	}
	restriction, err := b.settings.restriction()
	if err != nil {
		return err
	}
	return noContent(w, s.Sandboxes.Restrict(r.Context(), runs.CallerOf(r.Context()), b.ID, restriction, b.settings.encode()))
}
