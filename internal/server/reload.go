package server

import (
	"errors"
	"slices"

	"github.com/glovebox/glovebox/internal/config"
)

// reload reads the configuration and the certificate again. It takes both or, if anything is wrong with either, neither.
// What is already running keeps the policy that it began with.
func (s *Services) reload(listener *Listener) error {
	was := s.current.Load()
	now, err := was.Reload()
	if err != nil {
		return err
	}
	standard, err := now.Profile("")
	if err != nil {
		return err
	}
	// These hold until a restart, and the profiles must fit them.
	later := now.NeedsRestart(s.Config)
	now.Server.MemoryBudget = config.Size(s.Admission.Capacity().Memory)
	known := was.Problems()
	for _, problem := range now.Problems() {
		if !slices.Contains(known, problem) {
			return errors.New(problem)
		}
	}
	if err := listener.certificate.load(); err != nil {
		return err
	}
	s.current.Store(now)
	s.maxBody.Store(now.MaxBody())
	s.Health.Reload()
	s.Admission.Requeue()
	if old, _ := was.Profile(""); old.Policy.Digest() != standard.Policy.Digest() {
		s.Runner.Cool()
		if err := s.Runner.Warm(standard.Policy, s.Config.Server.Pool, s.Config.Server.Preload); err != nil {
			s.Log.Warn("the pool is empty, so runs start cold", "error", err)
		}
	}
	s.Log.Info("reloaded", "profiles", now.ProfileNames(), "changed_but_needs_a_restart", later)
	return nil
}
