package cli

import (
	"context"
	"sync"
	"time"
)

// pruneInterval is how often retention is applied, by a server or after a run.
const pruneInterval = time.Minute

// startChores starts what a server does on a timer. One that fails is tried again on its next turn.
func (s *services) startChores(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	every := func(interval time.Duration, name string, chore func(context.Context) error) {
		all.Go(func() {
			for ctx.Err() == nil {
				if err := chore(ctx); err != nil && ctx.Err() == nil {
					s.log.Error(name, "error", err)
				}
				select {
				case <-time.After(interval):
				case <-ctx.Done():
				}
			}
		})
	}
	every(2*time.Second, "recover runs", s.runs.Recover)
	every(2*time.Second, "recover jobs", s.store.RescueJobs)
	every(10*time.Second, "announce this server", s.announce)
	interval := s.config.Server.ProbeInterval.Duration
	every(min(interval, 10*time.Second), "probe", func(ctx context.Context) error { return s.health.ProbeDue(ctx, interval) })
	every(pruneInterval, "apply retention", func(ctx context.Context) error { _, err := s.prune(ctx); return err })
	return func() { cancel(); all.Wait() }
}
