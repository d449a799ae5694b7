package cli

import (
	"cmp"
	"net"
	"strconv"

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
			note("denied %s: %s; to allow it, add --allow %[1]s", decision.Rule, decision.Reason)
		}
	}
	if denials > shown {
		note("%d more denials are in the run's record", denials-shown)
	}
}
