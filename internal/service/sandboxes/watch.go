package sandboxes

import (
	"context"

	"github.com/glovebox/glovebox/sandbox"
)

// Watcher is a sandbox.Watcher with the service's errors. Like a connection, it has
// a lease until Close, and no place among the sandboxes that run code.
type Watcher struct {
	watcher *sandbox.Watcher
	lease   *Lease
}

// Watch reports the changes in a folder. The Watcher outlasts the Files.
func (f *Files) Watch(ctx context.Context, name string, options sandbox.WatchOptions) (*Watcher, error) {
	lease, err := f.service.acquire(ctx, f.caller, f.id)
	if err != nil {
		return nil, err
	}
	w := &Watcher{lease: lease}
	err = f.do(ctx, name, func(ctx context.Context, at string) (err error) {
		w.watcher, err = f.box.Watch(ctx, at, options)
		return err
	})
	if err != nil {
		lease.Release()
		return nil, err
	}
	return w, nil
}

// Next waits for an event.
func (w *Watcher) Next(ctx context.Context) (sandbox.FileEvent, error) {
	event, err := w.watcher.Next(ctx)
	return event, w.lease.Explain(err)
}

// Drain returns the events up to now.
func (w *Watcher) Drain(ctx context.Context) ([]sandbox.FileEvent, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	events, err := w.watcher.Drain(ctx)
	return events, w.lease.Explain(err)
}

// Gone is closed once the sandbox has ended.
func (w *Watcher) Gone() <-chan struct{} { return w.lease.Kept.Done() }

// Close ends the watch. Calling it again does nothing.
func (w *Watcher) Close() {
	w.watcher.Close()
	w.lease.Release()
}
