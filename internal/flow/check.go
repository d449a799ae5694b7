package flow

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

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

// Check reports on a workflow, as it would run under a policy. It runs nothing.
func (w *Workflow) Check(policy sandbox.Policy) Report {
	r := Report{[]string{}, []string{}, []string{}, []string{}, []string{}, append([]Finding{}, w.findings...)}
	add := func(to *[]string, wanted []string) {
		*to = append(*to, wanted...)
		slices.Sort(*to)
		*to = slices.Compact(*to)
	}
	for _, v := range w.where(func(v *vertex) bool { return !v.inactive }) {
		add(&r.Hosts, v.Wants.Hosts)
		add(&r.Packages, v.Wants.Packages)
		add(&r.Credentials, v.Wants.Credentials)
		add(&r.Models, v.Wants.Models)
		add(&r.Workflows, v.Wants.Workflows)
		r.Findings = slices.Concat(r.Findings, w.checkWrite(v), w.checkGate(v), w.checkNames(v), checkWiring(v), checkPolicy(v, policy))
	}
	if len(r.Hosts) > 0 && r.Hosts[0] == "" {
		r.Hosts[0] = "*"
	}
	return r
}

// feeders lists the nodes whose output v may read or pass on.
func (w *Workflow) feeders(v *vertex) (feeders []*vertex) {
	parents := slices.Contains([]string{"merge", "wait", "consoleLog", "output", "execute"}, v.kind)
	for _, path := range v.Reads {
		switch named := w.byLabel[path[0]]; {
		case named != nil && v.ancestors[named.index]:
			feeders = append(feeders, named)
		case path[0] == "vars" || path[0] == "global":
			feeders = append(feeders, w.where(func(n *vertex) bool {
				return n.kind == "variable" && (len(path) == 1 || path[1] == textOf(n.settings.Data, "variableName"))
			})...)
		case !slices.Contains([]string{"now", "credentials", "executionId", "workflowName", "workflowDescription"}, path[0]):
			parents = true
		}
	}
	for _, e := range v.in {
		if parents {
			feeders = append(feeders, e.from)
		}
	}
	for _, e := range v.back {
		feeders = append(feeders, e.from)
	}
	return feeders
}

// sources lists the code and model nodes whose output can reach v.
func (w *Workflow) sources(v *vertex) []*vertex {
	seen := make(set, len(w.nodes))
	for todo := w.feeders(v); len(todo) > 0; todo = todo[1:] {
		if n := todo[0]; !seen[n.index] && !n.inactive {
			seen[n.index] = true
			todo = append(todo, w.feeders(n)...)
		}
	}
	return w.where(func(n *vertex) bool { return seen[n.index] && n != v && n.Wants.Source != "" })
}

func (w *Workflow) checkWrite(v *vertex) []Finding {
	if !v.Wants.Writes || v.Gate || v.notifier != nil {
		return nil
	}
	for _, source := range w.sources(v) {
		open := func(e *edge) bool {
			// Approving code, or a prompt, says nothing of what comes out of it.
			holds := e.from.Gate && !e.from.inactive && (e.from != source || source.settings.Value("hitlEnabled") == true)
			return !holds || e.handle == handleRefused || e.handle == handleError
		}
		if w.reach([]*vertex{source}, open)[v.index] || !v.ancestors[source.index] {
			return []Finding{finding(v, "ungated_write", "it sends out data from %s (%q) with no approval on the way; set requireApproval on it", source.Wants.Source, source.label)}
		}
	}
	return nil
}

func (w *Workflow) checkGate(v *vertex) []Finding {
	acts := func(n *vertex) bool {
		return !n.inactive && (n.Wants.Writes || n.kind == "execute" || len(n.Wants.Models) > 0 || n.Wants.Source == "a model")
	}
	switch {
	case !v.Gate:
		return nil
	case v.kind == "http" && v.loop != nil:
		return []Finding{finding(v, "approval_per_item", "it asks once for each item of %q; with forEach in place of the loop, one approval covers the list", v.loop.label)}
	case acts(v) || v.kind == "http":
		return nil
	}
	behind := w.reach([]*vertex{v}, mainEdge)
	guardsAction := slices.ContainsFunc(w.nodes, func(n *vertex) bool { return behind[n.index] && acts(n) })
	if v.kind == "code" || !guardsAction && !slices.ContainsFunc(w.sources(v), func(n *vertex) bool { return n.Wants.Source != "code" }) {
		return []Finding{finding(v, "gate_on_arithmetic", "its approval guards only arithmetic, which changes nothing outside; put it on the step that acts")}
	}
	return nil
}

// checkNames speaks only of names that are nearly a label: any other may be a parent's field.
func (w *Workflow) checkNames(v *vertex) (findings []Finding) {
	for _, path := range v.Reads {
		for _, n := range w.nodes {
			var f Finding
			switch {
			case len(path) < 2 || n.kind == "sticky" || !strings.EqualFold(n.label, path[0]):
			case n.label == path[0] && !v.ancestors[n.index]:
				f = finding(v, "unknown_name", "it reads $%s, but no edge leads here from that node", n.label)
			case w.byLabel[path[0]] == nil && v.ancestors[n.index] && path[0] != "input":
				f = finding(v, "unknown_name", "it reads $%s; did you mean $%s?", path[0], n.label)
			}
			if f.Code != "" && !slices.Contains(findings, f) {
				findings = append(findings, f)
			}
		}
	}
	return findings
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

func checkPolicy(v *vertex, policy sandbox.Policy) (findings []Finding) {
	for _, host := range v.Wants.Hosts {
		u := url.URL{Host: host}
		port, err := strconv.Atoi(u.Port())
		allowed := allows(policy.Allow, u.Hostname(), port)
		if err != nil {
			allowed = allows(policy.Allow, u.Hostname(), 443) || allows(policy.Allow, u.Hostname(), 80)
		}
		if host != "" && !allowed {
			findings = append(findings, finding(v, "not_allowed", "the policy does not allow %s; pass --allow %[1]s, or add it to the profile", host))
		}
	}
	if len(v.Wants.Packages) > 0 && !policy.Install {
		findings = append(findings, finding(v, "not_allowed", "it needs packages, and the profile allows no installs"))
	}
	return findings
}
