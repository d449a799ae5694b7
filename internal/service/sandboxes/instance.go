package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// instance is a kept sandbox that runs in this process. A persistent one gets a new instance at each start.
type instance struct {
	record  store.Sandbox // as it was when this instance was made
	created time.Time
	// policy is the one that it runs under, and shared the ceiling and the defaults of its calls.
	policy sandbox.Policy
	shared runs.KeptSandbox

	// life ends with the reason, and done is closed once that is in the record.
	life context.Context
	end  context.CancelCauseFunc
	done chan struct{}
	// release ends its count against its token.
	release func()

	// started is closed once box or startErr is set.
	started  chan struct{}
	box      *sandbox.Kept
	startErr error

	turn    sync.Mutex // held by the cell that runs
	pausing sync.Mutex // held while it is paused, resumed or restricted, so that the record has those in order

	mu     sync.Mutex
	leases int
	paused bool
	// It ends at deadline, or at idleAt if it is then neither leased nor paused.
	deadline, idleAt time.Time
	clock            *time.Timer
	// timeoutChanged has watch read the record's timeout again.
	timeoutChanged chan struct{}
	// samples are the latest measurements, oldest first. The first one is counted from began.
	samples []Sample
	began   time.Time
	// warnings wait for the first answer that can carry them.
	warnings []string
	// notebooks are in the order in which they were added.
	notebooks []*notebook

	// saved is the disk's usage as the store has it, and balanced when its limits were last set. Service.balancing guards both.
	saved    sandbox.DiskUsage
	balanced time.Time
}

func newInstance(record store.Sandbox, policy sandbox.Policy, shared runs.KeptSandbox) *instance {
	k := &instance{record: record, policy: policy, shared: shared, done: make(chan struct{}), started: make(chan struct{})}
	k.created, k.began, k.timeoutChanged = time.Now(), time.Now(), make(chan struct{}, 1)
	k.life, k.end = context.WithCancelCause(context.Background())
	return k
}

// live is the whole life of an instance: it starts it, waits for its end, gives its memory back and records why it
// ended. It belongs to no call, so that one who gives up does not fail the others that wait for the same start.
// Nothing runs before begin has put the start in the record, since an install runs other people's code.
func (s *Service) live(k *instance, req sandbox.Request, begin func(context.Context) error) {
	defer s.deleteIfTimedOut(k)
	defer s.forget(k)
	defer s.traceLife(k)
	recorded := false
	release, err := s.admission.Enter(k.life, k.record.Caller, admission.Demand{Memory: req.Policy.Limits.Memory}, false)
	if err == nil {
		defer release()
		err = s.withPlace(k.life, k.record.Caller, func() (err error) {
			if err := begin(k.life); err != nil {
				return err
			}
			recorded = true
			if k.box, err = s.boot(k, req); err == nil {
				err = s.applyRestriction(k)
			}
			return err
		})
	}
	var network []sandbox.Connection
	if err != nil {
		k.startErr = cmp.Or(k.ended(), s.explainQuota(k, err)) // a start that was cut off fails only as canceled
		k.end(errNotStarted)
		close(k.started)
	} else {
		s.startClock(k)
		close(k.started)
		s.watch(k)
		network = k.box.Network()
	}
	if !recorded {
		return
	}
	// After a failure here, reconcile corrects the row when it is next read.
	if err := s.recordStop(k, network); err != nil {
		s.log.Error("record the end of a kept sandbox", "sandbox", k.record.ID, "error", err)
	}
}

// takePlace waits for a place among the sandboxes that run code.
func (s *Service) takePlace(ctx context.Context, caller store.Caller) (leave func(), err error) {
	return s.admission.Enter(ctx, caller, admission.Demand{Sandboxes: 1}, false)
}

// withPlace holds such a place while it calls f.
func (s *Service) withPlace(ctx context.Context, caller store.Caller, f func() error) error {
	leave, err := s.takePlace(ctx, caller)
	if err != nil {
		return err
	}
	defer leave()
	return f()
}

// boot starts the sandbox itself, with the files that it should have.
func (s *Service) boot(k *instance, req sandbox.Request) (*sandbox.Kept, error) {
	req.Files = nil // they go in by a call, which records them
	req.User = k.record.User
	req.Gate = s.runs.Gate(k.record.ID, k.record.Profile, k.record.Caller, req.Policy)
	if k.record.Persistent {
		return s.bootOnDisk(k, req)
	} else if k.record.From == "" {
		return s.runner.Keep(k.life, req)
	}
	snapshot, err := s.snapshot(k.life, k.record.Caller, k.record.From, false)
	if err != nil {
		return nil, err
	}
	return s.bootFrom(k.life, req, snapshot.SHA256)
}

// bootFrom fills a new sandbox from a blob, if one is named. The sandbox unpacks it, so the host never does.
func (s *Service) bootFrom(ctx context.Context, req sandbox.Request, digest string) (*sandbox.Kept, error) {
	box, err := s.runner.Keep(ctx, req)
	if err != nil || digest == "" {
		return box, err
	}
	archive, err := s.store.OpenBlob(ctx, digest)
	if err == nil {
		defer archive.Close()
		err = box.Sandbox().Import(ctx, archive)
	}
	if err != nil {
		return nil, errors.Join(err, box.Close())
	}
	return box, nil
}

// watch returns once a sandbox has ended and been destroyed.
func (s *Service) watch(k *instance) {
	var ticks, timeout <-chan time.Time
	if k.record.Timeout != nil { // only their entrance asks for a history
		go s.keepSamples(k)
	}
	if k.record.Persistent {
		ticks = time.Tick(balanceInterval)
	}
	for over := false; !over; {
		select {
		case <-k.life.Done():
			over = true
		case <-k.box.Done():
			over = true
		case <-ticks:
			s.balanceIfDue(k.life, k)
		case <-k.timeoutChanged:
			timeout = s.followTimeout(k)
		case <-timeout:
			timeout = s.followTimeout(k)
		}
	}
	if err := k.box.Close(); err != nil {
		s.log.Error("destroy a kept sandbox", "sandbox", k.record.ID, "error", err)
	}
	k.turn.Lock() // a cell that is under way may know a better reason
	defer k.turn.Unlock()
	k.end(errDied)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.clock.Stop()
}

// recordStop ends a sandbox's row or, if it has a disk, marks it as stopped.
func (s *Service) recordStop(k *instance, network []sandbox.Connection) error {
	ctx, why := context.Background(), context.Cause(k.life).Error()
	return s.update(ctx, k.record.ID, func(tx *store.Tx, b *store.Sandbox) error {
		b.Network = append(b.Network, network...)
		if !b.Persistent {
			return s.endSandbox(ctx, tx, b, why)
		}
		b.State, b.Reason, b.Network = store.SandboxStopped, why, b.Network[max(0, len(b.Network)-maxKeptDecisions):]
		if k.box != nil {
			s.noteUsage(b, k.box.Sandbox().DiskUsage())
		}
		return s.audit(ctx, tx, "sandbox.stopped", store.System(), b.ID, "reason", why)
	})
}

// maxKeptDecisions bounds the network decisions that a sandbox's row gathers over many stops.
const maxKeptDecisions = 1000

var (
	errDied       = errors.New("its interpreter died")
	errNotStarted = errors.New("it could not be started")
	errTimedOut   = errors.New("its timeout passed")
	errShutdown   = errors.New("Glovebox shut down") //nolint:staticcheck // a name
)

// running returns the sandbox, or nil if it is still starting or is ending.
func (k *instance) running() *sandbox.Kept {
	select {
	case <-k.started:
		if k.life.Err() == nil {
			return k.box
		}
	default:
	}
	return nil
}

// ended is the error for a call that an instance's end has cut off. It is nil until then.
func (k *instance) ended() error {
	switch why := context.Cause(k.life); {
	case why == nil:
		return nil
	case k.record.Persistent:
		return notRunningError{fmt.Errorf("%w: sandbox %s stopped during the call: %s; unless it was deleted, its files are kept and the next call starts it",
			runs.ErrConflict, k.record.ID, why.Error())}
	default:
		return gone(k.record.ID, why.Error())
	}
}
