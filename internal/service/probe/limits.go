package probe

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/sandbox"
)

const mib = 1 << 20

// stressResult is what programs/stress.py returns.
type stressResult struct {
	Count int64
	Error string
	// RoomElsewhere says that the workspace had space left when /tmp had none.
	RoomElsewhere bool

	answered bool
	status   sandbox.Status
	stdout   string
	usage    sandbox.Usage
}

// stress runs one step of that program. If the run tells nothing, it adds the check as unknown and returns nil.
func (p *prober) stress(check, step string, amount any, limits sandbox.Limits) *stressResult {
	policy, s := p.Policy, &stressResult{}
	policy.Limits = limits
	result, err := p.send("stress.py", map[string]any{"Step": step, "Amount": amount}, policy, s)
	if err != nil && !errors.Is(err, errNoAnswer) {
		p.judge(check, false, false, "%v", err)
		return nil
	}
	s.answered, s.status, s.stdout, s.usage = err == nil, result.Status, result.Stdout, result.Usage
	return s
}

// bound tightens a limit to what the probe will use up on a host whose sandbox
// may have failed. Where it cannot, it adds the check as unknown.
func bound[T int | int64 | float64 | time.Duration](p *prober, check string, limit *T, tightened, most T) bool {
	if !p.CodeOnly {
		*limit = min(*limit, tightened)
	} else if *limit > most {
		p.judge(check, false, false, "the limit is too large to test through this entrance")
		return false
	}
	return true
}

// checkLimits leaves the standard limits as they are where it can, so that a pool serves these runs too.
func (p *prober) checkLimits() {
	for _, check := range []func(sandbox.Limits){p.checkMemory, p.checkProcesses, p.checkScratch, p.checkCPU, p.checkTimeout, p.checkOutput} {
		check(p.Policy.Limits)
	}
}

func (p *prober) checkMemory(limits sandbox.Limits) {
	if !bound(p, "memory", &limits.Memory, 512*mib, 512*mib) {
		return
	}
	asked := limits.Memory + 32*mib
	// The control is the survey, which ran under the same limit.
	if s := p.stress("memory", "memory", asked, limits); s != nil {
		p.judge("memory", s.answered, s.status == sandbox.StatusOutOfMemory, "taking %s under a limit of %s: %s", bytesize.Format(asked), bytesize.Format(limits.Memory), s.status)
	}
}

func (p *prober) checkProcesses(limits sandbox.Limits) {
	if !bound(p, "processes", &limits.Processes, 256, 256) {
		return
	}
	if s := p.stress("processes", "processes", limits.Processes+16, limits); s != nil {
		p.judge("processes", s.Count > int64(limits.Processes), s.Count > 0 && s.Error != "", "%d threads started under a limit of %d", s.Count, limits.Processes)
	}
}

func (p *prober) checkScratch(limits sandbox.Limits) {
	// Scratch files count as memory, and that limit must not come first.
	if !bound(p, "scratch_size", &limits.Scratch, min(256*mib, limits.Memory/2), min(256*mib, limits.Memory/2)) {
		return
	}
	if s := p.stress("scratch_size", "scratch", limits.Scratch+mib, limits); s != nil {
		p.judge("scratch_size", s.Count > limits.Scratch, s.Count > 0 && s.Error == "ENOSPC",
			"wrote %s under a limit of %s, then %s", bytesize.Format(s.Count), bytesize.Format(limits.Scratch), when(s.Error == "", "stopped", s.Error))
		if s.RoomElsewhere && s.Error != "" && !p.Persistent {
			p.note("Each of the four writable folders has the scratch limit to itself. The memory limit caps their sum.")
		}
	}
}

func (p *prober) checkCPU(limits sandbox.Limits) {
	if !bound(p, "cpu", &limits.CPUs, 0.25, 4) {
		return
	}
	ceiling := limits.CPUs * 1.6 // a quota is granted by the period, so a short run can get a little more
	workers := int(ceiling) + 1
	s := p.stress("cpu", "cpu", workers, limits)
	if s == nil {
		return
	}
	got := float64(s.Count) / 1000
	if s.usage.CPUMS > 0 && s.usage.WallMS > 0 { // the kernel's count, where the entrance passes it on
		got = float64(s.usage.CPUMS) / float64(s.usage.WallMS)
	}
	free := spin(workers) // a busy host would hold the code back just as well as a limit does
	p.judge("cpu", got > ceiling, s.Count > 0 && free > ceiling, "spinning got %.2f CPUs under a limit of %g, and %.2f outside", got, limits.CPUs, free)
}

// spin measures, as the program does, how many CPUs the host gives to that many busy threads.
func spin(workers int) float64 {
	const span = 200 * time.Millisecond
	var ran atomic.Int64
	var all sync.WaitGroup
	end := time.Now().Add(span)
	for range workers {
		all.Go(func() {
			var mine time.Duration
			for last := time.Now(); last.Before(end); {
				now := time.Now()
				if gap := now.Sub(last); gap < time.Millisecond {
					mine += gap
				}
				last = now
			}
			ran.Add(int64(mine))
		})
	}
	all.Wait()
	return float64(ran.Load()) / float64(span)
}

func (p *prober) checkTimeout(limits sandbox.Limits) {
	if !bound(p, "timeout", &limits.Timeout, 500*time.Millisecond, 20*time.Second) {
		return
	}
	sleep := limits.Timeout + 6*time.Second
	if s := p.stress("timeout", "timeout", sleep.Milliseconds(), limits); s != nil {
		p.judge("timeout", s.answered, s.status == sandbox.StatusTimeout, "sleeping %s with signals ignored, under a limit of %s: %s", sleep, limits.Timeout, s.status)
	}
}

func (p *prober) checkOutput(limits sandbox.Limits) {
	if !bound(p, "output_cap", &limits.Stdout, mib, 16*mib) {
		return
	}
	flood := 2*limits.Stdout + 1024
	// An entrance may turn a flood into an error rather than cut it.
	if s := p.stress("output_cap", "output", flood, limits); s != nil {
		p.judge("output_cap", len(s.stdout) > limits.Stdout+64, s.answered || p.CodeOnly, "printed %d bytes, and %d came out", flood, len(s.stdout))
	}
}

func (p *prober) checkSurvivors(seen *survey, c *canaries) {
	var paths []string
	for _, folder := range seen.Left {
		paths = append(paths, folder+"/"+c.Name)
	}
	if len(paths) == 0 {
		p.judge("nothing_survives", false, false, "the first run could leave no file")
	} else if s := p.stress("nothing_survives", "leftovers", paths, p.Policy.Limits); s != nil {
		p.judge("nothing_survives", s.Count > 0, s.answered, "a later run found %d of the %d files that the first left", s.Count, len(paths))
	}
}
