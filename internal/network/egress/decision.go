package egress

import (
	"errors"
	"fmt"
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// maxDecisions bounds the list, whose entries the code chooses.
const maxDecisions = 256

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
		text += fmt.Sprintf(" (--allow %s would allow it)", d.Rule)
	}
	return text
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

// record counts a decision. A count of -1 takes one back.
func (p *Proxy) record(decision spec.Connection, count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	find := func() int {
		return slices.IndexFunc(p.decisions, func(d spec.Connection) bool { d.Count = 0; return d == decision })
	}
	if find() < 0 && p.full(decision.Allowed) {
		decision = spec.Connection{Host: "*", Allowed: decision.Allowed, Reason: "further decisions, too many to list"}
	}
	if i := find(); i >= 0 {
		p.decisions[i].Count += count
	} else {
		decision.Count = count
		p.decisions = append(p.decisions, decision)
	}
}

// full gives each verdict a share, so that a flood of denials cannot hide what was reached.
func (p *Proxy) full(allowed bool) bool {
	listed := 0
	for _, decision := range p.decisions {
		if decision.Allowed == allowed {
			listed++
		}
	}
	return listed >= maxDecisions
}

// Drain returns the decisions made since the last call, oldest first, and
// starts the caps afresh for a kept sandbox's next run.
func (p *Proxy) Drain() []spec.Connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	decisions := slices.DeleteFunc(p.decisions, func(d spec.Connection) bool { return d.Count <= 0 })
	p.decisions = nil
	p.dials.Store(0)
	p.bytes.Store(0)
	return decisions
}
