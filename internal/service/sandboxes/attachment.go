package sandboxes

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/glovebox/glovebox/internal/service/admission"
)

const (
	// maxUnread is how far an attachment may fall behind before its command has to wait.
	maxUnread      = 256 << 10
	maxAttachments = 16
)

// Attachment gets all that a command prints from one moment on. Unlike a follower it
// misses nothing, because it holds the command up until it has read or is closed.
type Attachment struct {
	Process
	set *attachments
	// ready has a value when Next may have something new.
	ready chan struct{}
	over  chan struct{}

	// The set's lock guards the rest. Either ending or err is set when over is closed.
	unread []Chunk
	size   int
	ending *Ending
	err    error
}

// attachments are those of one command.
type attachments struct {
	mu   sync.Mutex
	room sync.Cond
	all  []*Attachment
	// exited says that the process has. What is left of its output is bounded, and its record must not wait for a reader.
	exited bool
}

func newAttachments() *attachments {
	set := &attachments{}
	set.room.L = &set.mu
	return set
}

func (set *attachments) add() (*Attachment, error) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.exited {
		return nil, ErrCommandEnded
	} else if len(set.all) >= maxAttachments {
		return nil, admission.Busy(true, "%d clients are attached to the command, the most that it can have, so disconnect one", maxAttachments)
	}
	a := &Attachment{set: set, ready: make(chan struct{}, 1), over: make(chan struct{})}
	set.all = append(set.all, a)
	return a, nil
}

func (set *attachments) writer(stderr bool) io.Writer { return attachedWriter{set, stderr} }

type attachedWriter struct {
	*attachments
	stderr bool
}

func (w attachedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.exited && slices.ContainsFunc(w.all, func(a *Attachment) bool { return a.size > maxUnread }) {
		w.room.Wait()
	}
	for _, a := range w.all {
		if last := len(a.unread) - 1; last >= 0 && a.unread[last].Stderr == w.stderr && len(a.unread[last].Data)+len(p) <= chunkSize {
			a.unread[last].Data = append(a.unread[last].Data, p...)
		} else {
			a.unread, a.size = append(a.unread, Chunk{w.stderr, slices.Clone(p)}), a.size+chunkCost
		}
		a.size += len(p)
		a.wake()
	}
	return len(p), nil
}

func (set *attachments) stopHolding() {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.exited = true
	set.room.Broadcast()
}

// end detaches all, which then learn how the command ended, or why they cannot stay.
func (set *attachments) end(ending *Ending, err error) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, a := range set.all {
		a.ending, a.err = ending, err
		close(a.over)
		a.wake()
	}
	set.all = nil
	set.room.Broadcast()
}

func (a *Attachment) wake() {
	select {
	case a.ready <- struct{}{}:
	default:
	}
}

// Next waits for output, which may be cut inside a character. After the last of it, it returns the command's
// ending or an error, which wraps sandbox.ErrGone or sandbox.ErrPaused if the sandbox is the cause.
func (a *Attachment) Next(ctx context.Context) ([]Chunk, *Ending, error) {
	for ctx.Err() == nil {
		if chunks, ending, err := a.take(); chunks != nil || ending != nil || err != nil {
			return chunks, ending, err
		}
		select {
		case <-a.ready:
		case <-ctx.Done():
		}
	}
	return nil, nil, ctx.Err()
}

func (a *Attachment) take() ([]Chunk, *Ending, error) {
	a.set.mu.Lock()
	defer a.set.mu.Unlock()
	chunks := a.unread
	if chunks == nil {
		return nil, a.ending, a.err
	}
	a.unread, a.size = nil, 0
	a.set.room.Broadcast()
	return chunks, nil, nil
}

// Over is closed once nothing more will come than Next has yet to return.
func (a *Attachment) Over() <-chan struct{} { return a.over }

// Close lets the command go on without this reader.
func (a *Attachment) Close() {
	a.set.mu.Lock()
	defer a.set.mu.Unlock()
	a.set.all = slices.DeleteFunc(a.set.all, func(other *Attachment) bool { return other == a })
	a.set.room.Broadcast()
}
