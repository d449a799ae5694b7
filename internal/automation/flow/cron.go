package flow

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/record/store"
)

// tickGrace is how late a tick may still start its run.
const tickGrace = time.Minute

// tickJob is a cron node's next tick. It counts only while the store's schedule
// holds the same time, and moves that on as it fires: so each fires once, however
// many servers there are and however often a job is repeated.
type tickJob store.FlowTick

func (tickJob) Kind() string { return "flow_tick" }

// scheduleOf compiles from a copy, since Settings notes its errors and a workflow is shared.
func scheduleOf(v *vertex) cron.Schedule { return node.Schedule(&node.Settings{Data: v.settings.Data}) }

func schedule(ctx context.Context, tx *store.Tx, name string, w *Workflow) error {
	if err := tx.UnscheduleFlow(ctx, name); err != nil {
		return err
	}
	for _, v := range w.where(func(v *vertex) bool { return v.kind == "cron" && !v.inactive }) {
		if err := setTick(ctx, tx, store.FlowTick{Flow: name, Node: v.index, Due: scheduleOf(v).Next(time.Now())}); err != nil {
			return err
		}
	}
	return nil
}

func setTick(ctx context.Context, tx *store.Tx, tick store.FlowTick) error {
	return errors.Join(tx.ScheduleFlow(ctx, tick), tx.Enqueue(ctx, tickJob(tick), tick.Due))
}

func (e *Engine) tick(ctx context.Context, tick store.FlowTick, now time.Time) error {
	saved, w, err := e.Saved(ctx, tick.Flow, 0)
	if errors.Is(err, store.ErrNotFound) || err == nil && (tick.Node >= len(w.nodes) || w.nodes[tick.Node].kind != "cron") {
		return nil // removed or replaced since
	} else if err != nil {
		return err
	}
	missed, fire, next := ticksUpTo(scheduleOf(w.nodes[tick.Node]), tick.Due, now)
	return e.Store.Write(ctx, func(tx *store.Tx) error {
		ticks, err := tx.FlowTicks(ctx, tick.Flow)
		if !slices.ContainsFunc(ticks, func(t store.FlowTick) bool { return t.Node == tick.Node && t.Due.Equal(tick.Due) }) {
			return err
		}
		if err := setTick(ctx, tx, store.FlowTick{Flow: tick.Flow, Node: tick.Node, Due: next}); err != nil {
			return err
		}
		if missed.Ticks > 0 {
			if err := lapse(ctx, tx, tick.Flow, missed); err != nil {
				return err
			}
		}
		if fire.IsZero() {
			return nil
		}
		return e.fire(ctx, tx, saved, w, fire)
	})
}

// ticksUpTo sorts the ticks from due to now into those missed and the one, if
// any, that is fresh enough to fire. The first counts even if a clock is behind.
func ticksUpTo(s cron.Schedule, due, now time.Time) (missed store.FlowLapse, fire, next time.Time) {
	missed = store.FlowLapse{Reason: "missed", First: due}
	for fire, next = due, s.Next(due); !next.IsZero() && !next.After(now); fire, next = next, s.Next(next) {
		missed.Last, missed.Ticks = fire, missed.Ticks+1
	}
	if now.Sub(fire) > tickGrace {
		missed.Last, missed.Ticks, fire = fire, missed.Ticks+1, time.Time{}
	}
	if next.IsZero() { // the parser looks five years ahead, and a leap day can be eight away
		next = s.Next(now.AddDate(4, 0, 0))
	}
	return missed, fire, next
}

func (e *Engine) fire(ctx context.Context, tx *store.Tx, saved store.Flow, w *Workflow, at time.Time) error {
	caller := store.Caller{ID: "cron", Name: "cron", Entrance: "cron"}
	open, err := tx.OpenFlowRuns(ctx, saved.Name, caller.ID)
	if err != nil {
		return err
	}
	if len(open) > 0 {
		return lapse(ctx, tx, saved.Name, store.FlowLapse{Reason: "skipped", First: at, Last: at, Ticks: 1})
	}
	o := origin{Caller: caller, Profile: saved.Profile, Request: encodeRequest(nil, nil, []byte(`{"triggered_by":"cron"}`))}
	return e.create(ctx, tx, &store.FlowRun{ID: store.NewID(runPrefix), Flow: saved.Name, Version: saved.Version}, w, o)
}

func lapse(ctx context.Context, tx *store.Tx, name string, l store.FlowLapse) error {
	return errors.Join(tx.AddFlowLapse(ctx, name, l), tx.Audit(ctx, store.Event{
		Kind: "flow.tick_" + l.Reason, Actor: "cron", Subject: name,
		Detail: map[string]string{"ticks": strconv.Itoa(l.Ticks), "first": l.First.UTC().Format(time.RFC3339)},
	}))
}
