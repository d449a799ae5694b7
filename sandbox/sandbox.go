package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// freezeAfter spares a quick series of calls the cost of freezing between each two.
const freezeAfter = 50 * time.Millisecond

// Sandbox is a live sandbox: it runs any number of processes at once, moves
// files in and out, and carries connections. It is safe for concurrent use, and
// once it has ended its methods return ErrGone.
//
// It runs only while a process, a transfer or a connection of the caller's is
// open, and is frozen otherwise. So whatever the code leaves behind, or makes the
// sandbox say, nothing goes on running once its caller has been told that all has ended,
// unless the caller has asked for that with Command.Linger or a Notebook.
type Sandbox struct {
	launch  *launchSpec
	box     engine.Box
	session *guest.Session
	// policy and env are those of the request that opened or kept it.
	policy Policy
	env    map[string]string
	// lasting is false for a one-off run.
	lasting bool
	// toolEnv is below all other variables. A one-off run has none, unless it is on a project.
	toolEnv map[string]string
	// interpreters is used by one call at a time.
	interpreters interpreters
	proxy        atomic.Pointer[runProxy]
	disk         *diskWatch

	// commandsStarted and commandsEnded count the calls of Start that gave a process.
	commandsStarted, commandsEnded atomic.Int64

	// watchers counts those that are open.
	watchers atomic.Int32

	// life ends with the reason why the sandbox does, which is context.Canceled if it was closed.
	life       context.Context
	end        context.CancelCauseFunc
	destroyed  chan struct{}
	destroyErr error

	usageMu   sync.Mutex
	lastUsage engine.Usage

	mu sync.Mutex
	// users counts the processes, transfers and connections that are open.
	users   int
	frozen  bool
	freezer *time.Timer
	// lingerEnd is zero unless processes that commands left behind count as one user, which they do until then.
	lingerEnd time.Time
	// held keeps it frozen while its disk is measured.
	held bool
	// paused says that the caller has paused it.
	paused bool
	waits  waits
	// stoppedAt is zero unless the clock of the time limits stands still, as it has for stoppedFor before.
	stoppedAt  time.Time
	stoppedFor time.Duration
}

// Open starts a sandbox that lasts until its Close or the Runner's. It takes
// the request's Policy, Requirements, Env, Files and Disk, and runs nothing. The
// context bounds the start alone. A failed install is a *RequestError.
func (r *Runner) Open(ctx context.Context, req Request) (*Sandbox, error) {
	return r.open(ctx, req, startOptions{})
}

func (r *Runner) open(ctx context.Context, req Request, options startOptions) (s *Sandbox, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	launch, result, err := r.prepare(ctx, &req)
	if launch == nil {
		return nil, callerError(installError(result, err))
	}
	req.enter(PhaseStart)
	if err := launch.openDisk(ctx, req.Disk); err != nil {
		launch.release()
		return nil, err
	}
	options.lasting = true
	if s, err = r.start(ctx, launch, &req, options); err != nil {
		return nil, callerError(err)
	}
	s.policy, s.env = req.Policy, req.Env
	err = s.use(func() error {
		if err := s.load(ctx, r.config.Network, &req, nil); err != nil {
			return err
		}
		return s.awaitPython(ctx, startTimeout)
	})
	if err != nil {
		return nil, callerError(errors.Join(err, s.Close()))
	}
	return s, nil
}

// destroyWhenOver waits for the sandbox to be closed or to die, and removes all of it.
func (s *Sandbox) destroyWhenOver() {
	select {
	case <-s.life.Done():
	case <-s.session.Done():
		s.end(s.session.Err())
	}
	s.usage() // while the counters are still there
	s.session.Close()
	s.closeProxy()
	s.destroyErr = s.box.Destroy()
	s.disk.close()
	s.launch.release()
}

// usage returns the kernel's counters or, if the engine can give no more, the last that it gave.
func (s *Sandbox) usage() engine.Usage {
	s.usageMu.Lock()
	defer s.usageMu.Unlock()
	if now, err := s.box.Usage(); err == nil {
		s.lastUsage = now
	}
	return s.lastUsage
}

// glance is usage for a poll, which must not wait, and looks only for kills for memory.
func (s *Sandbox) glance() engine.Usage {
	if remote, ok := s.box.(engine.Remote); ok {
		if now, err := remote.Reported(); err == nil {
			return now
		}
	}
	return s.usage()
}

// Close destroys the sandbox and all that is in it.
func (s *Sandbox) Close() error {
	s.end(nil)
	<-s.destroyed
	return s.destroyErr
}

// Done is closed once the sandbox has been destroyed, for whatever reason.
func (s *Sandbox) Done() <-chan struct{} { return s.destroyed }

// Err returns nil while the sandbox lasts. Once it is ending, the error wraps ErrGone and says why.
func (s *Sandbox) Err() error {
	if err := s.session.Err(); err != nil {
		<-s.life.Done()
	}
	switch why := context.Cause(s.life); {
	case why == nil:
		return nil
	case errors.Is(why, context.Canceled), errors.Is(why, guest.ErrEnded):
		return ErrGone
	default:
		return fmt.Errorf("%w (%w)", ErrGone, why)
	}
}

// Provenance says what the sandbox stands on.
func (s *Sandbox) Provenance() Provenance { return s.launch.provenance }

// acquire thaws the sandbox, and keeps it so until release is called.
func (s *Sandbox) acquire() (release func(), err error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused {
		return nil, ErrPaused
	}
	leave := s.visit()
	if err := s.setFrozen(false); err != nil {
		return nil, err
	}
	s.users++
	return sync.OnceFunc(func() {
		s.disk.noteChange()
		s.mu.Lock()
		defer s.mu.Unlock()
		defer leave()
		if s.users--; s.users == 0 && s.freezer == nil {
			s.freezer = time.AfterFunc(freezeAfter, s.freezeIfUnused)
		} else if s.users == 0 {
			s.freezer.Reset(freezeAfter)
		}
	}), nil
}

// use calls f with the sandbox thawed. If f fails because the sandbox has ended, the error says that.
func (s *Sandbox) use(f func() error) error {
	release, err := s.acquire()
	if err != nil {
		return err
	}
	defer release()
	return s.explain(f())
}

// explain ends a sandbox that broke the protocol, and returns its own error for one that has ended.
func (s *Sandbox) explain(err error) error {
	if errors.Is(err, guest.ErrProtocol) {
		s.end(err)
	}
	if gone := s.Err(); err != nil && gone != nil && !errors.As(err, new(*RefusedError)) {
		return gone
	}
	return err
}

func (s *Sandbox) freezeIfUnused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		_ = s.setFrozen(true) // the sandbox ends, and its next call says why
	}
}

// setFrozen ends a sandbox that cannot be frozen, since it may not run on unwatched. The caller holds the lock.
func (s *Sandbox) setFrozen(frozen bool) error {
	change := s.box.Thaw
	if frozen = frozen || s.held || s.waits.frozen; frozen {
		change = s.box.Freeze
	}
	if s.life.Err() == nil && s.frozen != frozen {
		if !frozen {
			s.disk.noteThaw()
		}
		if err := change(); err != nil {
			s.end(err)
		}
		s.frozen = frozen
	}
	if s.life.Err() != nil {
		return s.Err()
	}
	return nil
}

// Pause freezes every process until Resume, and stops their time limits.
// What is open waits meanwhile, and what would start gets ErrPaused.
func (s *Sandbox) Pause() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = true
	s.setClock()
	return s.setFrozen(true)
}

// Resume lets a paused sandbox go on.
func (s *Sandbox) Resume() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = false
	s.setClock()
	return s.setFrozen(s.users == 0)
}

// setClock stops the clock of the time limits while the sandbox is paused, or frozen for a decision. The caller holds the lock.
func (s *Sandbox) setClock() {
	if stop := s.paused || s.waits.frozen; stop && s.stoppedAt.IsZero() {
		s.stoppedAt = time.Now()
	} else if !stop && !s.stoppedAt.IsZero() {
		s.stoppedFor, s.stoppedAt = s.stoppedFor+time.Since(s.stoppedAt), time.Time{}
	}
}

// now reads that clock.
func (s *Sandbox) now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stoppedAt.IsZero() {
		return time.Now().Add(-s.stoppedFor)
	}
	return s.stoppedAt.Add(-s.stoppedFor)
}

// Conn is a connection to a port inside a sandbox.
type Conn interface {
	net.Conn
	// CloseWrite gives the other side the end of its input. Reading goes on.
	CloseWrite() error
}

// Dial connects to a TCP port on the sandbox's loopback. The context bounds the connecting alone.
func (s *Sandbox) Dial(ctx context.Context, port int) (Conn, error) {
	if port < 1 || port > 65535 {
		return nil, spec.Invalid("port", "%d is not between 1 and 65535", port)
	}
	release, err := s.acquire()
	if err != nil {
		return nil, err
	}
	conn, err := s.dial(ctx, port)
	if err != nil {
		defer release()
		return nil, fmt.Errorf("connect to port %d in the sandbox: %w", port, s.explain(err))
	}
	go func() {
		<-conn.Done()
		release()
	}()
	return conn, nil
}

// dial does not keep the sandbox thawed.
func (s *Sandbox) dial(ctx context.Context, port int) (*guest.Stream, error) {
	conn, connected := s.session.Dial(port)
	if err := closeOnCancel(ctx, conn, connected); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
