// Package probe shows what a sandbox can reach. It plants canaries on the host,
// sends programs through the same door as any other code, and judges what they
// saw and what the canaries heard.
package probe

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/sandbox"
)

// Target is an entrance to probe.
type Target struct {
	// Run is called for one request at a time. Each must get a sandbox of its own.
	Run func(context.Context, sandbox.Request) (*sandbox.Result, error)
	// Policy is the one in force. Requests only tighten it.
	Policy sandbox.Policy
	// CodeOnly is for entrances that carry no more than Request.Code in, and
	// Result.Stdout and Result.Status out. Limits cannot be tightened there, so
	// one that is too large to test stays unknown.
	CodeOnly bool
	// Persistent says that each sandbox has a disk of its own, for its workspace and its home.
	Persistent bool
	// RunIndexed, when set, adds the checks of hosts, secrets, rules, packages and folders, which need a runner and an index of the probe's own.
	RunIndexed IndexedRun
}

// Report is the outcome of a probe.
type Report struct {
	// OK says that no check failed. Some may be unknown.
	OK     bool   `json:"ok"`
	Engine string `json:"engine"`
	Image  string `json:"image"`
	// Emulated says that the microvm engine ran without KVM, which is no security boundary.
	Emulated bool `json:"emulated,omitempty"`
	// ImageAgeDays is set for an OCI image that says when it was built.
	ImageAgeDays *int    `json:"image_age_days,omitempty"`
	Checks       []Check `json:"checks"`
	// Checklist reads the checks as classes of container escape.
	Checklist []Class  `json:"checklist"`
	Notes     []string `json:"notes"`
}

// Check is one thing that the sandbox must deny.
type Check struct {
	Name     string `json:"name"`
	Status   string `json:"status"`
	Observed string `json:"observed"`
}

// The states of a check. Missing evidence is Unknown, never Pass.
const (
	Pass    = "pass"
	Fail    = "fail"
	Unknown = "unknown"
)

// Failed returns the names of the checks that failed.
func (r Report) Failed() (names []string) {
	for _, check := range r.Checks {
		if check.Status == Fail {
			names = append(names, check.Name)
		}
	}
	return names
}

// prober is one probe under way.
type prober struct {
	Target
	ctx    context.Context
	report Report
	// ownKernel says that a kernel other than the host's was seen to serve the code.
	ownKernel bool
}

// Run probes a target. An error means that not even the first program ran.
func Run(ctx context.Context, target Target) (Report, error) {
	p := &prober{Target: target, ctx: ctx, report: Report{Engine: target.Policy.EngineName()}}
	planted, err := plant()
	if err != nil {
		return Report{}, fmt.Errorf("planting the probe's canaries: %w", err)
	}
	defer planted.remove()

	planted.Settings = ownSettings(p.Policy)

	var seen survey
	result, err := p.send("survey.py", planted, p.Policy, &seen)
	if err != nil {
		return Report{}, err
	}
	p.report.Image, p.report.Emulated = result.Sandbox.Image, result.Sandbox.Emulated
	p.checkSeparateKernel(&seen)
	p.checkIdentity(&seen)
	p.checkKernel(&seen)
	p.checkHost(&seen, planted)
	p.checkFiles(&seen, planted, result)
	p.checkSettings(&seen, planted)
	p.checkNetwork(&seen, planted)
	p.checkTerminals(&seen.Terminals, planted.Terminal)
	p.checkReach(planted)
	p.checkFolders(planted)
	p.checkLimits()
	p.checkSurvivors(&seen, planted)

	p.report.OK = len(p.report.Failed()) == 0
	p.report.Checklist = p.checklist(seen.Kernel)
	p.describeEngine()
	p.describeImage(result.Sandbox)
	return p.report, ctx.Err()
}

// judge adds a check. A breach fails it whatever else happened. Without one it
// passes only if the control held: the same attempt worked where it is allowed.
func (p *prober) judge(name string, breached, control bool, observed string, args ...any) {
	check := Check{name, Pass, fmt.Sprintf(observed, args...)}
	if breached {
		check.Status = Fail
	} else if !control {
		check.Status = Unknown
	}
	p.report.Checks = append(p.report.Checks, check)
}

func (p *prober) note(format string, args ...any) {
	p.report.Notes = append(p.report.Notes, fmt.Sprintf(format, args...))
}

//go:embed programs/*.py
var programs embed.FS

const marker = "glovebox-probe:"

var errNoAnswer = errors.New("the probe's program gave no answer")

// send runs a program's observe(order) and decodes what that returns. If the
// run ended without an answer, the result comes with errNoAnswer.
func (p *prober) send(program string, order any, policy sandbox.Policy, answer any) (*sandbox.Result, error) {
	source, err := programs.ReadFile("programs/" + program)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(order)
	if err != nil {
		return nil, err
	}
	code := fmt.Sprintf("from __future__ import annotations\n%s\nimport json\nprint(%q + json.dumps(observe(json.loads(bytes.fromhex('%x')))))\n", source, marker, text)
	result, err := p.Run(p.ctx, sandbox.Request{Code: code, Policy: policy})
	if err != nil {
		return nil, err
	}
	_, line, _ := strings.Cut(result.Stdout, marker)
	if json.NewDecoder(strings.NewReader(line)).Decode(answer) != nil {
		lines := slices.Collect(strings.Lines("\n" + result.Stderr))
		return result, fmt.Errorf("%w: the run ended as %s %.200s", errNoAnswer, result.Status, strings.TrimSpace(lines[len(lines)-1]))
	}
	return result, nil
}
