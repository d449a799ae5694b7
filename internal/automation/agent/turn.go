package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/glovebox/glovebox/internal/service/modeltext"
)

// Turn describes a call of the model, for the trace.
type Turn struct {
	Model string `json:"model"`
	// Override says why Model is not the one that was asked for.
	Override string   `json:"override,omitempty"`
	Attempts int      `json:"attempts"`
	Usage    Usage    `json:"usage"`
	Text     string   `json:"text,omitempty"`
	Calls    []string `json:"tool_calls,omitempty"`
	Error    string   `json:"error,omitempty"`
	MS       int64    `json:"-"`
	Warnings []string `json:"-"`
}

// The parts of a request that a model may turn out not to take.
const (
	partTemperature = "temperature"
	partMaxTokens   = "max_tokens"
	partEffort      = "reasoning_effort"
	partReasoning   = "reasoning"
	partFormat      = "response_format"
	partTools       = "tools"
)

// consult gets the next reply, from the fallback model if the first fails.
func (a *Agent) consult(ctx context.Context, s *State) (*reply, error) {
	asked := a.Model
	if s.FallbackUsed {
		asked = a.Fallback
	}
	if _, err := a.Endpoint.address(); err != nil {
		return nil, err
	}
	if s.Model = cmp.Or(a.Endpoint.Model, asked); s.Model == "" {
		return nil, fmt.Errorf("%w: set GLOVEBOX_MODEL, or name under [model] in glovebox.toml", errNotConfigured)
	}
	turn := Turn{Model: s.Model}
	if asked != "" && asked != s.Model {
		turn.Override = fmt.Sprintf("%s overrides the file's model %s", a.Endpoint.ModelFrom, asked)
	}
	r, err := a.observe(ctx, s, &turn)
	if a.OnTurn != nil {
		a.OnTurn(turn)
	}
	if err == nil {
		return r, nil
	}
	if a.Fallback != "" && !s.FallbackUsed && a.Endpoint.Model == "" && ctx.Err() == nil {
		s.FallbackUsed, s.Without = true, nil
		return a.consult(ctx, s)
	}
	if turn.Attempts > 1 {
		err = fmt.Errorf("%w (%d attempts)", err, turn.Attempts)
	}
	return nil, fmt.Errorf("ask the model %.80s: %w", s.Model, err)
}

// observe accounts for a turn. Its span carries figures, and none of the text.
func (a *Agent) observe(ctx context.Context, s *State, turn *Turn) (*reply, error) {
	ctx, span := otel.Tracer("glovebox").Start(ctx, "chat "+s.Model)
	defer span.End()
	start := time.Now()
	r, err := a.negotiate(ctx, s, turn)
	turn.MS = time.Since(start).Milliseconds()
	s.ModelMS += turn.MS
	span.SetAttributes(attribute.String("gen_ai.operation.name", "chat"), attribute.String("gen_ai.request.model", s.Model))
	if err != nil {
		span.SetStatus(codes.Error, "")
		turn.Error = err.Error()
		return nil, err
	}
	span.SetAttributes(attribute.Int64("gen_ai.usage.input_tokens", r.usage.Prompt), attribute.Int64("gen_ai.usage.output_tokens", r.usage.Completion))
	s.Usage = Usage{s.Usage.Prompt + r.usage.Prompt, s.Usage.Completion + r.usage.Completion, s.Usage.Total + r.usage.Total}
	turn.Usage, turn.Text = r.usage, modeltext.Cut(string(r.Content))
	for _, c := range r.ToolCalls {
		turn.Calls = append(turn.Calls, fmt.Sprintf("%.64s", c.Function.Name))
	}
	if r.cut {
		turn.Warnings = append(turn.Warnings, "the model's reply was cut off at its limit of tokens")
	}
	return r, nil
}

// negotiate leaves out what the server says that its model does not take. There
// is no way to ask beforehand, and lists of model names go stale.
func (a *Agent) negotiate(ctx context.Context, s *State, turn *Turn) (*reply, error) {
	for {
		req := a.request(s)
		body, attempts, err := a.Endpoint.post(ctx, req)
		if turn.Attempts += attempts; err == nil {
			r, err := readReply(body)
			if errors.Is(err, errEmpty) && s.Answered {
				err = nil
			}
			return r, err
		}
		status, ok := errors.AsType[*statusError](err)
		part := ""
		switch {
		case !ok:
		case req.Temperature != nil && status.rejects(partTemperature):
			part = partTemperature
		case req.MaxTokens != 0 && status.rejects("max_completion_tokens"):
			part = partMaxTokens
		// OpenAI's newer models reason by default, and take tools here only once told not to.
		case req.Tools != nil && s.takes(partReasoning) && status.rejects("reasoning_effort to 'none'"):
			part = partReasoning
		case req.ReasoningEffort != "" && status.rejects(partEffort, "thinking"):
			part = partEffort
		case req.ResponseFormat != nil && status.rejects(partFormat, "json_schema"):
			part = partFormat
		case req.Tools != nil && a.ToolsOptional && s.Turns == 0 && status.lacksTools():
			part = partTools
		}
		if part == "" {
			return nil, err
		}
		if s.Without = append(s.Without, part); part != partMaxTokens {
			turn.Warnings = append(turn.Warnings, fmt.Sprintf("%.80s was asked again without %s, since %v", s.Model, part, err))
		}
	}
}

func (s *State) takes(part string) bool { return !slices.Contains(s.Without, part) }

func (a *Agent) request(s *State) *request {
	r := &request{Model: s.Model, Messages: s.Messages, MaxCompletionTokens: a.MaxTokens}
	if s.takes(partMaxTokens) {
		r.MaxTokens, r.MaxCompletionTokens = a.MaxTokens, 0
	}
	effort := a.Effort
	if !s.takes(partReasoning) {
		effort = "none"
	}
	if effort != "" && s.takes(partEffort) {
		r.ReasoningEffort = effort
	} else if s.takes(partTemperature) {
		r.Temperature = a.Temperature
	}
	if a.JSON && s.takes(partFormat) {
		if r.ResponseFormat = (map[string]any{"type": "json_object"}); a.Schema != nil {
			r.ResponseFormat = map[string]any{"type": "json_schema", "json_schema": map[string]any{"name": "output", "schema": a.Schema}}
		}
	}
	for _, tool := range a.Tools {
		if s.takes(partTools) {
			r.Tools = append(r.Tools, offer{"function", tool})
		}
	}
	if !s.takes(partTools) && a.CodeInText {
		r.Messages = slices.Clone(r.Messages)
		r.Messages[0].Content += "\n\n" + codeInTextPrompt
	}
	return r
}
