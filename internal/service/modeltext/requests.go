package modeltext

import (
	"fmt"
	"strings"

	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

// Rules tells a model of a policy's ask and deny rules, in sentences that each follow a space.
func Rules(policy sandbox.Policy) (text string) {
	if len(policy.Ask) > 0 {
		text += fmt.Sprintf(" These requests wait for a person, so set no short timeout on them: %.500s.", strings.Join(policy.Ask, "; "))
	}
	if len(policy.Deny) > 0 {
		text += fmt.Sprintf(" These are denied: %.500s.", strings.Join(policy.Deny, "; "))
	}
	return text
}

// Requests tells of the first few requests that did not simply pass, which the code may not have printed.
func Requests(requests []sandbox.HTTPRequest) (lines []string) {
	const shown = 10
	for _, r := range requests {
		what := map[sandbox.Decision]string{
			sandbox.Denied: "was denied by the rules", sandbox.Refused: "was refused by a person", sandbox.Expired: "was not approved in time, and not sent",
			sandbox.Edited: "is what a person sent in place of the code's own",
		}[r.Decision]
		if what != "" && len(lines) < shown {
			lines = append(lines, fmt.Sprintf("The request %s %s.", termsafe.Line(fmt.Sprintf("%s %.200s", r.Method, r.URL)), what))
		}
	}
	return lines
}
