package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

type (
	// FileEvent is a change in a watched folder.
	FileEvent = guest.Event
	// FileEventKind is what happened to a file.
	FileEventKind = guest.EventKind
)

// The kinds. A rename is FileRenamed for the old name, and FileCreated for the new one. FileTouched is for mode, times and attributes.
const (
	FileCreated = guest.Created
	FileWritten = guest.Written
	FileRemoved = guest.Removed
	FileRenamed = guest.Renamed
	FileTouched = guest.Touched
)

const (
	// maxWatchers is for one sandbox. Each takes an inotify instance, of which a user of the host may have only 128.
	maxWatchers = 32
	// maxDrained bounds the events of one Drain.
	maxDrained = 10_000
)

// WatchOptions say what a Watcher reports.
type WatchOptions struct {
	// Recursive also watches the folders below, and those that appear later.
	// What is put in a new one at once may be reported twice.
	Recursive bool
	// Prefix, if set, gives events their Details, as Inspect does.
	Prefix string
}

// Watcher reports the changes in a folder, and keeps the sandbox running until Close. Events that are
// not read wait in the sandbox. If too many do, those that were kept come first, and then an error.
type Watcher struct {
	sandbox *Sandbox
	folder  string
	watch   *guest.Watch
	release func()

	reading sync.Mutex
	// asked counts the times that the init has yet to say that it has caught up.
	asked int
	err   error
}

// Watch returns once every later change will be seen. The context bounds the start alone.
func (s *Sandbox) Watch(ctx context.Context, folder string, options WatchOptions) (*Watcher, error) {
	if err := cmp.Or(checkPath("path", folder), Attributes{Prefix: cmp.Or(options.Prefix, "user.")}.check()); err != nil {
		return nil, err
	}
	release, err := s.acquire()
	if err != nil {
		return nil, err
	}
	w := &Watcher{sandbox: s, folder: folder, asked: 1, release: sync.OnceFunc(func() {
		s.watchers.Add(-1)
		release()
	})}
	if s.watchers.Add(1) > maxWatchers {
		w.release()
		return nil, spec.Invalid("path", "the sandbox has %d watchers, which is the limit; stop one, or watch a folder above recursively", maxWatchers)
	}
	w.watch = s.session.Watch(s.inWorkspace(folder), options.Recursive, options.Prefix != "", options.Prefix)
	if _, err := w.read(ctx, 1, true); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Next waits for an event. If the context ends first, so does the watch.
func (w *Watcher) Next(ctx context.Context) (FileEvent, error) {
	w.reading.Lock()
	defer w.reading.Unlock()
	events, err := w.read(ctx, 1, false)
	if err != nil {
		return FileEvent{}, err
	}
	return events[0], nil
}

// Drain returns the events up to now, or the first 10,000 of them. If the context ends first, so does the watch.
func (w *Watcher) Drain(ctx context.Context) (events []FileEvent, err error) {
	w.reading.Lock()
	defer w.reading.Unlock()
	err = w.sandbox.use(func() (err error) { // which fails, where a paused sandbox would not answer
		w.watch.Ask()
		w.asked++
		events, err = w.read(ctx, maxDrained, true)
		return err
	})
	return events, err
}

// read leaves an error that follows events for the next call.
func (w *Watcher) read(ctx context.Context, most int, untilCaughtUp bool) (events []FileEvent, _ error) {
	if w.err != nil {
		return nil, w.err
	}
	w.err = w.explain(closeOnCancel(ctx, w.watch, func() error {
		for bound := w.watch.Received + maxDescribed; len(events) < most && w.watch.Received < bound && (w.asked > 0 || !untilCaughtUp); {
			switch event, err := w.watch.Next(); {
			case err != nil:
				return err
			case event.Kind != guest.CaughtUp:
				events = append(events, event)
			case w.asked == 0:
				return fmt.Errorf("%w: an answer that was not asked for", guest.ErrProtocol)
			default:
				w.asked--
			}
		}
		return nil
	}))
	if len(events) > 0 {
		return events, nil
	}
	return nil, w.err
}

func (w *Watcher) explain(err error) error {
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the watch has ended, since a wait for its events was given up: %w", err)
	case errors.Is(err, guest.ErrOverflow):
		return spec.Invalid("path", "changes in %.200q came faster than they were read, and some were lost; list it, and watch it anew", w.folder)
	case errors.Is(err, guest.ErrNoSpace):
		return spec.Invalid("path", "%.200q has more folders than can be watched, which is %d or what fs.inotify.max_user_watches leaves", w.folder, guest.MaxWatchedFolders)
	}
	return w.sandbox.explain(fileError(w.folder, err))
}

// Close ends the watch. It may be called at any time, and more than once.
func (w *Watcher) Close() {
	w.watch.Close()
	w.release()
}
