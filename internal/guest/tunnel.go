package guest

import (
	"bytes"
	"fmt"
	"net"
	"sync/atomic"
)

// ProxyAddress is where code finds its proxy, inside the sandbox.
const ProxyAddress = "127.0.0.1:3128"

const (
	proxyPort = 3128
	// The init keeps to 128; the margin is for connections that are still closing here.
	maxTunnels = 512
)

type tunnels struct {
	serve func(net.Conn)
	open  map[uint32]*tunnel
	live  atomic.Int32
}

type tunnel struct {
	inbound chan []byte
	acked   chan struct{}
	gone    chan struct{}
}

// Listen opens ProxyAddress, and hands each connection to serve in a goroutine of its own.
func (s *Session) Listen(serve func(net.Conn)) error {
	s.tunnels.serve, s.tunnels.open = serve, map[uint32]*tunnel{}
	return s.send(doListen, proxyPort, nil)
}

// tunnel never blocks, so that one slow connection cannot hold up the stream.
func (s *Session) tunnel(f frame) error {
	t := s.tunnels.open[f.channel]
	switch {
	case f.kind == saidOpen:
		if s.tunnels.serve == nil || t != nil || s.tunnels.live.Add(1) > maxTunnels {
			return fmt.Errorf("%w: a connection that it may not open", ErrProtocol)
		}
		t = &tunnel{make(chan []byte, 1), make(chan struct{}, 1), make(chan struct{})}
		s.tunnels.open[f.channel] = t
		go s.carry(f.channel, t)
	case t == nil:
	case f.kind == saidAck:
		signal(t.acked)
	case f.kind == saidClose:
		delete(s.tunnels.open, f.channel)
		close(t.inbound)
		close(t.gone)
	case len(f.payload) > chunkSize || len(t.inbound) > 0:
		return fmt.Errorf("%w: data that was not asked for", ErrProtocol)
	default:
		t.inbound <- bytes.Clone(f.payload)
	}
	return nil
}

func (s *Session) carry(channel uint32, t *tunnel) {
	near, far := net.Pipe()
	defer s.tunnels.live.Add(-1)
	defer near.Close()
	go s.tunnels.serve(far)
	go func() {
		s.pump(near, doData, channel, t.acked, t.gone)
		near.Close()
		_ = s.send(doClose, channel, nil)
	}()
	for {
		select {
		case chunk, open := <-t.inbound:
			if !open {
				return
			}
			_, _ = near.Write(chunk) // after a close, the init has been told, and stops
			_ = s.send(doAck, channel, nil)
		case <-s.closed:
			return
		}
	}
}
