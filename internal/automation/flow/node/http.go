package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/curl"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/service/approval"
)

const (
	maxRequests       = 10_000
	idempotencyHeader = "Idempotency-Key"
)

// httpNode sends one request, or with forEach one for each item of a list.
type httpNode struct {
	line    *curl.Template
	forEach *Field
	gate    bool
	asking
}

func compileHTTP(s *Settings) *Node {
	text := s.String("curl", "")
	if !s.mayParse("curl", text) {
		return nil
	}
	line, err := curl.Parse(text)
	if err != nil {
		s.fail("curl", "%w", err)
		return nil
	}
	h := &httpNode{line: line, gate: s.Bool("requireApproval", false), asking: compileAsking(s, "approvalSummary")}
	n := &Node{Run: h.run, Gate: h.gate, Reads: line.Paths(), Wants: Wants{
		Hosts: []string{line.Host()}, Credentials: line.Credentials(), Writes: writes(line.Method()), Method: line.Method(), Path: line.Path(),
	}}
	if s.String("forEach", "") != "" {
		h.forEach = s.Field("forEach", "", expr.ModeExpression)
		n.Reads = slices.DeleteFunc(slices.Clone(n.Reads), func(path []string) bool { return path[0] == "item" || path[0] == "index" })
	}
	return n
}

func writes(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

func (h *httpNode) run(ctx context.Context, step *Step) (expr.Value, error) {
	out := expr.NewObject()
	if step.Decision != nil {
		var err error
		if out, err = Outcome(step.Decision); err != nil {
			return out, err
		}
	}
	requests, err := h.requests(ctx, step)
	if err != nil {
		return nil, err
	}
	if h.forEach != nil {
		return h.sendAll(ctx, step, requests, out)
	}
	reply, err := h.send(ctx, step, requests[0])
	if err != nil {
		return nil, err
	}
	for key, v := range out.All() {
		reply.Set(key, v)
	}
	return reply, nil
}

// requests returns what to send. They are resolved once: after that they come
// from the decision or the saved state, so a repeat is the same to the byte.
func (h *httpNode) requests(ctx context.Context, step *Step) ([]*curl.Request, error) {
	if step.Decision != nil {
		requests, err := readRequests(step.Decision.Action, h.forEach != nil)
		for i, r := range requests {
			addKey(r, step.Key+"-edit-"+strconv.Itoa(i)) // if the edit dropped it
		}
		return requests, err
	}
	if step.State != nil && !h.gate {
		return readRequests(step.State, true)
	}
	requests, err := h.resolve(step)
	switch {
	case err != nil || len(requests) == 0:
		return nil, err
	case h.gate || step.ReviewLink == nil && step.policyAsks(ctx, requests):
		return nil, h.askAbout(ctx, step, requests)
	case h.forEach != nil || writes(requests[0].Method):
		return requests, step.Save(requests)
	}
	return requests, nil
}

func (h *httpNode) resolve(step *Step) ([]*curl.Request, error) {
	scopes := []expr.Scope{step.Scope}
	if h.forEach != nil {
		items, err := step.list(h.forEach)
		if err != nil {
			return nil, err
		}
		if items.Len() > maxRequests {
			return nil, fmt.Errorf("forEach has %d items; the limit is %d", items.Len(), maxRequests)
		}
		scopes = scopes[:0]
		for i, item := range items.Items() {
			scopes = append(scopes, itemScope{step.Scope, item, i})
		}
	}
	requests, size := make([]*curl.Request, len(scopes)), 0
	for i, scope := range scopes {
		r, warnings, err := h.line.Resolve(scope)
		if err != nil {
			return nil, &settingError{"curl", err}
		}
		step.Warnings = append(step.Warnings, warnings...)
		if h.once(step, r) {
			addKey(r, step.Key+"-"+strconv.Itoa(i))
		}
		text, _ := json.Marshal(r) // strings and numbers
		if size += len(text); size > MaxValue {
			return nil, fmt.Errorf("the requests are larger than %d MiB", MaxValue>>20)
		}
		requests[i] = r
	}
	return requests, nil
}

type itemScope struct {
	expr.Scope
	item  expr.Value
	index int
}

func (s itemScope) Lookup(name string) (expr.Value, bool) {
	switch name {
	case "item":
		return s.item, true
	case "index":
		return int64(s.index), true
	}
	return s.Scope.Lookup(name)
}

// once says that a request rests on an approval, so it must not happen twice.
func (h *httpNode) once(step *Step, r *curl.Request) bool {
	return h.gate || step.Decision != nil || step.Reviewed && writes(r.Method)
}

func addKey(r *curl.Request, key string) {
	if !slices.ContainsFunc(r.Headers, func(h curl.Header) bool { return strings.EqualFold(h.Name, idempotencyHeader) }) {
		r.Headers = append(r.Headers, curl.Header{Name: idempotencyHeader, Value: curl.Text{{Text: key}}})
	}
}

func describe(r *curl.Request) string { return fmt.Sprintf("%s %.200s", r.Method, r.URL) }

func (h *httpNode) askAbout(ctx context.Context, step *Step, requests []*curl.Request) (err error) {
	// Nobody should be asked about a request that could never be sent.
	if err := step.checkRequests(ctx, requests); err != nil {
		return Final(err)
	}
	for i, r := range requests {
		addKey(r, step.Key+"-"+strconv.Itoa(i))
	}
	q := Question{Kind: approval.KindRequest, Summary: describe(requests[0])}
	if h.forEach == nil {
		q.Action, err = json.Marshal(requests[0])
	} else {
		q.Kind, q.Summary = approval.KindRequests, step.Label
		q.Action, err = json.Marshal(requests)
	}
	if err != nil {
		return err
	}
	return h.ask(step, q, nil)
}

func readRequests(data json.RawMessage, list bool) (requests []*curl.Request, err error) {
	if !list {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	if err := jsonshape.DecodeStrict(data, &requests); err != nil {
		return nil, fmt.Errorf("read the request: %w", err)
	}
	if slices.Contains(requests, nil) || len(requests) > maxRequests {
		return nil, fmt.Errorf("expected at most %d requests, each an object", maxRequests)
	}
	for _, r := range requests {
		if err := r.Validate(); err != nil {
			return nil, err
		}
	}
	return requests, nil
}

// checkRequests says whether the policy and the credentials' hosts let all the requests go.
func (s *Services) checkRequests(ctx context.Context, requests []*curl.Request) error {
	for _, r := range requests {
		req, redact, err := s.withCredentials(ctx, r)
		if err != nil {
			return err
		}
		if _, err := s.Judge(req); err != nil {
			return errors.New(redact(err.Error()))
		}
	}
	return nil
}

// policyAsks says whether an ask rule matches any of the requests. What else is wrong with one shows when it is sent.
func (s *Services) policyAsks(ctx context.Context, requests []*curl.Request) bool {
	return len(s.Policy.Ask) > 0 && slices.ContainsFunc(requests, func(r *curl.Request) (ask bool) {
		if req, _, err := s.withCredentials(ctx, r); err == nil {
			ask, _ = s.Judge(req)
		}
		return ask
	})
}

// sendAll sends the requests in order, each with a checkpoint of its own, and
// stops at the first that fails. Large replies do not stop it: a list is never left half sent for their sake.
func (h *httpNode) sendAll(ctx context.Context, step *Step, requests []*curl.Request, out *expr.Object) (expr.Value, error) {
	size := 0
	for _, part := range step.Done {
		size += len(part)
	}
	for i := len(step.Done); i < len(requests); i++ {
		reply, err := h.send(ctx, step, requests[i])
		if err != nil {
			return nil, fmt.Errorf("request %d of %d (the %d before it were sent): %w", i+1, len(requests), i, err)
		}
		status, _ := reply.Get("status")
		body, _ := reply.Get("body")
		if size > MaxValue {
			body = nil
		}
		part := expr.Encode(expr.NewObject().Set("status", status).Set("body", body))
		if err := step.Append(part); err != nil {
			return nil, fmt.Errorf("after %d of %d requests were sent: %w", i+1, len(requests), err)
		}
		size += len(part)
	}
	results := make([]expr.Value, len(step.Done))
	for i, part := range step.Done {
		results[i] = parsedOrText(string(part))
	}
	if out.Set("results", expr.NewList(results...)).Set("total", len(results)); size > MaxValue || expr.Size(out) > MaxValue {
		return nil, Final(fmt.Errorf("all %d requests were sent, and the trace has the status of each; but their replies add up to more than the %d MiB that a step can pass on", len(requests), MaxValue>>20))
	}
	return out, nil
}
