package admission

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

const (
	// pageSize is how much of a caller's backlog is taken up before it is read again, and older work can come first.
	pageSize = 32
	// retryAfter is how long work that has failed is left for another server.
	retryAfter = 3 * time.Second
	// A piece that has waited for passAfter may be waiting for something that its caller's next does not
	// need. The lane then goes on beside it, until maxWaits of them are waiting.
	passAfter = time.Second
	maxWaits  = 16
	// lookInterval finds the work that another server was told of, and has no room for.
	lookInterval = time.Second
)

// Dispatcher takes up the work that waits in the store. It has a lane for each caller, which asks for room for
// one piece at a time. So a queue sees every caller who has work waiting, however much another has in front.
type Dispatcher struct {
	Store *store.Store
	// Queued returns, in order, the IDs of up to limit pieces of a caller's work that follow after.
	Queued func(ctx context.Context, callerID, after string, limit int) ([]string, error)
	// Admit waits for room for one piece, and returns what does it and gives the room
	// back. Another server may have taken the piece by then. If it fails, it is tried again.
	Admit func(ctx context.Context, id string) (do func(context.Context) error, err error)
	Log   *slog.Logger

	working sync.WaitGroup
	// taken has the IDs of the work that is in hand, or has just failed.
	taken sync.Map
	// waits has, for each caller, a channel with an entry for each of its pieces that waits for room.
	waits sync.Map

	mu sync.Mutex
	// taking ends when no more work is to be begun, and work when that in hand is to stop.
	taking, work context.Context
	// lanes says of each that is open whether there has been news since it last looked.
	lanes      map[string]bool
	complained time.Time
}

// Start begins to take work up. Stop takes no more and waits for what is in hand; when its context ends it cancels that.
func (d *Dispatcher) Start(ctx context.Context) (stop func(context.Context)) {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	taking, stopTaking := context.WithCancel(work)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.taking, d.work, d.lanes = taking, work, map[string]bool{}
	d.working.Go(func() {
		for ticks := time.Tick(lookInterval); taking.Err() == nil; {
			callers, err := d.Store.WaitingCallers(taking)
			d.complain("", err)
			for _, id := range callers {
				d.Notify(id)
			}
			select {
			case <-ticks:
			case <-taking.Done():
			}
		}
	})
	return func(ctx context.Context) {
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		d.mu.Lock()
		stopTaking()
		d.mu.Unlock()
		d.working.Wait()
	}
}

// Notify says that a caller may have new work. It does nothing before Start, or after the stop.
func (d *Dispatcher) Notify(callerID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.taking == nil || d.taking.Err() != nil {
		return
	}
	if _, open := d.lanes[callerID]; !open {
		d.working.Go(func() {
			for d.takeNews(callerID) {
				d.runLane(callerID)
			}
		})
	}
	d.lanes[callerID] = true
}

// takeNews closes a lane that has had none.
func (d *Dispatcher) takeNews(callerID string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	news := d.lanes[callerID]
	if d.lanes[callerID] = false; !news {
		delete(d.lanes, callerID)
	}
	return news
}

// runLane returns when it has passed all of a caller's work without finding any to begin.
func (d *Dispatcher) runLane(callerID string) {
	for after := ""; d.taking.Err() == nil; {
		ids, err := d.Queued(d.taking, callerID, after, pageSize)
		if d.complain("", err); len(ids) == 0 {
			return
		}
		after = ids[len(ids)-1]
		for _, id := range ids {
			if d.begin(callerID, id) {
				after = ""
			}
		}
	}
}

func (d *Dispatcher) begin(callerID, id string) (begun bool) {
	if _, taken := d.taken.LoadOrStore(id, true); taken {
		return false
	}
	finish := func(err error) {
		if d.complain(id, err); err != nil {
			time.AfterFunc(retryAfter, func() { d.taken.Delete(id) })
			return
		}
		d.taken.Delete(id)
		d.Notify(callerID) // it may have been queued again while it was in hand
	}
	found, _ := d.waits.LoadOrStore(callerID, make(chan struct{}, maxWaits))
	waits, admitted := found.(chan struct{}), make(chan error, 1)
	waits <- struct{}{} // each wait ends at the stop, if not before
	d.working.Go(func() {
		do, err := d.Admit(d.taking, id)
		<-waits
		if admitted <- err; err == nil {
			err = do(store.WritingFor(d.work, callerID))
		}
		finish(err)
	})
	select {
	case err := <-admitted:
		return err == nil
	case <-time.After(passAfter):
		return false
	}
}

// complain logs at most once a minute, since a whole backlog can fail for one cause.
func (d *Dispatcher) complain(id string, err error) {
	if err == nil || d.taking.Err() != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.complained) > time.Minute {
		d.complained = time.Now()
		d.Log.Warn("queued work is left for another server, or for later", "id", id, "error", err)
	}
}
