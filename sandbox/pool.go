package sandbox

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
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
	offers sync.Map // shelf → chan *cell
	idle   atomic.Int64
	// drained is when a run last found the pool empty.
	drained atomic.Pointer[time.Time]
}

type shelf struct {
	footing   string
	preloaded bool
}

func (p *pool) take(base *footing, req *Request) *cell {
	if req.Cold {
		return nil
	}
	if p.idle.Load() == 0 {
		p.drained.Store(new(time.Now()))
		return nil
	}
	// Modules that are already imported would miss the request's variables,
	// and take memory from a program that has no use for them.
	suits := []bool{false}
	if req.Language == Python && len(req.Env) == 0 {
		suits = []bool{true, false}
	}
	key := base.key()
	for _, preloaded := range suits {
		if offers, ok := p.offers.Load(shelf{key, preloaded}); ok {
			select {
			case c := <-offers.(chan *cell):
				return c
			default:
			}
		}
	}
	return nil
}

// Warm keeps n sandboxes started ahead, with Python up and the preload modules
// imported, until Close. Each serves one run and is destroyed. A run gets one
// if its engine, image, packages, memory, CPUs, processes and scratch are those
// of the policy; any other starts its own.
//
// Warm returns once the first is ready, or with the reason why it is not.
func (r *Runner) Warm(policy Policy, n int, preload []string) error {
	for i := range n {
		ctx, done, err := r.begin(context.Background())
		if err != nil {
			return err
		}
		first := make(chan error, 1)
		go func() {
			defer done()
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
			_, err = settle(ctx, nil, err)
			report(err)
			return
		}
		select {
		case <-time.After(5 * time.Second):
		case <-ctx.Done():
		}
	}
	report(errClosed)
}

func (r *Runner) offer(ctx context.Context, policy Policy, preload []string, ready func()) error {
	req := &Request{Policy: policy}
	base, result, err := r.prepare(ctx, req)
	if base == nil {
		return installError(result, err)
	}
	defer base.release()
	imports := preload
	// These trade CPU time for latency, which pays only while some is spare.
	if drained := r.pool.drained.Load(); drained == nil || time.Since(*drained) > busyFor {
		imports = slices.Concat(harnessImports, preload)
	}
	c, err := r.start(ctx, base, imports, req)
	if err != nil {
		return err
	}
	c.pooled = true
	offers, _ := r.pool.offers.LoadOrStore(shelf{base.key(), len(preload) > 0}, make(chan *cell))
	r.pool.idle.Add(1)
	ready()
	select {
	case offers.(chan *cell) <- c:
		r.pool.idle.Add(-1)
		time.Sleep(headStart)
		return nil
	case <-time.After(freshFor):
	case <-ctx.Done():
	}
	r.pool.idle.Add(-1)
	return c.destroy()
}

// installError is for callers that have no Result in which to report a failed install.
func installError(result *Result, err error) error {
	if err != nil {
		return err
	}
	log, _ := Cut(result.Install.Log, 2000)
	return spec.Invalid("requirements", "the install failed: %s", log)
}
