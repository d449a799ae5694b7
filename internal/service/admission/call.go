package admission

import (
	"context"
	"sync"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
)

// Call is one request to a server, and the memory that it has been given. It is safe for concurrent use.
type Call struct {
	owner *Controller

	mu sync.Mutex
	// caller is the zero value until Open.
	caller       store.Caller
	open, closed bool
	room         *Room
}

// NewCall returns a call whose caller is not yet known. It must be closed.
func (a *Controller) NewCall() *Call { return &Call{owner: a} }

// Open counts the call against its caller, who has been authenticated.
func (c *Call) Open(caller store.Caller) error {
	a := c.owner
	c.mu.Lock()
	defer c.mu.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	switch requests := int64(a.capacity.Requests); {
	case c.open:
		return nil
	case requests > 0 && a.requests[caller.ID] >= requests:
		return Busy(true, "this token has %d calls open, the most that server.requests_per_token allows", requests)
	}
	a.requests.add(caller.ID, 1)
	c.caller, c.open = caller, true
	return a.checkUnread(caller)
}

// checkUnread needs the controller's lock.
func (a *Controller) checkUnread(caller store.Caller) error {
	if most := a.capacity.WorkMemory / 8; most > 0 && a.unread[caller.ID] > most {
		return Busy(true, "this token has yet to read over %s of answers, which is an eighth of server.work_memory", bytesize.Format(most))
	}
	return nil
}

// Caller returns whom the call was opened for.
func (c *Call) Caller() store.Caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.caller
}

// Reserve makes sure that the call has this much memory. It gives back what it has before it waits for more, since two that
// held some could wait for each other. Work that has outlived its call is let through.
func (c *Call) Reserve(ctx context.Context, memory int64) (err error) {
	if memory <= smallWork {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && (c.room == nil || c.room.needs < memory) {
		if c.room != nil {
			c.room.Leave()
		}
		if c.room, err = c.owner.Begin(ctx, c.caller, Work{Memory: memory}); err == nil {
			c.owner.locked(func() { err = c.owner.checkUnread(c.caller) }) // it may have waited behind those very answers
		}
	}
	return err
}

// Release gives back the memory so far, for a call that has finished with it and goes on.
func (c *Call) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room != nil {
		c.room.Leave()
		c.room = nil
	}
}

// Answer counts an answer as unread until done is called. A client that reads slowly then
// holds up its own token's next calls, and not the room that others wait for.
func (c *Call) Answer(size int) (done func()) {
	if size <= smallWork {
		return func() {}
	}
	a, id := c.owner, c.Caller().ID
	a.locked(func() { a.unread.add(id, int64(size)) })
	c.Release()
	return func() { a.locked(func() { a.unread.add(id, -int64(size)) }) }
}

// Close ends the call.
func (c *Call) Close() {
	c.mu.Lock()
	if c.closed = true; c.open {
		c.owner.locked(func() { c.owner.requests.add(c.caller.ID, -1) })
	}
	c.mu.Unlock()
	c.Release()
}
