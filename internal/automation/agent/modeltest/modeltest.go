// Package modeltest is a scripted chat-completions server on loopback. It is as
// strict as a hosted one, and a request that breaks the protocol fails the test.
package modeltest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Key is the only key that the server takes.
const Key = "scripted-model-key-0123456789"

// Reply answers one request.
type Reply func(http.ResponseWriter, *Request)

// Server gives its replies in order.
type Server struct {
	// URL is the base URL, as GLOVEBOX_MODEL_URL takes it.
	URL string

	t        testing.TB
	mu       sync.Mutex
	script   []Reply
	requests []*Request
}

// New starts a server for the life of the test. A request after the last reply fails the test.
func New(t testing.TB, script ...Reply) *Server {
	s := &Server{t: t, script: script}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/v1"
	return s
}

// Then adds replies to the script.
func (s *Server) Then(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, replies...)
}

// Requests returns what has been asked so far.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	request, err := read(r)
	s.mu.Lock()
	var reply Reply
	if err == nil && len(s.requests) < len(s.script) {
		reply = s.script[len(s.requests)]
		s.requests = append(s.requests, request)
	} else if err == nil {
		err = fmt.Errorf("the script has only %d replies", len(s.script))
	}
	s.mu.Unlock()
	if err != nil {
		s.t.Errorf("scripted model: %v", err)
		reply = Fail(http.StatusTeapot, err.Error())
	}
	reply(w, request)
}

// Say answers with text. Every completion counts 10 tokens in and 5 out.
func Say(text string) Reply { return complete("stop", map[string]any{"content": text}) }

// Call calls tools. Each name is followed by its arguments, as JSON text or as a value.
func Call(namesAndArguments ...any) Reply {
	return func(w http.ResponseWriter, r *Request) {
		var calls []any
		for pair := range slices.Chunk(namesAndArguments, 2) {
			arguments, ok := pair[1].(string)
			if !ok {
				data, _ := json.Marshal(pair[1])
				arguments = string(data)
			}
			calls = append(calls, map[string]any{
				"id": fmt.Sprintf("id_%d_%d", len(r.Messages), len(calls)), "type": "function",
				"function": map[string]any{"name": pair[0], "arguments": arguments},
			})
		}
		complete("tool_calls", map[string]any{"content": nil, "tool_calls": calls})(w, r)
	}
}

func complete(finish string, message map[string]any) Reply {
	message["role"] = "assistant"
	return respond(http.StatusOK, map[string]any{
		"object":  "chat.completion",
		"choices": []any{map[string]any{"index": 0, "finish_reason": finish, "message": message}},
		"usage":   map[string]int{"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
	})
}

// Fail answers with an error, and invites a retry at once.
func Fail(status int, message string) Reply {
	return func(w http.ResponseWriter, r *Request) {
		w.Header().Set("Retry-After", "0")
		respond(status, map[string]any{"error": map[string]string{"message": message}})(w, r)
	}
}

func respond(status int, body any) Reply {
	return func(w http.ResponseWriter, _ *Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // the client may have gone
	}
}

// Raw answers 200 with any body.
func Raw(body string) Reply {
	return func(w http.ResponseWriter, _ *Request) { fmt.Fprint(w, body) }
}

// Stall begins an answer and never ends it.
func Stall(w http.ResponseWriter, r *Request) {
	_ = http.NewResponseController(w).Flush()
	<-r.gone
}
