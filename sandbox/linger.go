package sandbox

import "time"

const lingerWarning = "it left processes running, whose output is no longer read; %s after its start, which is the profile's timeout, " +
	"they begin to be frozen whenever no call is open"

// lateOutput is how long a command's survivors may still print, as the tee of `exec > >(tee log)` does.
const lateOutput = time.Second

// lingerUntil keeps the sandbox thawed until a time on its own clock. Only the init says that there is a reason to,
// but a lie gains the code no more time than a command has that never exits. The caller has acquired the sandbox.
func (s *Sandbox) lingerUntil(end time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lingerEnd.IsZero() {
		s.users++
		go s.linger()
	}
	if end.After(s.lingerEnd) {
		s.lingerEnd = end
	}
}

func (s *Sandbox) linger() {
	for left := s.lingerLeft(); left > 0; left = s.lingerLeft() {
		select {
		case <-time.After(max(left, freezeAfter)):
		case <-s.life.Done():
			return
		}
	}
	s.disk.noteChange()
	s.freezeIfUnused()
}

// lingerLeft returns the time that remains. If there is none, it gives up the use of the sandbox.
func (s *Sandbox) lingerLeft() time.Duration {
	now := s.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	left := s.lingerEnd.Sub(now)
	if left <= 0 {
		s.users, s.lingerEnd = s.users-1, time.Time{}
	}
	return left
}
