package ingress

import (
	"context"
	"sync"
)

// MaxConnections is how many connections into one sandbox can be open at once.
// Each costs its init a descriptor, and the server a window of buffered data.
const MaxConnections = 128

// Limiter counts the connections of each sandbox. Its zero value is ready for use.
type Limiter struct {
	mu    sync.Mutex
	gates map[string]*gate
}

type gate struct {
	open chan struct{}
	// users are those who hold a place or wait for one. The gate goes with the last.
	users int
}

// Enter waits for a place among a sandbox's connections. Its only error is the context's.
func (l *Limiter) Enter(ctx context.Context, sandbox string) (leave func(), err error) {
	g := l.count(sandbox, +1)
	select {
	case g.open <- struct{}{}:
		return func() {
			<-g.open
			l.count(sandbox, -1)
		}, nil
	case <-ctx.Done():
		l.count(sandbox, -1)
		return nil, ctx.Err()
	}
}

func (l *Limiter) count(sandbox string, change int) *gate {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gates == nil {
		l.gates = map[string]*gate{}
	}
	g := l.gates[sandbox]
	if g == nil {
		g = &gate{open: make(chan struct{}, MaxConnections)}
		l.gates[sandbox] = g
	}
	if g.users += change; g.users == 0 {
		delete(l.gates, sandbox)
	}
	return g
}
