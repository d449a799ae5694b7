package ingress

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/coder/websocket"
)

// HalfCloser is a connection whose two directions can end apart.
type HalfCloser interface {
	net.Conn
	CloseWrite() error
}

// Tunnel carries a TCP connection over a WebSocket until both directions have ended or one
// fails, and closes both. Data travels in binary messages, and an empty one ends its direction.
func Tunnel(ctx context.Context, socket *websocket.Conn, conn HalfCloser) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	socket.SetReadLimit(-1) // a message is never held whole
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if send(ctx, socket, conn) != nil {
			cancel()
		}
	}()
	switch err := receive(ctx, socket, conn); {
	case err == nil: // reading on is what notices a peer that leaves after it has ended its direction
		context.AfterFunc(socket.CloseRead(ctx), cancel)
	case !errors.Is(err, errNotTaken):
		cancel()
	}
	<-sent
	_ = socket.Close(websocket.StatusNormalClosure, "") // the peer may have been first
}

func send(ctx context.Context, socket *websocket.Conn, conn io.Reader) error {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	for {
		n, err := conn.Read(buffer)
		if n > 0 {
			if err := socket.Write(ctx, websocket.MessageBinary, buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return socket.Write(ctx, websocket.MessageBinary, nil)
		} else if err != nil {
			return err
		}
	}
}

// errNotTaken says that the connection takes no more. What it has sent must still get
// through, since a server may answer and close before it has read everything.
var errNotTaken = errors.New("the connection takes no more")

type refusalWriter struct{ conn io.Writer }

func (w refusalWriter) Write(p []byte) (int, error) {
	n, err := w.conn.Write(p)
	if err != nil {
		err = errNotTaken
	}
	return n, err
}

func receive(ctx context.Context, socket *websocket.Conn, conn HalfCloser) error {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	for {
		_, message, err := socket.Reader(ctx)
		if err != nil {
			return err
		}
		if n, err := io.CopyBuffer(refusalWriter{conn}, message, buffer); err != nil {
			return err
		} else if n == 0 {
			_ = conn.CloseWrite() // if it has gone, its reader finds out
			return nil
		}
	}
}

// TunnelConn returns a connection whose other end is a tunnel. It has no half-close.
func TunnelConn(ctx context.Context, socket *websocket.Conn) net.Conn {
	near, far := net.Pipe()
	go Tunnel(ctx, socket, pipeEnd{far})
	return near
}

type pipeEnd struct{ net.Conn }

func (p pipeEnd) CloseWrite() error { return p.Close() }
