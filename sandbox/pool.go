package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// freshFor bounds the wait of a pooled sandbox, so that a refreshed image or newly resolved packages reach the pool.
const freshFor = 10 * time.Minute

// headStart lets a short run finish before its place is filled again: forking this process slows all of it.
const headStart = 25 * time.Millisecond

// busyFor is how long the host counts as busy after a run has found the pool empty.
const busyFor = 2 * time.Second

// harnessImports are what results, displays and errors would import on first use.
var harnessImports = []string{"json", "traceback", "linecache"}

// pool is sandboxes that were started ahead. Each waits in a goroutine of its
// own, offering itself on a channel, and so is handed over at most once.
type pool struct {
	offers sync.Map // poolKey → chan *Sandbox
	idle   atomic.Int64
	// drained is when a run last found the pool empty.
	drained atomic.Pointer[time.Time]
	// places maps the context of each place that is kept filled to what ends it.
	places sync.Map
}

// poolKey is equal for sandboxes that can serve the same runs.
type poolKey struct {
	launch string
	// preloadedFor is the hosts and secrets whose proxy the preloaded modules were told of.
	preloadedFor string
}

func preloadedKey(launch *launchSpec, policy Policy) poolKey {
	return poolKey{launch.key(), fmt.Sprintf("%q %q %q %#v", policy.Allow, policy.Ask, policy.Deny, append([]Secret{}, policy.Secrets...))}
}

func (p *pool) take(launch *launchSpec, req *Request) *Sandbox {
	if req.Cold || req.Project != nil {
		return nil
	}
	if p.idle.Load() == 0 {
		p.drained.Store(new(time.Now()))
		return nil
	}
	// Modules that are already imported would miss the request's variables,
	// and take memory from a program that has no use for them.
	keys := []poolKey{{launch: launch.key()}}
	if req.Language == Python && len(req.Env) == 0 {
		keys = slices.Insert(keys, 0, preloadedKey(launch, req.Policy))
	}
	for _, key := range keys {
		if offers, ok := p.offers.Load(key); ok {
			select {
			case s := <-offers.(chan *Sandbox):
				return s
			default:
			}
		}
	}
	return nil
}

// Warm keeps n sandboxes started ahead, with Python up and the preload modules
// imported, until Cool or Close. Each serves one run and is destroyed. A run gets one
// if its engine, image, packages, memory, CPUs, processes and scratch are those
// of the policy, and with preloaded modules its hosts and secrets too; any other
// starts its own. So does a run with mounts, which must show the host's files as they are then.
//
// Warm returns once the first is ready, or with the reason why it is not.
func (r *Runner) Warm(policy Policy, n int, preload []string) error {
	if len(policy.Mounts) > 0 {
		return nil
	}
	for i := range n {
		ctx, done, err := r.begin(context.Background())
		if err != nil {
			return err
		}
		ctx, end := context.WithCancel(ctx)
		r.pool.places.Store(ctx, end)
		first := make(chan error, 1)
		go func() {
			defer done()
			defer end()
			defer r.pool.places.Delete(ctx)
			r.stock(ctx, policy, slices.Clone(preload), first, i == 0)
		}()
		if i == 0 {
			if err := <-first; err != nil {
				return err
			}
		}
	}
	return nil
}

// Cool undoes every Warm so far. Runs that have a pooled sandbox keep it.
func (r *Runner) Cool() {
	for _, end := range r.pool.places.Range {
		end.(context.CancelFunc)()
	}
}

// Idle returns how many sandboxes are waiting in the pool.
func (r *Runner) Idle() int { return int(r.pool.idle.Load()) }

// stock keeps one place in the pool filled. A failure later on only makes runs
// start cold, and those report the cause.
func (r *Runner) stock(ctx context.Context, policy Policy, preload []string, first chan<- error, mustStart bool) {
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	for ctx.Err() == nil {
		err := r.offer(ctx, policy, preload, func() { mustStart = false; report(nil) })
		if err == nil {
			continue
		}
		if mustStart {
			report(callerError(err))
			return
		}
		select {
		case <-time.After(5 * time.Second):
		case <-ctx.Done():
		}
	}
	report(errRunnerClosed)
}

func (r *Runner) offer(ctx context.Context, policy Policy, preload []string, ready func()) error {
	req := &Request{Policy: policy}
	launch, result, err := r.prepare(ctx, req)
	if launch == nil {
		return installError(result, err)
	}
	key, options := poolKey{launch: launch.key()}, startOptions{python: true, preload: preload}
	if len(preload) > 0 {
		key, options.withProxy = preloadedKey(launch, policy), true
	}
	// These trade CPU time for latency, which pays only while some is spare.
	if drained := r.pool.drained.Load(); drained == nil || time.Since(*drained) > busyFor {
		options.preload = slices.Concat(harnessImports, preload)
	}
	s, err := r.start(ctx, launch, req, options)
	if err != nil {
		return err
	}
	if err := s.awaitPython(ctx, startTimeout); err != nil {
		return errors.Join(err, s.Close())
	}
	offers, _ := r.pool.offers.LoadOrStore(key, make(chan *Sandbox))
	r.pool.idle.Add(1)
	ready()
	select {
	case offers.(chan *Sandbox) <- s:
		r.pool.idle.Add(-1)
		time.Sleep(headStart)
		return nil
	case <-s.life.Done():
		err = s.Err()
	case <-time.After(freshFor):
	case <-ctx.Done():
	}
	r.pool.idle.Add(-1)
	return errors.Join(err, s.Close())
}
