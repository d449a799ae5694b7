package flow

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/sandbox"
)

// Report is what a file wants, and what its author should look at.
type Report struct {
	// Hosts has "*" if data chooses one.
	Hosts       []string  `json:"hosts"`
	Packages    []string  `json:"packages"`
	Credentials []string  `json:"credentials"`
	Models      []string  `json:"models"`
	Workflows   []string  `json:"workflows"`
	Findings    []Finding `json:"findings"`
}

// Finding is a warning about a file that can run.
type Finding struct {
	// Code is a stable name for the kind of finding.
	Code    string `json:"code"`
	Node    string `json:"node,omitempty"`
	NodeID  string `json:"node_id,omitempty"`
	Message string `json:"message"`
}

func finding(v *vertex, code, format string, args ...any) Finding {
	f := Finding{Code: code, Message: fmt.Sprintf(format, args...)}
	if v != nil {
		f.Node, f.NodeID = v.label, v.id
	}
	return f
}

func (w *Workflow) warn(v *vertex, code, format string, args ...any) {
	w.findings = append(w.findings, finding(v, code, format, args...))
}

// droppedEdges are the findings that every run repeats, since one mistyped id can take a node out from behind its gate.
func (w *Workflow) droppedEdges() []string {
	texts := []string{}
	for _, f := range w.findings {
		if f.Code == "dropped_edge" && len(texts) < maxWarnings {
			texts = append(texts, cmp.Or(f.Node, "the file")+": "+f.Message)
		}
	}
	return texts
}

// Check reports on a workflow, as it would run under a policy. It runs nothing.
func (w *Workflow) Check(policy sandbox.Policy) Report {
	r := Report{[]string{}, []string{}, []string{}, []string{}, []string{}, append([]Finding{}, w.findings...)}
	add := func(to *[]string, wanted []string) { *to = append(*to, wanted...) }
	c := newChecker(w, policy)
	for _, v := range w.where(func(v *vertex) bool { return !v.inactive }) {
		add(&r.Hosts, v.Wants.Hosts)
		add(&r.Packages, v.Wants.Packages)
		add(&r.Credentials, v.Wants.Credentials)
		add(&r.Models, v.Wants.Models)
		add(&r.Workflows, v.Wants.Workflows)
		r.Findings = append(r.Findings, slices.Concat(c.checkWrite(v), c.checkGate(v), c.checkNames(v), checkWiring(v), c.checkPolicy(v))...)
	}
	for _, list := range []*[]string{&r.Hosts, &r.Packages, &r.Credentials, &r.Models, &r.Workflows} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	if len(r.Hosts) > 0 && r.Hosts[0] == "" {
		r.Hosts[0] = "*"
	}
	return r
}

// checker holds what the checks would otherwise work out again for each node.
type checker struct {
	*Workflow
	policy sandbox.Policy
	// nodeRules are those for http nodes, and codeRules those for sandboxes. Rules that do not parse allow nothing.
	nodeRules, codeRules *egress.Access
	// feeds lists, by node, those that may read or pass on its output.
	feeds [][]*vertex
	// tainted is where the output of each code or model node can go, and unreviewed
	// is where the run can go from that node without passing a person.
	sources             []*vertex
	tainted, unreviewed map[*vertex]set
	byFoldedLabel       map[string]*vertex
}

func newChecker(w *Workflow, policy sandbox.Policy) *checker {
	c := &checker{Workflow: w, policy: policy, feeds: make([][]*vertex, len(w.nodes)), tainted: map[*vertex]set{}, unreviewed: map[*vertex]set{}, byFoldedLabel: map[string]*vertex{}}
	c.nodeRules, _ = nodeAccess(policy)
	c.codeRules, _ = egress.NewAccess(policy)
	for _, v := range w.where(func(v *vertex) bool { return !v.inactive && v.kind != "sticky" }) {
		c.byFoldedLabel[strings.ToLower(v.label)] = v
		for _, feeder := range w.feeders(v) {
			c.feeds[feeder.index] = append(c.feeds[feeder.index], v)
		}
		if v.Wants.Source != "" {
			c.sources = append(c.sources, v)
		}
	}
	gates := make(set, len(w.nodes))
	for _, v := range w.nodes {
		gates[v.index] = c.isGate(v)
	}
	for _, source := range c.sources {
		c.tainted[source] = w.walk(c.feeds[source.index], func(v *vertex) []*vertex { return c.feeds[v.index] })
		c.unreviewed[source] = w.reach([]*vertex{source}, func(e *edge) bool {
			// Approving code, or a prompt, says nothing of what comes out of it.
			holds := gates[e.from.index] && !e.from.inactive && (e.from != source || source.reviewsItsOutput())
			return !holds || e.handle == handleRefused || e.handle == handleError
		})
	}
	return c
}

// feeders lists the nodes whose output v may read or pass on.
func (w *Workflow) feeders(v *vertex) []*vertex {
	fed, variables := make(set, len(w.nodes)), map[string]bool{}
	parents := slices.Contains([]string{"merge", "wait", "consoleLog", "output"}, v.kind)
	for _, path := range v.Reads {
		switch named := w.byLabel[path[0]]; {
		case named != nil && v.ancestors[named.index]:
			fed[named.index] = true
		case path[0] == "vars" || path[0] == "global":
			variables[strings.Join(path[1:min(2, len(path))], "")] = true // "" for all of them
		case !slices.Contains([]string{"now", "credentials", "executionId", "workflowName", "workflowDescription"}, path[0]):
			parents = true
		}
	}
	for _, e := range v.in {
		fed[e.from.index] = fed[e.from.index] || parents
	}
	for _, e := range v.back {
		fed[e.from.index] = true
	}
	return w.where(func(n *vertex) bool {
		return fed[n.index] || n.kind == "variable" && (variables[""] || variables[cmp.Or(textOf(n.settings.Data, "variableName"), "variable")])
	})
}

func (c *checker) checkWrite(v *vertex) []Finding {
	if !v.Wants.Writes || c.isGate(v) || v.notifier != nil {
		return nil
	}
	if v.kind != "http" && len(c.policy.Ask) > 0 && c.codeRules != nil && c.codeRules.AsksBeforeWrites() {
		return nil // each write of its code waits for a person
	}
	for _, source := range c.sources {
		if source != v && c.tainted[source][v.index] && (c.unreviewed[source][v.index] || !v.ancestors[source.index]) {
			return []Finding{finding(v, "ungated_write", "it sends out data from %s (%q) with no approval on the way; set requireApproval on it", source.Wants.Source, source.label)}
		}
	}
	return nil
}

func (c *checker) checkGate(v *vertex) []Finding {
	acts := func(n *vertex) bool {
		return !n.inactive && (n.Wants.Writes || n.kind == "execute" || n.Wants.Source == "a model")
	}
	switch {
	case !c.isGate(v):
		return nil
	case v.kind == "http" && v.loop != nil:
		return []Finding{finding(v, "approval_per_item", "it asks once for each item of %q; with forEach in place of the loop, one approval covers the list", v.loop.label)}
	case acts(v) || v.kind == "http":
		return nil
	}
	behind := c.reach([]*vertex{v}, mainEdge)
	guardsAction := slices.ContainsFunc(c.nodes, func(n *vertex) bool { return behind[n.index] && acts(n) })
	showsModelText := slices.ContainsFunc(c.sources, func(n *vertex) bool { return n.Wants.Source != "code" && c.tainted[n][v.index] })
	if v.kind == "code" || !guardsAction && !showsModelText {
		return []Finding{finding(v, "gate_on_arithmetic", "its approval guards only arithmetic, which changes nothing outside; put it on the step that acts")}
	}
	return nil
}

// checkNames speaks only of names that are nearly a label: any other may be a parent's field.
func (c *checker) checkNames(v *vertex) []Finding {
	for _, path := range v.Reads {
		switch named, near := c.byLabel[path[0]], c.byFoldedLabel[strings.ToLower(path[0])]; {
		case len(path) < 2 || path[0] == "input":
		case named != nil && !v.ancestors[named.index]:
			return []Finding{finding(v, "unknown_name", "it reads $%s, but no edge leads here from that node", named.label)}
		case named == nil && near != nil && v.ancestors[near.index]:
			return []Finding{finding(v, "unknown_name", "it reads $%s; did you mean $%s?", path[0], near.label)}
		}
	}
	return nil
}

func checkWiring(v *vertex) (findings []Finding) {
	if v.kind == "loop" && len(v.back) == 0 {
		findings = append(findings, finding(v, "wiring", `no edge returns to it with targetHandle "loop", so its results will be empty`))
	}
	for _, e := range v.out {
		switch {
		case e.handle == handleError && !v.catches:
			findings = append(findings, finding(v, "wiring", "its error edge to %q never fires without onErrorEnabled", e.to.label))
		case v.kind != "loop" && v.Branches != nil && e.fires("") && mainEdge(e):
			findings = append(findings, finding(v, "wiring", "its edge to %q fires on every branch; give it a sourceHandle: %s", e.to.label, strings.Join(v.Branches, ", ")))
		}
	}
	return findings
}

// foresee says whether the policy lets an http node's request go at all, and whether it then always asks a person.
func (c *checker) foresee(v *vertex) (possible, asks bool) {
	if c.nodeRules == nil {
		return false, false
	} else if v.Wants.Hosts[0] == "" {
		return true, v.Wants.Writes && len(c.policy.Ask) > 0 && c.nodeRules.AsksBeforeWrites()
	}
	u, ports := url.URL{Host: v.Wants.Hosts[0]}, []int{443, 80}
	if port, err := strconv.Atoi(u.Port()); err == nil {
		ports = []int{port}
	}
	asks = true
	for _, port := range ports {
		if can, always := c.nodeRules.Foresee(v.Wants.Method, u.Hostname(), port, v.Wants.Path); can {
			possible, asks = true, asks && always
		}
	}
	return possible, possible && asks
}

// isGate says that a node waits for a person, by its own settings or by an ask rule.
func (c *checker) isGate(v *vertex) bool {
	if v.Node == nil || v.Gate || len(v.Wants.Hosts) == 0 {
		return v.Node != nil && v.Gate
	}
	_, asks := c.foresee(v)
	return asks
}

func (c *checker) checkPolicy(v *vertex) (findings []Finding) {
	policy := c.policy
	for _, host := range v.Wants.Hosts {
		switch possible, asks := c.foresee(v); {
		case asks && v.notifier != nil:
			findings = append(findings, finding(v, "not_allowed", "an ask rule matches its request, and a hitl branch cannot wait for a person; send the notice where no ask rule applies"))
		case !possible && len(policy.Deny) > 0:
			findings = append(findings, finding(v, "not_allowed", "the policy denies this request to %s, or has no rule that allows it", host))
		case !possible:
			findings = append(findings, finding(v, "not_allowed", "the policy does not allow %s; pass --allow %[1]s, or add it to the profile", host))
		}
	}
	// Here the model's data and the request are in one node, out of checkWrite's sight.
	if v.kind == "agent" && v.Wants.Writes && c.codeRules != nil && !c.codeRules.AsksBeforeWrites() {
		findings = append(findings, finding(v, "ungated_write", "its model can call a tool or skill that has the network, with no approval; set requireApproval on that, or allowNetwork to false"))
	}
	if len(v.Wants.Packages) > 0 && !policy.Install {
		findings = append(findings, finding(v, "not_allowed", "it needs packages, and the profile allows no installs"))
	}
	return findings
}
