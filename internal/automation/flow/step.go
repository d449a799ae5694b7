package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

// call runs a node once and records what came of it. It lets go of d.mu meanwhile.
func (d *driver) call(ctx context.Context, v *vertex) {
	ctx, span := telemetry.Tracer().Start(ctx, "flow.node", trace.WithAttributes(
		attribute.String("glovebox.node.label", v.label), attribute.String("glovebox.node.type", v.kind)))
	defer span.End()
	step := d.newStep(ctx, v)
	reviewing := v.Review != nil && step.Approved == nil
	began := time.Now()
	d.mu.Unlock()
	output, err := invoke(ctx, v, step, reviewing)
	d.mu.Lock()
	if errors.Is(err, store.ErrUnavailable) {
		d.broken = cmp.Or(d.broken, err)
	}
	if err != nil && ctx.Err() != nil || d.broken != nil {
		return // stopped from outside, so the node has not failed
	}
	e := &event{Kind: eventDone, Node: v.index, Took: time.Since(began).Microseconds(), value: output}
	e.Warnings, e.Notes = drain(step)
	if pause, ok := errors.AsType[*node.Pause](err); ok {
		d.suspend(ctx, v, e, pause)
		return
	}
	switch {
	case errors.Is(err, node.ErrRefused):
		e.Kind = eventRefused
	case err != nil:
		d.classify(v, e, err)
		// Not the message, which may quote data.
		span.SetStatus(codes.Error, string(e.Kind))
	case reviewing:
		e.Kind = eventApproved
	}
	d.record(ctx, e)
}

func invoke(ctx context.Context, v *vertex, step *node.Step, reviewing bool) (output expr.Value, err error) {
	// A panic would otherwise end each server that took the run over in turn.
	defer func() {
		if cause := recover(); cause != nil {
			output, err = nil, node.Final(fmt.Errorf("internal error: %v", cause))
		}
	}()
	if reviewing {
		output, err = v.Review(step)
	} else {
		output, err = v.Run(ctx, step)
	}
	// The input does not count. A textInput node has it twice, and whatever was accepted must be able to pass through.
	if expr.Size(output) > node.MaxValue+2*expr.Size(step.Request) {
		return nil, node.Final(fmt.Errorf("the output is larger than %d MiB", node.MaxValue>>20))
	}
	return output, err
}

// drain takes what a step has gathered for the trace.
func drain(step *node.Step) (warnings []string, notes []node.Note) {
	warnings, notes = slices.Compact(step.Warnings), step.Notes
	step.Warnings, step.Notes = nil, nil
	return warnings[:min(len(warnings), maxWarnings)], notes
}

// classify decides between another attempt, the error handle and failing the run.
func (d *driver) classify(v *vertex, e *event, err error) {
	e.Text, e.value = err.Error(), nil
	_, final := errors.AsType[*node.FinalError](err)
	thrown, isThrown := errors.AsType[*node.Thrown](err)
	switch {
	case isThrown:
		e.Kind, e.HTTPStatus = eventFailed, thrown.HTTPStatus
	case !final && d.stateOf(v).failures+1 < v.attempts:
		e.Kind, e.Until = eventRetry, time.Now().Add(v.retryWait)
	case v.catches:
		e.Kind, e.value = eventCaught, expr.NewObject().Set("error", e.Text).Set("_errorBranch", true)
	default:
		e.Kind = eventFailed
	}
}

func (d *driver) suspend(ctx context.Context, v *vertex, e *event, p *node.Pause) {
	e.Kind, e.State, e.Until, e.Child, e.Person, e.value = eventPause, p.State, p.Until, p.Child, p.Person, nil
	if p.Question == nil {
		d.record(ctx, e)
	} else if !d.halted {
		d.ask(ctx, v, e, *p.Question)
	}
}

func (d *driver) newStep(ctx context.Context, v *vertex) *node.Step {
	c := d.stateOf(v)
	step := &node.Step{
		Services: d.services, Label: v.label, Inputs: d.inputs(v), Request: d.request,
		Gated: v.gated || d.origin.Gated, Reviewed: v.reviewed || d.origin.Reviewed,
		Key:   d.id + "-" + strconv.Itoa(v.index) + "-" + strconv.Itoa(c.passes),
		State: c.state, Done: slices.Clip(c.parts), Decision: c.decision, Happened: c.happened, Approved: c.approved,
	}
	step.Scope = &scope{ctx, d, v, step.Inputs}
	step.Report = func(outcome store.RequestOutcome) error {
		if step.Decision == nil {
			return nil
		}
		ctx, id := context.WithoutCancel(ctx), step.Decision.ID
		outcome.Index = len(step.Done)
		return d.Store.Write(ctx, func(tx *store.Tx) error {
			last, err := tx.RequestOutcomes(ctx, id, 1)
			if err != nil || step.Happened && len(last) > 0 && last[0].HTTPStatus != 0 { // an answer says more than a person's word
				return err
			}
			if len(last) > 0 {
				if outcome.UnsureBefore = last[0].UnsureBefore; last[0].Index < outcome.Index && last[0].HTTPStatus/100 != 2 {
					outcome.UnsureBefore++
				}
			}
			return tx.SaveRequestOutcome(ctx, id, outcome)
		})
	}
	write := func(e *event) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if e.Kind == eventEffect && d.stopping.Load() {
			d.running[v]() // an effect begun now might be cut off
		}
		if e.Kind == eventEffect && ctx.Err() != nil {
			return ctx.Err()
		}
		e.Node = v.index
		e.Warnings, e.Notes = drain(step)
		d.note(e)
		d.checkpoint(ctx, e.Kind == eventEffect, nil)
		if e.Kind == eventEffect {
			return d.broken
		}
		return cmp.Or(d.broken, ctx.Err(), d.pastLimit())
	}
	step.Checkpoint = func(state json.RawMessage, effect string) error {
		if effect != "" {
			return write(&event{Kind: eventEffect, Text: effect})
		}
		return write(&event{Kind: eventSave, State: state})
	}
	step.Append = func(part json.RawMessage) error {
		step.Done, step.Happened = append(step.Done, part), false
		return write(&event{Kind: eventAppend, State: part})
	}
	step.Execute = func(ctx context.Context, workflow string, body expr.Value, wait bool) (expr.Value, error) {
		return d.execute(ctx, step, workflow, body, wait)
	}
	if v.notifier != nil {
		step.ReviewLink = d.reviewLink(d.stateOf(v.notifier).pause.Approval)
	}
	return step
}
