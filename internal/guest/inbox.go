package guest

import "sync"

// Inbox holds what has arrived and is not yet read. Outputs that share one are
// delivered in the order in which they were written, and so wait for each other.
type Inbox struct {
	chunks []chunk
	// taken counts the chunks that have left.
	taken   int
	changed sync.Cond
}

type chunk struct {
	from *Stream
	// data is what is left of payload.
	data, payload []byte
}

// NewInbox returns an inbox for outputs of this session.
func (s *Session) NewInbox() *Inbox { return &Inbox{changed: sync.Cond{L: &s.mu}} }

func (in *Inbox) add(c chunk) {
	in.chunks = append(in.chunks, c)
	in.changed.Broadcast()
}

func (in *Inbox) take() chunk {
	first := in.chunks[0]
	in.chunks[0] = chunk{}
	in.chunks, in.taken = in.chunks[1:], in.taken+1
	first.from.credit(len(first.data) + overhead)
	return first
}

// read moves as much as fits to p, from an inbox that one stream has to itself.
func (in *Inbox) read(p []byte) (n int) {
	for n < len(p) && len(in.chunks) > 0 {
		first := &in.chunks[0]
		copied := copy(p[n:], first.data)
		first.data, n = first.data[copied:], n+copied
		first.from.credit(copied)
		if len(first.data) == 0 {
			recycle(in.take().payload)
		}
	}
	return n
}

// Relay hands each chunk to deliver, from a goroutine of its own. Calling stop
// makes that end after the chunks that have arrived by then, and the channel
// that it returns is closed when they are delivered. Later ones stay for the next Relay.
func (in *Inbox) Relay(deliver func(from *Stream, data []byte)) (stop func() <-chan struct{}) {
	mu, last, delivered := in.changed.L, -1, make(chan struct{})
	go func() {
		defer close(delivered)
		mu.Lock()
		defer mu.Unlock()
		for in.taken != last {
			if len(in.chunks) == 0 {
				in.changed.Wait()
				continue
			}
			next := in.take()
			mu.Unlock()
			deliver(next.from, next.data)
			mu.Lock()
		}
	}()
	return func() <-chan struct{} {
		mu.Lock()
		defer mu.Unlock()
		last = in.taken + len(in.chunks)
		in.changed.Broadcast()
		return delivered
	}
}
