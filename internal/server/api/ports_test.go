package api_test

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

//go:embed testdata/site.py
var site string

// seen is what the server in the sandbox says that it was sent.
type seen struct {
	Method, Target string
	Size           int
	Headers        map[string]string
}

func keepSite(c apitest.Client) box {
	b := keep(c, "")
	b.run(site, `"status":"ok"`)
	return b
}

func bearer(token string) *websocket.DialOptions {
	return &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}}
}

func wantEcho(t *testing.T, socket *websocket.Conn) {
	t.Helper()
	must(t, socket.Write(t.Context(), websocket.MessageText, []byte("hello")))
	if _, got, err := socket.Read(t.Context()); err != nil || string(got) != "hello" {
		t.Fatalf("the WebSocket answered %q, %v", got, err)
	}
}

// checkPortCarries takes a client of a sandbox that has the site on port 8000.
func checkPortCarries(t *testing.T, b box) {
	address, prefix, _ := strings.Cut(strings.TrimPrefix(b.URL, "http://"), "/")
	for _, target := range []string{"/", "/a//b/../c/.", "//x", "/a%2Fb|%7e?x=1;y=%zz&&", "/?"} {
		conn, err := net.Dial("tcp", address) // a client would tidy the path
		must(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "PURGE /%s/ports/8000%s HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n", prefix, target, b.Token)
		answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		var got seen
		must(t, json.NewDecoder(answer.Body).Decode(&got))
		if answer.Body.Close(); got.Method != "PURGE" || got.Target != target {
			t.Errorf("PURGE %s arrived as %s %s", target, got.Method, got.Target)
		}
	}
	const aboveMaxBody = 9 << 20
	if got := apitest.JSON[seen](b.Client, 200, "PUT /ports/8000", strings.Repeat("x", aboveMaxBody)); got.Size != aboveMaxBody {
		t.Errorf("%d bytes arrived", got.Size)
	}

	// Each line comes back before the next is sent, so nothing is buffered in either direction.
	from, to := io.Pipe()
	defer to.Close()
	go fmt.Fprintln(to, 0)
	answer, err := b.Send("POST /ports/8000/lines", from)
	must(t, err)
	defer answer.Body.Close()
	for i, lines := 0, bufio.NewScanner(answer.Body); i < 3; i++ {
		if !lines.Scan() || lines.Text() != fmt.Sprint(i) {
			t.Fatalf("line %d: got %q, %v", i, lines.Text(), lines.Err())
		}
		fmt.Fprintln(to, i+1)
	}

	socket, handshake, err := websocket.Dial(t.Context(), b.URL+"/ports/8000/", bearer(b.Token)) //nolint:bodyclose // it is the socket
	must(t, err)
	defer socket.CloseNow() //nolint:errcheck // it may be closed already
	wantEcho(t, socket)
	if cookie := handshake.Header.Get("Set-Cookie"); cookie != "" {
		t.Errorf("the handshake set the cookie %s", cookie)
	}
	b.want(502, "GET /ports/8001/", "", "port 8001 of sandbox "+b.id+" is closed")
}

func TestPorts(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	owner := s.as("owner", store.RoleRun)
	b := keepSite(owner)

	t.Run("requests arrive unchanged", func(t *testing.T) { checkPortCarries(t, b) })
	t.Run("bad input", func(*testing.T) {
		b.want(502, "POST /ports/8000/not-http", "", "port 8000 of sandbox "+b.id+" gave no HTTP answer")
		for _, port := range []string{"0", "65536", "-1", "http", ""} {
			b.want(422, "POST /ports/"+port+"/", "a body that nobody reads", "between 1 and 65535")
		}
		b.as(s.as("other", store.RoleRun)).want(404, "GET /ports/8000/", "", b.id)
		b.Call(401, "GET /ports/8000/", "", "Authorization", "")
	})
	t.Run("the code sees no credential", func(t *testing.T) {
		text, _ := b.Call(200, "GET /ports/8000/", "", "Cookie", "glovebox_session=canary; sso=canary", "X-Own", "passed")
		if strings.Contains(text, b.Token) || strings.Contains(text, "canary") || !strings.Contains(text, "passed") {
			t.Errorf("the code saw %s", text)
		}
	})
	t.Run("an answer can do nothing on our origin", func(t *testing.T) {
		ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			return fmt.Errorf("an interim answer came through, with %v", h)
		}})
		r, err := http.NewRequestWithContext(ctx, http.MethodGet, b.URL+"/ports/8000/", nil)
		must(t, err)
		r.Header = bearer(b.Token).HTTPHeader
		for _, name := range []string{"Set-Cookie", "Cache-Control", "CDN-Cache-Control", "Service-Worker-Allowed", "Clear-Site-Data", "Alt-Svc",
			"Strict-Transport-Security", "Content-Security-Policy", "Access-Control-Allow-Origin", "X-Accel-Redirect", "Refresh", "Glovebox-Warning"} {
			r.Header.Add("Answer-With", name+": hostile")
		}
		r.Header.Add("Answer-With", "X-Own: passed")
		answer, err := http.DefaultClient.Do(r)
		must(t, err)
		defer answer.Body.Close()
		if h := answer.Header; strings.Contains(fmt.Sprint(h), "hostile") || h.Get("X-Own") != "passed" ||
			h.Get("Cache-Control") != "no-store" || !strings.HasPrefix(h.Get("Content-Security-Policy"), "sandbox;") {
			t.Errorf("the answer has %v", h)
		}
	})
	t.Run("a tunnel carries bytes, and each direction ends by itself", func(t *testing.T) {
		socket, _, err := websocket.Dial(t.Context(), b.URL+"/tunnels/8000", bearer(b.Token)) //nolint:bodyclose // it is the socket
		must(t, err)
		defer socket.CloseNow() //nolint:errcheck // it may be closed already
		must(t, socket.Write(t.Context(), websocket.MessageBinary, []byte("PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\nshort")))
		must(t, socket.Write(t.Context(), websocket.MessageBinary, nil))
		if got, err := io.ReadAll(websocket.NetConn(t.Context(), socket, websocket.MessageBinary)); err != nil || !strings.Contains(string(got), `"size": 5`) {
			t.Errorf("got %s, %v", got, err)
		}
	})
	t.Run("a redirect stays on the port", func(t *testing.T) {
		prefix := "/v1/sandboxes/" + b.id + "/ports/8000"
		for location, want := range map[string]string{
			"/v1/runs?a=b": prefix + "/v1/runs?a=b", "next": prefix + "/dir/next", "../../../../x": prefix + "/x", "http://localhost:8000/x": prefix + "/x",
			s.URL + "/v1/runs": "", "//other.invalid/": "", "/%2e%2e/%2e%2e/files": "", `/..\..\files`: "",
		} {
			_, h := b.Call(200, "GET /ports/8000/dir/page", "", "Answer-With", "Location: "+location)
			if h.Get("Location") != want || (want == "" && h.Get("Glovebox-Location") != location) {
				t.Errorf("%s: got %v, want the location %q", location, h, want)
			}
		}
	})
}

func TestRevokingATokenEndsItsConnections(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	b := keepSite(s.as("owner", store.RoleRun))
	var sockets []*websocket.Conn
	for _, route := range []string{"/ports/8000/", "/tunnels/8000"} {
		socket, _, err := websocket.Dial(t.Context(), b.URL+route, bearer(b.Token)) //nolint:bodyclose // it is the socket
		must(t, err)
		defer socket.CloseNow() //nolint:errcheck // it may be closed already
		sockets = append(sockets, socket)
	}
	must(t, token.Revoke(t.Context(), s.store, store.System(), "owner"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, socket := range sockets {
		if _, err := io.Copy(io.Discard, websocket.NetConn(ctx, socket, websocket.MessageBinary)); ctx.Err() != nil {
			t.Fatalf("the connection stayed open: %v", err)
		}
	}
}
