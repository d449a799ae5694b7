package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

type writerKey struct{}

// WritingFor returns a context whose writes are on behalf of a caller. Each caller has at most one
// write waiting for the store, so that another's waits for one of them, and not for all.
func WritingFor(ctx context.Context, callerID string) context.Context {
	return context.WithValue(ctx, writerKey{}, callerID)
}

// turns shares the store's one writer between callers.
type turns struct {
	byCaller sync.Map // its ID → *turn
	// last is the turn that was taken last, and handedOver when that was last another caller's than the one before.
	last       atomic.Pointer[turn]
	handedOver atomic.Int64
}

type turn struct {
	taken chan struct{}
	// writes counts those of the caller that wait or are under way.
	writes atomic.Int32
}

// take waits until no other write of the context's caller is under way.
func (all *turns) take(ctx context.Context) (done func(), err error) {
	callerID, known := ctx.Value(writerKey{}).(string)
	if !known {
		return func() {}, nil
	}
	found, _ := all.byCaller.LoadOrStore(callerID, &turn{taken: make(chan struct{}, 1)})
	own := found.(*turn)
	own.writes.Add(1)
	select {
	case own.taken <- struct{}{}:
	case <-ctx.Done():
		own.writes.Add(-1)
		return nil, ctx.Err()
	}
	began := time.Now()
	if before := all.last.Swap(own); before != own && before != nil {
		all.handedOver.Store(began.UnixNano())
	}
	return func() {
		// A caller with a crowd of writes would keep the writer busy all the time. While others are writing too, it gets a third of it.
		if own.writes.Add(-1) >= crowd && began.Sub(time.Unix(0, all.handedOver.Load())) < time.Second {
			time.AfterFunc(min(2*time.Since(began), 100*time.Millisecond), func() { <-own.taken })
			return
		}
		<-own.taken
	}, nil
}

// crowd is more writes than ordinary work has waiting at once.
const crowd = 4
