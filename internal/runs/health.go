package runs

import "github.com/glovebox/glovebox/sandbox"

// checkSafe refuses runs under a profile whose latest probe, in this process, failed.
func (s *Service) checkSafe(profile string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if why := s.unsafe[profile]; why != "" {
		return &sandbox.RefusedError{Cause: "the probe of profile " + profile + " failed: " + why,
			Fix: "run `glovebox probe` on the server to see what it observed"}
	}
	return nil
}
