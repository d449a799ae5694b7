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
	if receive(ctx, socket, conn) != nil {
		cancel()
	}
	// Reading on is what notices a peer that leaves after it has ended its direction.
	select {
	case <-sent:
	case <-socket.CloseRead(ctx).Done():
	}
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

func receive(ctx context.Context, socket *websocket.Conn, conn HalfCloser) error {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	var to io.Writer = struct{ io.Writer }{conn} // hides ReadFrom, which would allocate for each message
	for {
		_, message, err := socket.Reader(ctx)
		if err != nil {
			return err
		}
		n, err := io.CopyBuffer(to, message, buffer)
		if err != nil && to != io.Discard {
			// A server may answer and close before it has read everything. Its answer must still get through.
			to = io.Discard
			_, err = io.Copy(to, message)
		} else if err == nil && n == 0 {
			_ = conn.CloseWrite() // if it has gone, its reader finds out
			return nil
		}
		if err != nil {
			return err
		}
	}
}
