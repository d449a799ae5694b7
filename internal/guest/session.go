package guest

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
)

const (
	// Data waits while this much has yet to be written to the sandbox.
	maxQueuedData = window
	// Other frames never wait. A sandbox that lets this many pile up has stopped reading.
	maxQueued = 16 << 20
)

// Errors that end a session.
var (
	// errNoHello says that the sandbox ended before its init spoke.
	errNoHello = errors.New("the init did not start")
	// ErrEnded says that the init has gone, or that the session was closed.
	ErrEnded = errors.New("the sandbox has ended")
)

// Session is the conversation with one init: many streams over the engine's one.
// It is safe for concurrent use.
//
// One goroutine reads for as long as the session lasts, and never waits for the
// reader of a stream. A call that waits for the init does so for as long as the
// sandbox likes; closing its stream or the session ends it.
type Session struct {
	done chan struct{}

	loading sync.Mutex
	// loaded names the modules that the init has been given since it started.
	loaded map[string]bool

	// mu also guards every stream and inbox of the session.
	mu      sync.Mutex
	err     error
	streams map[uint32]*Stream
	// ours and theirs are the numbers of the next stream that we open, and the last that the init did.
	ours, theirs uint32
	queue        []byte
	queued       sync.Cond // wakes the goroutine that writes
	room         sync.Cond // wakes those who wait for the queue or a window
	serve        func(net.Conn)
	serving      int
}

// Open loads the init, and returns once it has spoken. Bytecode is what an
// earlier Open returned for the same Python and Version; if that was of no use,
// the new is returned. Unless the sandbox has a disk, no code but the image's has
// run by then, so that is safe to give to later sandboxes of the same image.
func Open(conn io.ReadWriter, bytecode []byte) (_ *Session, compiled []byte, _ error) {
	s := &Session{done: make(chan struct{}), streams: map[uint32]*Stream{}, ours: 1, loaded: map[string]bool{}}
	s.queued.L, s.room.L = &s.mu, &s.mu
	go s.writeFrames(conn, binary.BigEndian.AppendUint32(nil, uint32(len(bytecode))), bytecode)

	in := bufio.NewReaderSize(conn, 16<<10)
	hello, err := readFrame(in, maxHello)
	if err == nil && hello.kind == frameSources {
		s.mu.Lock()
		s.queue = appendField(nil, sources())
		s.queued.Signal()
		s.mu.Unlock()
		hello, err = readFrame(in, maxHello)
	}
	if err != nil || hello.kind != frameHello {
		s.Close()
		return nil, nil, errNoHello
	}
	go s.readFrames(in)
	return s, hello.payload, nil
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err says why it has: ErrEnded, ErrProtocol or a failure of the engine.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close ends every stream. What they have received can still be read.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail(ErrEnded)
}

func (s *Session) fail(err error) {
	if s.err != nil {
		return
	}
	s.err, s.queue = err, nil
	close(s.done)
	for _, stream := range s.streams {
		stream.end(err)
	}
	s.queued.Signal()
}

// send queues a frame. The caller holds the lock.
func (s *Session) send(f frame) {
	if len(s.queue) > maxQueued {
		s.fail(protocolError("it has stopped reading"))
	}
	if s.err == nil {
		s.queue = f.appendTo(s.queue)
		s.queued.Signal()
	}
}

// writeFrames writes the opening, and then the queue. A failure is left for the
// reader to meet, once it has read what the init said last.
func (s *Session) writeFrames(to io.Writer, opening ...[]byte) {
	for _, part := range opening {
		if len(part) > 0 {
			_, _ = to.Write(part)
		}
	}
	var batch []byte
	for {
		s.mu.Lock()
		for len(s.queue) == 0 && s.err == nil {
			s.queued.Wait()
		}
		batch, s.queue = s.queue, batch[:0]
		s.room.Broadcast()
		s.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		if _, err := to.Write(batch); err != nil {
			return
		}
	}
}

func (s *Session) readFrames(from io.Reader) {
	for ended := false; !ended; {
		f, err := readFrame(from, chunkSize)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
			err = ErrEnded
		}
		s.mu.Lock()
		if err == nil && s.err == nil {
			err = s.receive(f)
		}
		if err != nil {
			s.fail(err)
		}
		ended = s.err != nil
		s.mu.Unlock()
	}
}

func (s *Session) receive(f frame) error {
	switch f.kind {
	case frameOpen:
		return s.accept(f.stream)
	case frameData, frameCredit, frameFinish, frameMessage, frameClose:
		if stream := s.streams[f.stream]; stream != nil {
			return stream.receive(f)
		}
		if f.stream%2 == 1 && f.stream < s.ours || f.stream%2 == 0 && 0 < f.stream && f.stream <= s.theirs {
			return nil // we closed it while this frame was on its way
		}
		return protocolError("a frame of a stream that was never opened")
	}
	return protocolError("a frame of the kind %q", f.kind)
}

// open asks the init for a stream, and does not wait: a refusal closes the stream.
func (s *Session) open(configure func(*Stream), fields ...string) *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := s.newStream(s.ours)
	s.ours += 2
	if configure != nil {
		configure(stream)
	}
	s.send(frame{frameOpen, stream.number, pack(fields...)})
	if s.err != nil {
		stream.end(s.err)
	}
	return stream
}

// order asks for an action whose outcome nobody awaits. Its stream is forgotten at once,
// or an init that filled each and never closed it could take more memory with every call.
func (s *Session) order(fields ...string) {
	s.open(func(c *Stream) { c.end(net.ErrClosed) }, fields...)
}

// Failure is the init's own account of why it could not do as asked.
type Failure struct {
	Errno Errno
	// Path is what it was working on, if anything.
	Path string
}

func (f *Failure) Error() string {
	if f.Path == "" {
		return f.Errno.Error()
	}
	return fmt.Sprintf("%.200q: %v", f.Path, f.Errno)
}

func (f *Failure) Unwrap() error { return f.Errno }
