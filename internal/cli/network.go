package cli

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/sandbox"
)

// explainReach says which packages have changed, what the proxy denied, and the flag that would allow it.
func explainReach(result *sandbox.Result) {
	if result.Install != nil {
		for _, change := range result.Install.Changes {
			note("%s has changed from %s to %s", change.Name, cmp.Or(change.From, "absent"), cmp.Or(change.To, "absent"))
		}
	}
	const shown = 10
	denials := 0
	for _, decision := range result.Network {
		if decision.Allowed {
			continue
		}
		switch denials++; {
		case denials > shown:
		case decision.Port == 0:
			note("denied: %s", decision.Reason)
		case decision.Rule == "":
			note("denied %s: %s", net.JoinHostPort(decision.Host, strconv.Itoa(decision.Port)), decision.Reason)
		default:
			note("denied %s: %s; to allow it, add --allow %s", decision.Rule, decision.Reason, egress.Quote(decision.Rule))
		}
	}
	if denials > shown {
		note("%d more denials are in the run's record", denials-shown)
	}
	told := map[string]bool{}
	for _, r := range slices.Backward(result.Requests) { // of a request and its retries, the last says most
		if r.Approval == "" || told[r.Approval] || len(told) == shown {
			continue
		}
		switch told[r.Approval] = true; {
		case r.Decision == sandbox.Refused:
			note("%s %s was refused (%s)", r.Method, r.URL, r.Approval)
		case r.Decision == sandbox.Expired:
			note("%s %s was not sent, since nobody had approved it (%s)", r.Method, r.URL, r.Approval)
		case r.Status == 0:
			note("%s %s was approved, but its client had stopped waiting; give it a longer timeout, or a retry. See whether it was sent with: glovebox approvals show %s", r.Method, r.URL, r.Approval)
		}
	}
}
