package node

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Step is one execution of a node: one pass of a loop, through all its pauses
// and retries. Run is called afresh after each, with what the node last saved.
// A Step is for one goroutine.
type Step struct {
	*Services
	// Key is the same for every call of this step, and for no other step of any run.
	Key   string
	Label string
	Scope expr.Scope
	// Inputs maps the label of each direct parent that ran to its output.
	Inputs *expr.Object

	// Request is what started the run: its headers, query and body.
	Request *expr.Object

	// State is what Save, ask or sleep last stored, or nil at first.
	State json.RawMessage
	// Decision answers the ask that stored State. It is nil after a later Save.
	Decision *Decision
	// Done is what Append has stored so far.
	Done []json.RawMessage
	// Happened says that a crash cut off the effect that followed State, and that
	// a person found it had taken place: go on without making it again.
	Happened bool
	// Approved holds the values of the node's fields as a person approved them.
	Approved *expr.Object
	// Gated says that an approval node or requireApproval lies on the way here.
	// Reviewed says that any gate does, an agent with hitlEnabled included.
	Gated, Reviewed bool

	// Checkpoint stores the state and the mark of an effect before it returns.
	// Nodes use Save and Effect.
	Checkpoint func(state json.RawMessage, effect string) error
	// Append adds to Done and closes any open effect, leaving State and Decision.
	// Unlike saving a growing state, it keeps a long list's checkpoints linear.
	Append func(json.RawMessage) error
	// Execute starts a saved workflow as this step's child, once, and returns how
	// it ended. While that is open, and wait is set, the error is a *Pause.
	Execute func(ctx context.Context, workflow string, body expr.Value, wait bool) (expr.Value, error)
	// ReviewLink is set on a hitl branch alone. It makes the reviewer's link.
	ReviewLink func(context.Context) (placeholder, link string, err error)
	// Report keeps what has come of the request after those in Done with the approval of Decision, if there is one.
	Report func(store.RequestOutcome) error
	// Warnings and Notes are gathered for the trace.
	Warnings []string
	Notes    []Note
}

// Services is what a run gives its nodes.
type Services struct {
	// Policy is the run's ceiling. A node's request can only tighten it.
	Policy sandbox.Policy
	// RunCode runs code in a sandbox, and records it. Prepare resolves a request's
	// image and packages and runs nothing, for an approval to be bound to them.
	RunCode, Prepare func(context.Context, runs.Request) (*sandbox.Result, error)
	// RequireApproval says that the profile wants every piece of code approved. RunCode then
	// refuses, and RunApproved takes the id of the approval.
	RequireApproval bool
	RunApproved     func(ctx context.Context, approvalID string, req runs.Request) (*sandbox.Result, error)
	// Model is the operator's model server.
	Model agent.Endpoint
	// Transport obeys the run's egress policy.
	Transport http.RoundTripper
	// Judge says whether the policy has a request wait for a person, or why it refuses it.
	Judge func(*http.Request) (ask bool, _ error)
	// Credential returns a stored value if the operator bound it to hostPort.
	Credential func(ctx context.Context, name, hostPort string) (string, error)
	Log        *slog.Logger
}

// Note is a line of a step's trace: a model call, a sandbox run or a decision.
type Note struct {
	// Kind is "model", "sandbox", "tool", "request", "workflow" or "decision".
	Kind    string `json:"kind"`
	Summary string `json:"summary"`
	// Ref is the id of the sandbox run, workflow run or approval.
	Ref    string          `json:"ref,omitempty"`
	MS     float64         `json:"duration_ms,omitempty"`
	Detail json.RawMessage `json:"detail,omitempty"`
}

// eval returns a field's value, and notes its warnings.
func (s *Step) eval(f *Field) (expr.Value, error) {
	if v, ok := s.Approved.Get(f.Key); ok {
		return v, nil
	}
	if f.compiled == nil {
		return f.literal, nil
	}
	v, warnings, err := f.compiled.Eval(s.Scope)
	s.Warnings = append(s.Warnings, warnings...)
	if err != nil {
		return nil, &settingError{f.Key, err}
	}
	return v, nil
}

// first is the output of the first direct parent that ran, or an empty object.
func (s *Step) first() expr.Value {
	for _, v := range s.Inputs.All() {
		return v
	}
	return expr.NewObject()
}

// text is eval rendered as a string.
func (s *Step) text(f *Field) (string, error) {
	v, err := s.eval(f)
	return expr.Render(v), err
}

// Save stores state, as JSON, and closes any open effect.
func (s *Step) Save(state any) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	s.State, s.Decision, s.Happened = data, nil, false
	return s.Checkpoint(data, "")
}

// effect marks that the node is about to act outside, as described. If the
// process dies before the node saves, pauses or returns, the run waits for a
// person; on their word it is called again with the same State and Decision.
func (s *Step) effect(description string) error { return s.Checkpoint(nil, description) }

// ask returns the error with which Run pauses for a person. The node is called
// again with state and the Decision. An expiry is a refusal.
func (s *Step) ask(q Question, state any) error { return pause(&Pause{Question: &q}, state) }

// sleep returns the error with which Run pauses until a time.
func (s *Step) sleep(until time.Time, state any) error { return pause(&Pause{Until: until}, state) }

func pause(p *Pause, state any) (err error) {
	if p.State, err = json.Marshal(state); err != nil {
		return err
	}
	return p
}

// Pause is a node's request to be called again later. It holds no process.
type Pause struct {
	State    json.RawMessage
	Question *Question
	Until    time.Time
	// Child is the workflow run whose end is awaited, and Person says that it waits for one.
	Child  string
	Person bool
}

func (*Pause) Error() string { return "the step is paused" }

// Question is what a person is asked to decide.
type Question struct {
	// Kind says what Action is, as one of approval's kinds.
	Kind    string
	Summary string
	// Action is exactly what will happen, as JSON. An edit replaces it.
	Action json.RawMessage
	// Bound is further JSON that the approval covers and no edit can change, such
	// as a tool's name, code, policy, image and layer.
	Bound json.RawMessage
	// Expires is how long the person has. Zero is the operator's default.
	Expires time.Duration
}

// Decision is a person's answer.
type Decision struct {
	ID string `json:"id"`
	// Verdict is Accepted, Edited or Refused.
	Verdict string `json:"verdict"`
	// Action is the question's, or the edit. Act on this and on nothing else.
	Action json.RawMessage `json:"action,omitempty"`
	Reason string          `json:"reason,omitempty"`
	By     string          `json:"by,omitempty"`
}

// The verdicts, as a node's output spells them.
const (
	Accepted = "accepted"
	Edited   = "edited"
	Refused  = "refused"
)
