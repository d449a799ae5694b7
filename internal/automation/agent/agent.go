// Package agent is the model loop, over the chat-completions protocol.
//
// All that a loop has done is in its State, which is plain JSON, so it can stop
// at any tool call and go on in another process. The package runs no code: it
// turns a call into a sandbox.Request, and the result into text for the model.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

const (
	// DefaultTurns is how often an agent may call its model unless told otherwise.
	DefaultTurns    = 30
	maxConversation = 8 << 20

	codeInTextPrompt = "To use run_code, reply with one ```python block, and you will be sent its output. Put no such block in your final answer."
)

// Agent is a model, its settings and its tools.
type Agent struct {
	Endpoint Endpoint
	// Model is what the workflow file asks for. Fallback is used once that fails.
	Model, Fallback string
	Temperature     *float64
	MaxTokens       int
	Effort          string
	// JSON asks for an answer in JSON, of the Schema if there is one.
	JSON   bool
	Schema json.RawMessage

	Tools    []*Tool
	MaxTurns int
	// ToolsOptional goes on without tools if the model cannot take any.
	// CodeInText then reads a block of Python in a reply as a call of run_code.
	ToolsOptional, CodeInText bool

	// Use answers a call whose tool exists and whose arguments are an object. An
	// error stops the loop with the call still pending.
	Use func(context.Context, *Tool, *Call) (expr.Value, error)
	// OnTurn, if set, is told of each call of the model.
	OnTurn func(Turn)
	// Save, if set, is called after a reply that calls tools and after each result.
	Save func() error
}

// State is a conversation.
type State struct {
	Messages []message `json:"messages"`
	Pending  []Call    `json:"pending,omitempty"`
	Used     []Used    `json:"used,omitempty"`
	Turns    int       `json:"turns"`
	Usage    Usage     `json:"usage"`
	ModelMS  int64     `json:"model_ms"`
	// Model is the one last called. Without lists what it does not take.
	Model        string   `json:"model"`
	Without      []string `json:"without,omitempty"`
	FallbackUsed bool     `json:"fallback_used,omitempty"`
	// Answered is set by a caller that has its answer, so that a last reply may be empty.
	Answered bool `json:"answered,omitempty"`
}

// Mark is a point in a conversation.
type Mark struct{ messages, used int }

// Mark returns the point that s has reached.
func (s *State) Mark() Mark { return Mark{len(s.Messages), len(s.Used)} }

// Since returns s without the messages and results before a mark.
func (s State) Since(m Mark) *State {
	s.Messages, s.Used = s.Messages[m.messages:], s.Used[m.used:]
	return &s
}

// Follow undoes Since, given the state at the mark. Nil is the beginning.
func (s *State) Follow(earlier *State) {
	if earlier != nil {
		s.Messages, s.Used = append(earlier.Messages, s.Messages...), append(earlier.Used, s.Used...)
	}
}

// Used is a tool call and its result.
type Used struct {
	Name      string          `json:"name"`
	Arguments *expr.Object    `json:"arguments"`
	Result    json.RawMessage `json:"result"`
	MS        int64           `json:"elapsed_ms"`
}

// Start begins a conversation.
func (a *Agent) Start(system, user string) *State {
	if a.JSON {
		system += "\n\nAnswer with JSON and nothing else."
	}
	if a.JSON && a.Schema != nil {
		system += " It must follow this schema: " + string(a.Schema)
	}
	s := &State{}
	if system = strings.TrimSpace(system); system != "" {
		s.Messages = append(s.Messages, message{Role: "system", Content: content(system)})
	}
	s.Messages = append(s.Messages, message{Role: "user", Content: content(user)})
	return s
}

// Run goes on until the model answers without calling a tool, and returns that answer.
func (a *Agent) Run(ctx context.Context, s *State) (string, error) {
	limit := cmp.Or(a.MaxTurns, DefaultTurns)
	limit = min(limit, cmp.Or(a.Endpoint.MaxTurns, limit))
	for {
		for len(s.Pending) > 0 {
			if err := a.answer(ctx, s); err != nil {
				return "", err
			}
		}
		if s.size() > maxConversation {
			return "", fmt.Errorf("the conversation with the model is larger than %d MiB", maxConversation>>20)
		}
		r, err := a.consult(ctx, s)
		if err != nil {
			return "", err
		}
		s.Turns++
		if s.Pending = a.callsIn(s, r); len(s.Pending) == 0 {
			if strings.TrimSpace(string(r.Content)) == "" && !s.Answered {
				return "", errors.New("the model called a tool, though it was offered none")
			}
			return string(r.Content), nil
		}
		// No tool acts if the model could not be told the result. A last turn may still ask for a review.
		if s.Turns > limit || s.Turns == limit && s.Pending[0].Name != ReviewName {
			return "", fmt.Errorf("the model was still calling tools after %d turns, which is its limit", limit)
		}
		s.Messages = append(s.Messages, r.message)
		if err := a.save(); err != nil {
			return "", err
		}
	}
}

func (a *Agent) save() error {
	if a.Save == nil {
		return nil
	}
	return a.Save()
}

func (s *State) size() (n int) {
	for _, m := range s.Messages {
		n += len(m.Content) + len(m.Reasoning) + len(m.ReasoningContent) + len(m.ReasoningDetails)
		for _, c := range m.ToolCalls {
			n += len(c.ID) + len(c.Function.Name) + len(c.Function.Arguments) + len(c.Extra)
		}
	}
	return n
}

func (a *Agent) tool(name string) *Tool {
	if i := slices.IndexFunc(a.Tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return a.Tools[i]
	}
	return nil
}

func (a *Agent) callsIn(s *State, r *reply) []Call {
	if len(a.Tools) == 0 || !s.takes(partTools) {
		r.ToolCalls = nil
		_, block, opened := strings.Cut(string(r.Content), "```python")
		if code, _, closed := strings.Cut(block, "\n```"); a.CodeInText && opened && closed {
			return []Call{{Name: RunCodeName, Arguments: expr.NewObject().Set("code", strings.TrimSpace(code))}}
		}
	}
	// What is asked for along with a review was planned without its answer.
	if i := slices.IndexFunc(r.ToolCalls, func(c toolCall) bool { return c.Function.Name == ReviewName }); i >= 0 {
		r.ToolCalls = r.ToolCalls[i : i+1]
	}
	return r.calls(s.Turns)
}

// answer settles the first pending call.
func (a *Agent) answer(ctx context.Context, s *State) (err error) {
	call, start := &s.Pending[0], time.Now()
	var result expr.Value
	switch tool := a.tool(call.Name); {
	case tool == nil:
		result = Failure(fmt.Errorf("there is no tool named %.64q", call.Name))
	case call.Arguments == nil:
		result = Failure(errors.New("the arguments must be a JSON object"))
	default:
		if result, err = a.Use(ctx, tool, call); err != nil {
			return err
		}
	}
	text := expr.Encode(result)
	m := message{Role: "tool", ToolCallID: call.ID, Content: content(text)}
	if call.ID == "" {
		m.Role = "user"
	}
	if call.Name != ReviewName {
		s.Used = append(s.Used, Used{call.Name, call.Arguments, text, time.Since(start).Milliseconds()})
	}
	s.Messages, s.Pending = append(s.Messages, m), s.Pending[1:]
	return a.save()
}
