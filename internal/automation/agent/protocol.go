package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

const maxCallsInTurn = 32

type request struct {
	Model               string    `json:"model"`
	Messages            []message `json:"messages"`
	Tools               []offer   `json:"tools,omitempty"`
	Temperature         *float64  `json:"temperature,omitempty"`
	MaxTokens           int       `json:"max_tokens,omitempty"`
	MaxCompletionTokens int       `json:"max_completion_tokens,omitempty"`
	ReasoningEffort     string    `json:"reasoning_effort,omitempty"`
	ResponseFormat      any       `json:"response_format,omitempty"`
}

type offer struct {
	Type     string `json:"type"`
	Function *Tool  `json:"function"`
}

type message struct {
	Role       string     `json:"role"`
	Content    content    `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	// Some servers want their reasoning back with the results of its calls, under the
	// name that they gave it. Ollama and vLLM use the first, and an older vLLM the second.
	Reasoning        content `json:"reasoning,omitempty"`
	ReasoningContent content `json:"reasoning_content,omitempty"`
	// OpenRouter wants these back exactly as they came, signatures and all.
	ReasoningDetails json.RawMessage `json:"reasoning_details,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string    `json:"name"`
		Arguments arguments `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

// content is a string, which some servers send as a list of parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	var parts []struct{ Text string }
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, (*string)(c))
	}
	var b strings.Builder
	for _, part := range parts {
		b.WriteString(part.Text)
	}
	*c = content(b.String())
	return nil
}

// arguments is JSON in a string, which some servers send without the string.
type arguments string

func (a *arguments) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(a)) != nil {
		*a = arguments(data)
	}
	return nil
}

// Usage counts tokens, as the server reports them.
type Usage struct {
	Prompt     int64 `json:"prompt_tokens"`
	Completion int64 `json:"completion_tokens"`
	Total      int64 `json:"total_tokens"`
}

type reply struct {
	message
	usage Usage
	cut   bool
}

func readReply(body []byte) (*reply, error) {
	var parsed struct {
		Choices []struct {
			Message struct {
				message
				Refusal string
			}
			FinishReason string `json:"finish_reason"`
		}
		Usage Usage
	}
	if err := json.Unmarshal(body, &parsed); err != nil || len(parsed.Choices) == 0 {
		return nil, fmt.Errorf("the reply is not a chat completion: %.200q", body)
	}
	choice := parsed.Choices[0]
	r := &reply{choice.Message.message, parsed.Usage, choice.FinishReason == "length"}
	r.Role, r.ToolCallID = "assistant", ""
	r.usage.Total = cmp.Or(r.usage.Total, r.usage.Prompt+r.usage.Completion)
	switch {
	case choice.Message.Refusal != "":
		return nil, fmt.Errorf("the model refused: %.500q", choice.Message.Refusal)
	case len(r.ToolCalls) > maxCallsInTurn:
		return nil, fmt.Errorf("the reply makes more than %d tool calls", maxCallsInTurn)
	case len(r.ToolCalls) == 0 && strings.TrimSpace(string(r.Content)) == "":
		return r, fmt.Errorf("%w (finish_reason %.40q)", errEmpty, choice.FinishReason)
	}
	return r, nil
}

var errEmpty = errors.New("the reply is empty")

// Call is a tool call that waits for its result.
type Call struct {
	// ID is empty for code taken from the text of a model that has no tools.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is nil if the model sent anything but an object. Being parsed
	// once, it reads the same to a reviewer and to the tool.
	Arguments *expr.Object `json:"arguments"`
}

// calls also repairs the message, which a strict server would not take back.
func (m *message) calls(turn int) []Call {
	calls := make([]Call, len(m.ToolCalls))
	seen := map[string]bool{"": true}
	for i := range m.ToolCalls {
		c := &m.ToolCalls[i]
		if c.Type = "function"; seen[c.ID] {
			c.ID = fmt.Sprintf("call_%d_%d", turn, i)
		}
		seen[c.ID] = true
		v, _ := expr.Decode([]byte(cmp.Or(strings.TrimSpace(string(c.Function.Arguments)), "{}")))
		args, _ := v.(*expr.Object)
		c.Function.Arguments = arguments(expr.Encode(args))
		calls[i] = Call{c.ID, c.Function.Name, args}
	}
	return calls
}
