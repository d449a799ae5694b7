package ingress

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// lastAnswers is how long connections get, once the code has ended, to deliver what it had sent.
const lastAnswers = time.Second

// Publish joins each connection of a listener to one from dial, at most so many at once. It returns when
// the listener has been closed and they have ended. Any protocol passes, but Glovebox's own cookies are blanked.
func Publish(ctx context.Context, listener net.Listener, most int, dial func() (HalfCloser, error)) {
	var all sync.WaitGroup
	defer all.Wait()
	for room := make(chan struct{}, most); ; {
		room <- struct{}{}
		outside, err := listener.Accept()
		if err != nil {
			return
		}
		all.Go(func() {
			defer func() { <-room }()
			defer outside.Close()
			if inside, err := dial(); err == nil {
				defer inside.Close()
				join(ctx, outside, inside)
			}
		})
	}
}

func join(ctx context.Context, outside net.Conn, inside HalfCloser) {
	abort := func() { outside.Close(); inside.Close() }
	defer context.AfterFunc(ctx, func() {
		_ = outside.SetReadDeadline(time.Now()) // it fails only if closed
		time.AfterFunc(lastAnswers, abort)
	})()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		_, _ = io.Copy(inside, &cookieBlanker{from: outside}) // either side has ended
		_ = inside.CloseWrite()
	})
	_, err := io.Copy(outside, inside)
	if half, ok := outside.(HalfCloser); err != nil || !ok || half.CloseWrite() != nil {
		abort()
	}
}

// cookieBlanker overwrites the values of Glovebox's cookies, which a browser sends to every port of a
// host. It holds nothing back and changes no length, and so need not know where a request begins.
type cookieBlanker struct {
	from io.Reader
	// matched is how much of each name the latest bytes spell.
	matched [2]int
	inValue bool
}

// As a browser writes them: after "Cookie: " or "; ". The space also keeps a name from overlapping itself.
var cookieStarts = [2]string{" " + SessionCookie + "=", " " + PreviewCookie + "="}

func (b *cookieBlanker) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	for i, c := range p[:n] {
		if b.inValue = b.inValue && c > ' ' && c != ';'; b.inValue {
			p[i] = 'x'
			continue
		}
		for k, start := range cookieStarts {
			if c != start[b.matched[k]] {
				b.matched[k] = 0
			}
			if c == start[b.matched[k]] {
				b.matched[k]++
			}
			if b.matched[k] == len(start) {
				b.matched, b.inValue = [2]int{}, true
			}
		}
	}
	return n, err
}
