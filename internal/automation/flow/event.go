package flow

import (
	"encoding/json"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
)

// event is one entry of a run's log. Its JSON is stored data.
type event struct {
	Kind eventKind `json:"kind"`
	// Node is the node's place in the file.
	Node int `json:"node"`
	// At is when it happened, in Unix microseconds. Took is how long the node ran
	// in the call that this event ends.
	At   int64 `json:"at"`
	Took int64 `json:"took,omitempty"`
	// Value is an output or a pending payload, as the codec wrote it.
	Value json.RawMessage `json:"value,omitempty"`
	State json.RawMessage `json:"state,omitempty"`
	// Text is an error, or the description of an effect.
	Text       string `json:"text,omitempty"`
	HTTPStatus int    `json:"http_status,omitempty"`

	// A pause ends at Until, or with its Approval or Child, whichever is first.
	Until    time.Time `json:"until,omitzero"`
	Approval string    `json:"approval,omitempty"`
	Child    string    `json:"child,omitempty"`
	// Person says that a pause waits for somebody, here or in the child.
	Person   bool           `json:"person,omitempty"`
	Decision *node.Decision `json:"decision,omitempty"`

	Warnings []string    `json:"warnings,omitempty"`
	Notes    []node.Note `json:"notes,omitempty"`

	value expr.Value
}

type eventKind string

const (
	eventStart    eventKind = "start"    // a slow node began; only the trace needs it
	eventSave     eventKind = "save"     // Step.Save
	eventAppend   eventKind = "append"   // Step.Append
	eventEffect   eventKind = "effect"   // Step.effect
	eventPause    eventKind = "pause"    // the node asked to be called again
	eventCutOff   eventKind = "cut_off"  // a person was asked about an effect with no known end
	eventResume   eventKind = "resume"   // a pause ended, perhaps with a decision
	eventApproved eventKind = "approved" // Node.Review gave the values to run with
	eventRetry    eventKind = "retry"    // an attempt failed, and another follows
	eventDone     eventKind = "done"
	eventRefused  eventKind = "refused"
	eventCaught   eventKind = "caught" // a failure that takes the error handle
	eventFailed   eventKind = "failed"
	eventPark     eventKind = "park"    // the run let go of its process, and stored its global variables
	eventRecover  eventKind = "recover" // the main flow has stopped, and the error flow starts
)

func (e *event) time() time.Time { return time.UnixMicro(e.At).UTC() }

// size is about what the event adds to the store.
func (e *event) size() int {
	size := 64 + len(e.Value) + len(e.State) + len(e.Text)
	for _, text := range e.Warnings {
		size += len(text)
	}
	for _, note := range e.Notes {
		size += len(note.Summary) + len(note.Detail)
	}
	return size
}
