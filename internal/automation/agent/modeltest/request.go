package modeltest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
)

// Request is a chat-completions request. Any other field is an error.
type Request struct {
	Model    string
	Messages []Message
	Tools    []struct {
		Type     string
		Function struct {
			Name, Description string
			Parameters        map[string]any
		}
	}
	Temperature         *float64
	MaxTokens           int            `json:"max_tokens"`
	MaxCompletionTokens int            `json:"max_completion_tokens"`
	ReasoningEffort     string         `json:"reasoning_effort"`
	ResponseFormat      map[string]any `json:"response_format"`

	gone <-chan struct{}
}

// Message is one message of a request.
type Message struct {
	Role, Content    string
	Reasoning        string
	ReasoningDetails json.RawMessage `json:"reasoning_details"`
	ToolCallID       string          `json:"tool_call_id"`
	ToolCalls        []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

// Last is the content of the last message.
func (r *Request) Last() string { return r.Messages[len(r.Messages)-1].Content }

// ToolNames lists the tools on offer.
func (r *Request) ToolNames() (names []string) {
	for _, tool := range r.Tools {
		names = append(names, tool.Function.Name)
	}
	return names
}

func read(r *http.Request) (*Request, error) {
	switch {
	case r.Method != http.MethodPost || r.URL.Path != "/v1/chat/completions":
		return nil, fmt.Errorf("no route %s %s", r.Method, r.URL.Path)
	case r.Header.Get("Authorization") != "Bearer "+Key:
		return nil, errors.New("wrong key")
	case r.Header.Get("Content-Type") != "application/json":
		return nil, errors.New("the body is not declared as JSON")
	}
	request := &Request{gone: r.Context().Done()}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(request); err != nil {
		return nil, err
	}
	// The server notices that a client has gone only once the body has been read.
	_, err := io.Copy(io.Discard, r.Body)
	return request, errors.Join(err, request.checkSettings(), request.checkMessages())
}

func (r *Request) checkSettings() error {
	if r.Model == "" || r.MaxTokens != 0 && r.MaxCompletionTokens != 0 || r.Tools != nil && len(r.Tools) == 0 {
		return errors.New("want a model, at most one limit of tokens, and no empty list of tools")
	}
	name, names := regexp.MustCompile(`^[\w-]{1,64}$`), r.ToolNames()
	for i, tool := range r.Tools {
		if tool.Type != "function" || !name.MatchString(names[i]) || slices.Index(names, names[i]) != i || tool.Function.Parameters["type"] != "object" {
			return fmt.Errorf("tool %d is not a well-formed function with a name of its own", i)
		}
	}
	return nil
}

// checkMessages wants each tool call answered once, before anything else is said.
func (r *Request) checkMessages() error {
	var open []string
	role := ""
	for i, m := range r.Messages {
		switch role = m.Role; {
		case role == "tool" && slices.Contains(open, m.ToolCallID):
			open = slices.DeleteFunc(open, func(id string) bool { return id == m.ToolCallID })
		case len(open) > 0, role != "user" && role != "assistant" && (role != "system" || i > 0):
			return fmt.Errorf("message %d, from %q, is out of place; calls without a result: %q", i, role, open)
		}
		if m.Content == "" && len(m.ToolCalls) == 0 {
			return fmt.Errorf("message %d is empty", i)
		}
		for _, call := range m.ToolCalls {
			if call.ID == "" || slices.Contains(open, call.ID) || call.Type != "function" || !json.Valid([]byte(call.Function.Arguments)) {
				return fmt.Errorf("message %d has a malformed tool call", i)
			}
			open = append(open, call.ID)
		}
	}
	if len(open) > 0 || role != "user" && role != "tool" {
		return errors.New("the conversation does not end with something to answer")
	}
	return nil
}
