package guest

import (
	"errors"
	"io"
	"slices"
)

// EventKind is what happened to a file.
type EventKind string

// The kinds. A rename is Renamed for the old name, and Created for the new one.
const (
	Created EventKind = "c"
	Written EventKind = "w"
	Removed EventKind = "r"
	Renamed EventKind = "m"
	// Touched is for a change of mode, times or attributes.
	Touched EventKind = "a"
	// CaughtUp is no change. It comes once the watch has begun, and in answer to each Ask.
	CaughtUp EventKind = "."
)

// MaxWatchedFolders bounds the folders of one watch.
const MaxWatchedFolders = 20_000

// Event is a change in a watched folder.
type Event struct {
	Kind EventKind
	// Name is relative to the watched folder, which is ".".
	Name string
	// Details are there if they were asked for, and the file still was.
	Details *Details
}

// Watch reads the changes in a folder. It fails with ErrOverflow if the sandbox's
// kernel has dropped any, and with ErrNoSpace if there are too many folders.
type Watch struct{ records }

// Watch starts one. The prefix is as for Inspect.
func (s *Session) Watch(folder string, recursive, described bool, prefix string) *Watch {
	s.loadInspect()
	s.load("glovebox_watch.py")
	return &Watch{newRecords(s.open(nil, "watch", folder, flag(recursive), flag(described), prefix))}
}

// Ask has the init send CaughtUp after all that has happened so far.
func (w *Watch) Ask() { w.stream.sendMessage('?') }

// Next waits for the next event.
func (w *Watch) Next() (Event, error) {
	fields, err := w.next()
	if errors.Is(err, io.EOF) {
		return Event{}, protocolError("the end of a watch that nobody stopped")
	} else if err != nil {
		return Event{}, err
	}
	e := Event{Kind: EventKind(fields[0])}
	if e.Kind == CaughtUp {
		return e, nil
	} else if len(fields) < 2 || !isNameBelow(fields[1]) || !slices.Contains([]EventKind{Created, Written, Removed, Renamed, Touched}, e.Kind) {
		return Event{}, protocolError("a malformed event")
	}
	if e.Name = fields[1]; len(fields) > 2 {
		e.Details = new(Details)
		*e.Details, err = parseDetails(fields[1:])
	}
	return e, err
}
