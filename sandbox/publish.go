package sandbox

import (
	"context"
	"net"
	"sync"

	"github.com/glovebox/glovebox/internal/network/ingress"
)

// Publication carries the connections of a listener to a TCP port on the sandbox's loopback.
type Publication struct {
	// Listener is closed when the code ends.
	Listener net.Listener
	Port     int
}

// maxPublished bounds the connections at once to one port. More wait to be accepted.
const maxPublished = 256

// publish serves the ports until end is called, which waits for their connections to close.
func (s *Sandbox) publish(ports []Publication) (end func()) {
	if len(ports) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(s.life)
	var all sync.WaitGroup
	for _, p := range ports {
		context.AfterFunc(ctx, func() { p.Listener.Close() })
		all.Go(func() {
			ingress.Publish(ctx, p.Listener, maxPublished, func() (ingress.HalfCloser, error) { return s.dial(ctx, p.Port) })
		})
	}
	return func() { cancel(); all.Wait() }
}
