package egress

import (
	"errors"
	"fmt"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

// Denied is the error for a connection that the policy refused, as opposed to
// one that failed.
type Denied struct {
	Host   string
	Port   int
	Reason string
	// Rule would allow the connection. It is empty when none would.
	Rule string
}

func deny(to target, reason, rule string) error {
	return &Denied{Host: to.host, Port: to.port, Reason: reason, Rule: rule}
}

func (d *Denied) Error() string {
	text := fmt.Sprintf("denied %s: %s", target{d.Host, d.Port}, d.Reason)
	if d.Rule != "" {
		text += fmt.Sprintf(" (--allow %s would allow it)", Quote(d.Rule))
	}
	return text
}

// Quote writes a rule as a shell needs it.
func Quote(rule string) string {
	if strings.Contains(rule, " ") {
		return "'" + strings.ReplaceAll(rule, "'", `'\''`) + "'"
	}
	return rule
}

// decide turns the outcome of an attempt into its record.
func decide(to target, rule Rule, err error) spec.Connection {
	decision := spec.Connection{Host: to.host, Port: to.port, Allowed: true, Rule: rule.String()}
	if denied, ok := errors.AsType[*Denied](err); ok {
		decision.Allowed, decision.Reason, decision.Rule = false, denied.Reason, denied.Rule
	} else if err != nil {
		decision.Reason = fmt.Sprintf("%.200s", err)
	}
	return decision
}
