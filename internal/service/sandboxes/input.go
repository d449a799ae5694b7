package sandboxes

import (
	"context"
	"io"
	"slices"
	"sync"
)

// inputPipe joins what any number of calls send into one stream. Unlike
// with an io.Pipe, a call can give up without closing it for the next.
type inputPipe struct {
	// turn is held for the whole of a call, so that the input of two is never mixed.
	turn   chan struct{}
	pieces chan []byte
	ended  chan struct{}
	end    func()
	unread []byte
}

func newInputPipe() *inputPipe {
	p := &inputPipe{turn: make(chan struct{}, 1), pieces: make(chan []byte), ended: make(chan struct{})}
	p.end = sync.OnceFunc(func() { close(p.ended) })
	return p
}

func (p *inputPipe) Read(into []byte) (int, error) {
	if len(p.unread) == 0 {
		select {
		case p.unread = <-p.pieces:
		case <-p.ended:
			return 0, io.EOF
		}
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// send returns io.ErrClosedPipe if the input ends before all of data has been taken.
func (p *inputPipe) send(ctx context.Context, data io.Reader, end bool) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, err := io.Copy(pipeWriter{ctx, p}, data); err != nil {
		return err
	}
	if end {
		p.end()
	}
	return nil
}

type pipeWriter struct {
	ctx  context.Context
	pipe *inputPipe
}

func (w pipeWriter) Write(data []byte) (int, error) {
	select {
	case <-w.pipe.ended: // the next select might choose a reader that has yet to notice
		return 0, io.ErrClosedPipe
	default:
	}
	select {
	case w.pipe.pieces <- slices.Clone(data):
		return len(data), nil
	case <-w.pipe.ended:
		return 0, io.ErrClosedPipe
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	}
}
