package flow

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// The states of a run. The last four are final.
const (
	StatusRunning  = "running"
	StatusWaiting  = "waiting" // for a timer
	StatusPending  = "pending" // for a person
	StatusSuccess  = "success"
	StatusError    = "error"
	StatusRefused  = "refused"
	StatusCanceled = "canceled"
)

// origin is what a run was given. Its JSON is stored data.
type origin struct {
	Caller  store.Caller `json:"caller"`
	Profile string       `json:"profile"`
	// Policy is set if the operator's flags changed the profile's. Otherwise the
	// profile is read on each resume, so that tightening it reaches open runs.
	Policy  *sandbox.Policy `json:"policy,omitempty"`
	NoCache bool            `json:"no_cache,omitempty"`
	Request json.RawMessage `json:"request"`
	Trace   string          `json:"traceparent,omitempty"`

	// Of a child run. Detached says that the parent does not wait for it.
	Depth    int             `json:"depth,omitempty"`
	Vars     json.RawMessage `json:"vars,omitempty"`
	Detached bool            `json:"detached,omitempty"`
	// Gated and Reviewed are those of the step that started it.
	Gated    bool `json:"gated,omitempty"`
	Reviewed bool `json:"reviewed,omitempty"`
}

// run is a stored run, read back and replayed.
type run struct {
	*machine
	id      string
	head    store.FlowRun
	origin  origin
	request *expr.Object
	codec   *codec
	// events and stored measure the log.
	events, stored int
}

func readOrigin(ctx context.Context, r store.Reader, head store.FlowRun) (o origin, err error) {
	data, err := r.Blob(ctx, head.Start)
	if err == nil {
		err = json.Unmarshal(data, &o)
	}
	return o, err
}

// replay rebuilds a run's state. observe may be nil.
func (e *Engine) replay(ctx context.Context, head store.FlowRun, observe observer) (*run, error) {
	w, err := e.workflow(ctx, head.Source)
	if err != nil {
		return nil, err
	}
	r := &run{machine: newMachine(w, observe), id: head.ID, head: head}
	if r.origin, err = readOrigin(ctx, e.Store.Reader, head); err != nil {
		return nil, err
	}
	request, err := expr.Decode(r.origin.Request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	r.request, _ = request.(*expr.Object)
	r.codec, r.origin.Request = newCodec(member(request, "body")), nil // the text is not needed again
	checkpoints, err := e.Store.FlowCheckpoints(ctx, head)
	if err != nil {
		return nil, err
	}
	for n, data := range checkpoints {
		if err := r.replayCheckpoint(data); err != nil {
			return nil, fmt.Errorf("read checkpoint %d of %s: %w", n, head.ID, err)
		}
	}
	return r, nil
}

func (r *run) replayCheckpoint(data []byte) error {
	var events []event
	err := json.Unmarshal(data, &events)
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	for i := range events {
		e := &events[i]
		if e.Node < 0 || e.Node >= len(r.states) {
			return errDamaged
		}
		if e.Value != nil {
			if e.value, err = r.codec.decode(e.Value); err != nil {
				return err
			}
		}
		r.events, r.stored = r.events+1, r.stored+e.size()
		r.apply(e)
	}
	return nil
}

// workflow returns the compiled file with this digest.
func (e *Engine) workflow(ctx context.Context, digest string) (*Workflow, error) {
	if w := e.recent.Load(); w != nil && w.digest == digest {
		return w, nil
	}
	source, err := e.Store.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	w, err := loadStored(source)
	if err == nil {
		e.recent.Store(w)
	}
	return w, err
}
