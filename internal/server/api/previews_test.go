package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// visitor calls a preview's host at one server.
type visitor struct {
	t                    *testing.T
	server, host, cookie string
}

func newLink(b box, body string) *url.URL {
	link, err := url.Parse(apitest.JSON[struct{ URL string }](b.Client, 201, "POST /previews", body).URL)
	must(b.T, err)
	return link
}

func enter(t *testing.T, server string, link *url.URL) visitor {
	v := visitor{t: t, server: server, host: link.Host}
	_, h := v.get(303, link.RequestURI())
	v.cookie, _, _ = strings.Cut(h.Get("Set-Cookie"), ";")
	return v
}

func (v visitor) get(status int, path string, headers ...string) (string, http.Header) {
	v.t.Helper()
	r, err := http.NewRequestWithContext(v.t.Context(), http.MethodGet, v.server+path, nil)
	must(v.t, err)
	r.Host = v.host
	r.Header.Set("Cookie", v.cookie)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	answer, err := http.DefaultTransport.RoundTrip(r)
	must(v.t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode != status {
		v.t.Fatalf("GET %s with %q: got %d %s (%v), want %d", path, headers, answer.StatusCode, text, err, status)
	}
	return string(text), answer.Header
}

func (v visitor) dial(origin string) (*websocket.Conn, error) {
	options := &websocket.DialOptions{Host: v.host, HTTPHeader: http.Header{"Cookie": {v.cookie}, "Origin": {origin}}}
	socket, _, err := websocket.Dial(v.t.Context(), v.server, options) //nolint:bodyclose // it is the socket
	return socket, err
}

func TestPreviews(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	owner := s.as("owner", store.RoleRun)
	b := keepSite(owner)
	link := newLink(b, `{"port": 8000}`)
	v := enter(t, s.URL, link)
	if want := "8000-" + b.id[4:] + ".localhost" + s.URL[strings.LastIndex(s.URL, ":"):]; link.Host != want {
		t.Fatalf("the link is %s, want the host %s", link, want)
	}

	// Our routes are the code's on its host, and it sees its own credentials alone.
	for _, path := range []string{"/v1/runs", "/healthz", "/v1/sandboxes/" + b.id + "/ports/8000/"} {
		text, _ := v.get(200, path, "Cookie", "own=1; __Host-glovebox_session=x", "Authorization", "Bearer "+b.Token)
		var got seen
		if must(t, json.Unmarshal([]byte(text), &got)); got.Target != path || got.Headers["Cookie"] != "own=1" || strings.Contains(text, b.Token) {
			t.Errorf("the code saw %s", text)
		}
	}
	if text, _ := v.get(200, "/", "Authorization", "Basic own"); !strings.Contains(text, "Basic own") {
		t.Errorf("the code saw %s", text)
	}
	_, h := v.get(200, "/", "Answer-With", "Set-Cookie: own=1; dOmain =localhost; Path=/", "Answer-With", "Set-Cookie: glovebox_preview=x",
		"Answer-With", "Set-Cookie: =glovebox_session=x", "Answer-With", `Clear-Site-Data: "*"`, "Answer-With", "Cache-Control: public")
	if got := fmt.Sprint(h["Set-Cookie"], h["Clear-Site-Data"], h["Cache-Control"]); got != "[own=1; Path=/] [] [private, no-cache]" {
		t.Errorf("the answer has %s", got)
	}

	v.get(403, "/", "Sec-Fetch-Site", "same-site")
	v.get(403, "/worker.js", "Service-Worker", "script")
	if _, err := v.dial("http://other.localhost"); err == nil {
		t.Error("another origin opened a WebSocket")
	}
	visitor{t, s.URL, v.host, ""}.get(403, "/", "Authorization", "Bearer "+b.Token)
	visitor{t, s.URL, v.host, ""}.get(403, link.RequestURI()+"X")
	second := keep(owner, "")
	for _, other := range []*url.URL{newLink(b, `{"port": 8001}`), newLink(second, `{"port": 8000}`)} {
		visitor{t, s.URL, other.Host, v.cookie}.get(403, "/")
		enter(t, s.URL, other).get(502, "/")
	}
	if _, err := token.UseLink(t.Context(), s.store, link.Query().Get("key")); err == nil {
		t.Error("a preview's secret signs in")
	}

	b.as(s.as("other", store.RoleRun)).want(404, "POST /previews", `{"port": 8000}`, b.id)
	for _, body := range []string{`{}`, `{"port": 65536}`, `{"port": 1, "ttl_ms": -1}`, `{"port": 1, "ttl_ms": 9223372036854775807}`} {
		b.Call(422, "POST /previews", body)
	}

	// Each of the three ways to end.
	brief := enter(t, s.URL, newLink(b, `{"port": 8000, "ttl_ms": 3000}`))
	socket, err := brief.dial("http://" + brief.host)
	must(t, err)
	defer socket.CloseNow() //nolint:errcheck // it may be closed already
	wantEcho(t, socket)
	if _, _, err := socket.Read(t.Context()); err == nil { // it returns when the link expires
		t.Error("the WebSocket sent something")
	}
	brief.get(403, "/")
	doomed := enter(t, s.URL, newLink(second, `{"port": 8000}`))
	second.Call(204, "DELETE ", "")
	doomed.get(410, "/")
	v.get(200, "/")
	must(t, token.Revoke(t.Context(), s.store, store.System(), "owner"))
	v.get(403, "/")
	v.get(403, link.RequestURI())
}

func TestPortsAndPreviewsWorkThroughAnotherServer(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	holder := serve(t, options{Kept: keeping(), Store: storetest.Open(t, store.Options{Home: home, Server: true})})
	must(t, holder.store.Announce(t.Context(), holder.URL, ""))
	other := httptest.NewUnstartedServer(nil)
	other.Config = api.HTTPServer(api.New(wire(t, options{Store: storetest.Open(t, store.Options{Home: home})})))
	other.Start()
	defer other.Close()

	b := keepSite(holder.Client).as(apitest.Client{T: t, URL: other.URL, Token: holder.Token})
	checkPortCarries(t, b)
	v := enter(t, other.URL, newLink(b, `{"port": 8000}`))
	if text, _ := v.get(200, "/"); strings.Contains(strings.ToLower(text), "glovebox") {
		t.Errorf("the code saw %s", text)
	}
	socket, err := v.dial("http://" + v.host)
	must(t, err)
	defer socket.CloseNow() //nolint:errcheck // it may be closed already
	wantEcho(t, socket)
}
