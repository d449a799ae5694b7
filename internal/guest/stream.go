package guest

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"time"
)

// Stream is one conversation of a session. It is a net.Conn with CloseWrite.
type Stream struct {
	session *Session
	number  uint32
	inbox   *Inbox
	// onMessage is called under the session's lock, so it may not wait.
	onMessage func([]byte) error
	done      chan struct{}

	// sendWindow is what we may still send, and receiveWindow what the init may.
	sendWindow, receiveWindow int
	// mayOverdraw is how far below zero the init may take its window.
	mayOverdraw int
	// consumed has been read, and not yet credited to the init.
	consumed int

	finishSent, finishReceived bool
	// err is set once the stream has ended: io.EOF if the init closed it with no complaint.
	err error

	readDeadline, writeDeadline deadline
}

func (s *Session) newStream(number uint32) *Stream {
	stream := &Stream{session: s, number: number, inbox: s.NewInbox(), done: make(chan struct{}), sendWindow: window, receiveWindow: window}
	s.streams[number] = stream
	return stream
}

func (c *Stream) receive(f frame) error {
	switch f.kind {
	case frameData:
		if c.finishReceived || c.receiveWindow <= -c.mayOverdraw || len(f.payload) == 0 {
			return protocolError("data that was not asked for")
		}
		c.receiveWindow -= len(f.payload) + overhead
		c.inbox.add(chunk{c, f.payload, f.payload})
	case frameCredit:
		if len(f.payload) != 4 || int64(binary.BigEndian.Uint32(f.payload)) > int64(window-c.sendWindow) {
			return protocolError("credit for data that was not sent")
		}
		c.sendWindow += int(binary.BigEndian.Uint32(f.payload))
		c.session.room.Broadcast()
	case frameFinish:
		c.finishReceived = true
		c.inbox.changed.Broadcast()
	case frameMessage:
		if c.onMessage == nil {
			return protocolError("a message on a stream that has none")
		}
		return c.onMessage(f.payload)
	case frameClose:
		if len(f.payload) == 0 {
			c.end(io.EOF)
		} else {
			c.end(&Failure{Errno(f.payload[0]), string(f.payload[1:])})
		}
	}
	return nil
}

func (c *Stream) end(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	delete(c.session.streams, c.number)
	close(c.done)
	c.inbox.changed.Broadcast()
	c.session.room.Broadcast()
}

// credit reopens the init's window, once enough has been read to be worth a frame.
func (c *Stream) credit(size int) {
	if c.consumed += size; c.consumed >= chunkSize && c.err == nil {
		c.session.send(frame{frameCredit, c.number, binary.BigEndian.AppendUint32(nil, uint32(c.consumed))})
		c.receiveWindow, c.consumed = c.receiveWindow+c.consumed, 0
	}
}

// Read returns all that has arrived before it returns how the stream ended.
func (c *Stream) Read(p []byte) (int, error) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	for in := c.inbox; ; in.changed.Wait() {
		switch {
		case c.readDeadline.passed():
			return 0, os.ErrDeadlineExceeded
		case len(in.chunks) > 0:
			return in.read(p), nil
		case c.finishReceived:
			return 0, io.EOF
		case c.err != nil:
			return 0, c.err
		}
	}
}

// AwaitFinish returns once the init has said that it will send no more, or at the deadline.
func (c *Stream) AwaitFinish(deadline time.Time) {
	_ = c.SetReadDeadline(deadline) // never fails
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	for !c.finishReceived && c.err == nil && !c.readDeadline.passed() {
		c.inbox.changed.Wait()
	}
}

func (c *Stream) Write(p []byte) (n int, err error) {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for n < len(p) {
		switch {
		case c.err == io.EOF || c.finishSent: //nolint:errorlint // it is never wrapped
			return n, io.ErrClosedPipe
		case c.err != nil:
			return n, c.err
		case c.writeDeadline.passed():
			return n, os.ErrDeadlineExceeded
		case c.sendWindow <= 0 || len(s.queue) >= maxQueuedData:
			s.room.Wait()
		default:
			piece := p[n:min(len(p), n+chunkSize)]
			s.send(frame{frameData, c.number, piece})
			c.sendWindow, n = c.sendWindow-len(piece)-overhead, n+len(piece)
		}
	}
	return n, nil
}

// CloseWrite says that we will send no more. Reading goes on.
func (c *Stream) CloseWrite() error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.err == nil && !c.finishSent {
		c.finishSent = true
		c.session.send(frame{kind: frameFinish, stream: c.number})
		c.session.room.Broadcast()
	}
	return nil
}

// Close ends the stream on both sides, and does not wait for the init.
func (c *Stream) Close() error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.err == nil {
		c.session.send(frame{kind: frameClose, stream: c.number})
		c.end(net.ErrClosed)
	}
	c.readDeadline.set(time.Time{}, nil)
	c.writeDeadline.set(time.Time{}, nil)
	return nil
}

// Done is closed when the stream has ended.
func (c *Stream) Done() <-chan struct{} { return c.done }

// Wait returns when the stream has ended: nil if the init closed it with no complaint.
func (c *Stream) Wait() error {
	if <-c.done; c.err == io.EOF { //nolint:errorlint // it is never wrapped
		return nil
	}
	return c.err
}

func (c *Stream) sendMessage(message ...byte) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.err == nil {
		c.session.send(frame{frameMessage, c.number, message})
	}
}
