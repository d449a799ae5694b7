package server

import (
	"context"
	"sync"
	"time"
)

// startPeriodicTasks starts what a server does on a timer. One that fails is tried again on its next turn.
func (s *Services) startPeriodicTasks(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	every := func(interval time.Duration, name string, task func(context.Context) error) {
		all.Go(func() {
			for ctx.Err() == nil {
				if err := task(ctx); err != nil && ctx.Err() == nil {
					s.Log.Error(name, "error", err)
				}
				select {
				case <-time.After(interval):
				case <-ctx.Done():
				}
			}
		})
	}
	every(2*time.Second, "recover runs", s.Runs.Recover)
	every(2*time.Second, "withdraw the questions of dead processes", s.Requests.Recover)
	every(2*time.Second, "recover jobs", s.Store.RescueJobs)
	every(time.Second, "apply and recover changes to projects", s.Changes.Recover)
	every(time.Second, "pack disks for a backup", s.Sandboxes.AnswerPacks)
	every(2*time.Second, "announce this server", s.announce)
	every(time.Second, "end the sandboxes of revoked tokens", s.Sandboxes.EndRevoked)
	every(time.Second, "make room on the disk", s.makeRoom)
	interval := s.Config.Server.ProbeInterval.Duration
	every(min(interval, 10*time.Second), "probe", func(ctx context.Context) error { return s.Health.ProbeDue(ctx, interval) })
	every(pruneInterval, "apply retention", func(ctx context.Context) error { _, err := s.Prune(ctx); return err })
	return func() { cancel(); all.Wait() }
}
