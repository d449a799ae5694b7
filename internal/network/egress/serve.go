package egress

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// Serve speaks the HTTP proxy protocol on a connection from the sandbox. It
// returns, with the connection closed, when both sides are done. A half-close is
// passed on if the connection has CloseWrite, as a *net.TCPConn does.
func (p *Proxy) Serve(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(p.life, func() { conn.Close() })()
	defer p.open.Add(-1)
	if p.open.Add(1) > maxOpen {
		p.recordDenial(spec.Connection{Host: "*", Reason: fmt.Sprintf("more than %d connections were open at once", maxOpen)})
		return
	}
	p.serveHTTP(conn, nil)
}

// origin is the host and scheme that a tunnel is bound to.
type origin struct {
	scheme string
	to     target
}

// serveHTTP answers requests in turn. Inside a tunnel they all go to its origin.
// This is not an http.Server, which would hide a Host header that contradicts the URL.
func (p *Proxy) serveHTTP(conn net.Conn, tunnel *origin) {
	in := bufio.NewReaderSize(conn, maxHeader)
	for {
		req, err := readRequest(in)
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			refuse(conn, http.StatusBadRequest, err)
			return
		case req.Method == http.MethodConnect && tunnel == nil:
			p.serveTunnel(&bufferedConn{conn, in}, req.URL.Host)
			return
		case req.Method == http.MethodConnect || req.URL.Opaque != "" || tunnel == nil && req.URL.Host == "":
			refuse(conn, http.StatusBadRequest, errors.New("this is the sandbox's proxy; send it CONNECT or a full URL"))
			return
		case tunnel != nil:
			req.URL.Scheme, req.URL.Host = tunnel.scheme, tunnel.to.String()
		}
		send := p.RoundTrip
		if tunnel == nil && req.URL.Scheme == "http" {
			send = p.roundTripInside
		}
		if !p.forward(conn, in, req, send) {
			return
		}
	}
}

// readRequest bounds the head of a request by the size of the buffer, and keeps
// its Host header as it was sent.
func readRequest(in *bufio.Reader) (*http.Request, error) {
	var head []byte
	for seen := 0; !bytes.Contains(head[max(seen-2, 0):], []byte("\n\r\n")) && !bytes.Contains(head[max(seen-1, 0):], []byte("\n\n")); {
		seen = len(head)
		if _, err := in.Peek(seen + 1); errors.Is(err, bufio.ErrBufferFull) {
			return nil, fmt.Errorf("the request's headers are larger than %d bytes", maxHeader)
		} else if err != nil {
			return nil, io.EOF
		}
		head, _ = in.Peek(in.Buffered())
	}
	fields := textproto.NewReader(bufio.NewReader(bytes.NewReader(head)))
	_, _ = fields.ReadLine()
	header, _ := fields.ReadMIMEHeader() // ReadRequest reports what is malformed
	req, err := http.ReadRequest(in)
	if err == nil && strings.Contains(req.RequestURI, "#") { // urllib sends a proxy the fragment too
		req.URL, err = url.ParseRequestURI(req.RequestURI[:strings.Index(req.RequestURI, "#")])
	}
	if err != nil {
		return nil, errors.New("the request is not valid HTTP/1")
	}
	if host := header.Get("Host"); host != "" {
		req.Host = host
	}
	return req, nil
}

// forward answers one request, and says whether the connection can carry another.
func (p *Proxy) forward(conn net.Conn, in *bufio.Reader, req *http.Request, send func(*http.Request) (*http.Response, error)) (again bool) {
	// A client that has sent its request and then its end of file gets the reply,
	// but not for ever. Until peeked closes, nothing else may read from in.
	peeked := make(chan struct{})
	defer func() {
		if again {
			<-peeked
		}
	}()
	ctx, cancel := context.WithCancel(p.life)
	defer cancel()
	idle := newIdleTimer(p.halfOpenTimeout, cancel)
	defer idle.stop()
	body := &requestBody{from: req.Body, atEnd: func() {
		defer close(peeked)
		if _, err := in.Peek(1); err != nil && ctx.Err() == nil {
			idle.start()
		}
	}}
	defer body.discard(conn)

	out := req.WithContext(context.WithValue(ctx, hungUpKey{}, (<-chan struct{})(peeked)))
	out.RequestURI, out.Close, out.URL.User = "", false, nil
	if req.Body == http.NoBody {
		body.finish()
	} else {
		out.Body = body
	}
	if strings.EqualFold(req.Header.Get("Expect"), "100-continue") {
		out.Header.Del("Expect")
		_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	if _, has := out.Header["User-Agent"]; !has {
		out.Header.Set("User-Agent", "") // or Go adds its own
	}
	dropHopHeaders(out.Header)

	reply, err := send(out)
	if err != nil {
		if statusOf(err, 0) == http.StatusForbidden && isPushByGit(req) {
			body.drain(conn) // after an early 200, git would send the rest as a new request
			refusePush(conn, err)
		} else {
			refuse(conn, http.StatusBadGateway, err)
		}
		return false
	}
	defer reply.Body.Close()
	dropHopHeaders(reply.Header)
	if upgraded, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n")
		_ = reply.Header.Write(conn)
		_, _ = io.WriteString(conn, "\r\n")
		if body.done.Load() {
			p.splice(conn, upgraded, func() (io.Reader, error) { <-peeked; return in, nil })
		}
		return false
	}
	reply.Close = req.Close || !req.ProtoAtLeast(1, 1) || !body.done.Load()
	return writeReply(&activeWriter{Writer: conn, idle: idle}, req, reply) == nil && !reply.Close
}

func writeReply(conn io.Writer, req *http.Request, reply *http.Response) error {
	reply.ProtoMajor, reply.ProtoMinor, reply.TransferEncoding = 1, 1, nil
	if reply.ContentLength < 0 && req.ProtoAtLeast(1, 1) {
		reply.TransferEncoding = []string{"chunked"}
	}
	out := bufio.NewWriterSize(conn, 32<<10)
	reply.Body = io.NopCloser(flushFirst{reply.Body, out})
	// The wrapper hides ReadFrom, which would read into the buffer that is being flushed.
	if err := reply.Write(struct{ io.Writer }{out}); err != nil {
		return err
	}
	return out.Flush()
}

// statusOf is the status that tells a client of an error.
func statusOf(err error, usual int) int {
	if isDenied(err) || errors.As(err, new(*refusal)) {
		return http.StatusForbidden
	}
	return usual
}

// refuse puts the reason in the status line too, which is all that most clients show.
func refuse(conn net.Conn, status int, err error) {
	line := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, fmt.Sprintf("glovebox: %.700s", err))
	text := fmt.Sprintf("glovebox: %.5000s\n", err)
	fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		statusOf(err, status), line, len(text), text)
}

// dropHopHeaders removes what concerns one connection only (RFC 9110, 7.6.1), but for a WebSocket upgrade.
func dropHopHeaders(header http.Header) {
	websocket := strings.EqualFold(header.Get("Upgrade"), "websocket")
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ","), ",") {
		header.Del(strings.TrimSpace(name))
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Upgrade"} {
		header.Del(name)
	}
	if websocket {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", "websocket")
	}
}

// requestBody is the body that a client is sending. A host may answer before it has read it all.
type requestBody struct {
	from io.Reader
	// atEnd runs, in a goroutine of its own, once all of the body has been read.
	atEnd            func()
	done, discarding atomic.Bool
}

func (b *requestBody) Read(data []byte) (int, error) {
	n, err := b.from.Read(data)
	if b.discarding.Load() { // or the host could get a body with parts missing
		return 0, net.ErrClosed
	}
	if err == io.EOF {
		b.finish()
	}
	return n, err
}

func (b *requestBody) Close() error { return nil }

func (b *requestBody) finish() {
	if !b.done.Swap(true) {
		go b.atEnd()
	}
}

// discard reads, for a while, what is left once the answer has been written. A client that
// reads nothing until it has sent everything would otherwise see a reset in place of that answer.
func (b *requestBody) discard(conn net.Conn) {
	if !b.done.Load() {
		_ = closeWrite(conn)
		b.drain(conn)
	}
}

func (b *requestBody) drain(conn net.Conn) {
	if !b.done.Load() && !b.discarding.Swap(true) {
		_ = conn.SetReadDeadline(time.Now().Add(30 * time.Second))
		_, _ = io.CopyN(io.Discard, b.from, 1<<30)
	}
}

// flushFirst passes on what has come before it waits for more, so that replies stream.
type flushFirst struct {
	body io.Reader
	out  *bufio.Writer
}

func (f flushFirst) Read(data []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.body.Read(data)
}
