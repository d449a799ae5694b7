package spec

import "context"

// HTTPRequest is a request that the proxy has read, and what became of it.
type HTTPRequest struct {
	Method string `json:"method"`
	// URL is cut short if it is long. After an edit, it and Method are those that were sent.
	URL string `json:"url"`
	// Status is that of the answer which the code was given, and 0 if it got none.
	Status   int      `json:"status"`
	Decision Decision `json:"decision"`
	// Approval is the ID of the question about it, or of the one whose answer covered more like it.
	Approval string `json:"approval,omitempty"`
}

// Decision is what the rules or a person said of a request.
type Decision string

// The decisions. A question that nobody has answered counts as expired.
const (
	Allowed  Decision = "allowed"
	Denied   Decision = "denied"
	Approved Decision = "approved"
	Edited   Decision = "edited"
	Refused  Decision = "refused"
	Expired  Decision = "expired"
)

// HeldRequest is all of a request that waits for a person. In a header, {{secret:NAME}} stands for that secret.
type HeldRequest struct {
	Method  string   `json:"method"`
	URL     string   `json:"url"`
	Headers []Header `json:"headers"`
	// Body is set for text, and Binary for anything else.
	Body   string `json:"body,omitempty"`
	Binary []byte `json:"body_base64,omitempty"`
}

// Header is one line of a request's head.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// More is a reviewer's yes to further requests with the method and the host of the one that they approved.
type More struct {
	// Path is a pattern, as in a rule.
	Path       string `json:"path,omitempty"`
	Count      int    `json:"count,omitempty"`
	DurationMS int64  `json:"duration_ms,omitempty"`
}

// Answer is what came of a question.
type Answer struct {
	Decision Decision
	Reason   string
	// Request is what to send, if the decision is Approved or Edited.
	Request HeldRequest
	More    *More
}

// Gate puts the requests that match a policy's Ask to a person. Its methods are called concurrently.
type Gate interface {
	// Ask opens a question. Earlier has the latest requests before this one.
	Ask(ctx context.Context, request HeldRequest, earlier []HTTPRequest) (id string, err error)
	// Await returns once the question has been decided or has expired.
	Await(ctx context.Context, id string) (Answer, error)
	// Use comes just before the approved request is sent, and UseMore before each that the answer's More covers.
	// After an error nothing is sent.
	Use(ctx context.Context, id string) error
	UseMore(ctx context.Context, id string, request HTTPRequest) error
	// Conclude says what came of a question. One that is still open needs no answer any more, and is withdrawn.
	// The HTTP status is that of the host's answer, or 0.
	Conclude(id string, outcome Outcome, httpStatus int, summary string) (withdrawn bool)
}

// Outcome says whether a held request reached its host.
type Outcome string

// The outcomes.
const (
	Sent      Outcome = "sent"
	NotSent   Outcome = "not_sent"
	MaybeSent Outcome = "may_have_been_sent"
)
