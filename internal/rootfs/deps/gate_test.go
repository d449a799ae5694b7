package deps

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/spec"
)

func TestAnInstallReachesTheIndexAndWhatItLinksTo(t *testing.T) {
	serve := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	whoami := func(w http.ResponseWriter, req *http.Request) {
		user, password, _ := req.BasicAuth()
		fmt.Fprintf(w, "user=%s;%s", user, password)
	}
	first, second, third, outside := serve(whoami), serve(whoami), serve(whoami), serve(whoami)
	index := serve(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/simple/html/":
			w.Header().Set("Content-Encoding", "gzip")
			page := gzip.NewWriter(w)
			fmt.Fprintf(page, `<a href="../../own.whl#sha256=0"><a href='/moved.whl?a=1&amp;b=2'><base href=%s><A HREF="a.whl">`, first)
			page.Close()
		case "/simple/json/":
			w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
			fmt.Fprintf(w, `{"files": [{"filename": "url", "url": %q, "provenance": %q}]}`, second+"/a.whl", outside)
		case "/moved.whl":
			http.Redirect(w, req, third, http.StatusFound)
		case "/simple/search/":
			fmt.Fprintf(w, "<a href=%q>", req.URL.Query().Get("q")+req.Header.Get("X-Forwarded-Host"))
		default:
			whoami(w, req)
		}
	})
	address, _ := url.Parse(index + "/simple/")
	open := func() (*gate, func(method, address, want string)) {
		g, err := newGate(t.Context(), []source{{url: address, user: url.UserPassword("me", "a long password")}}, spec.Network{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { g.proxy.Close() })
		return g, func(method, address, want string) {
			t.Helper()
			req, _ := http.NewRequest(method, address, nil)
			req.Header.Set("X-Forwarded-Host", outside)
			reply, err := (&http.Client{Transport: g.proxy}).Do(req)
			got := fmt.Append(nil, err)
			if err == nil {
				got, _ = io.ReadAll(reply.Body)
				reply.Body.Close()
			}
			if !strings.Contains(string(got), want) {
				t.Errorf("%s %s: %q lacks %q", method, address, got, want)
			}
		}
	}

	_, fetch := open()
	fetch("GET", first, "denied")
	fetch("GET", index+"/simple/html/", "own.whl")
	fetch("GET", index+"/simple/json/", "files")
	fetch("GET", first+"/a.whl", "user=;")
	fetch("GET", second+"/a.whl", "user=;")
	fetch("GET", index+"/moved.whl?a=1&b=2", "user=;")
	fetch("GET", index+"/own.whl.metadata", "user=me;[redacted]")
	fetch("GET", index+"/admin", "user=;")
	fetch("GET", index+"/simple/../admin", "user=;")
	fetch("POST", index+"/simple/html/", "only download")
	fetch("GET", index+"/simple/search/?q="+outside, outside)
	fetch("GET", index+"/simple/search/", `""`)
	fetch("GET", outside, "denied")

	public, fetch := open()
	public.private[0] = func() bool { return false }
	fetch("GET", index+"/simple/html/", "a.whl")
	fetch("GET", first+"/a.whl", "loopback or private")
}

func TestACompanyProxyIsGivenNamesThatDoNotResolveHere(t *testing.T) {
	const index, files = "index.invalid", "files.invalid"
	// The stand-in serves both hosts itself, and knows them only by name.
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, map[string]string{index: `<a href="http://` + files + `/a.whl">`, files: "wheel"}[req.URL.Host])
	}))
	defer upstream.Close()
	withoutNameServer(t)
	g, err := newGate(t.Context(), []source{{url: &url.URL{Scheme: "http", Host: index, Path: "/simple/"}}}, spec.Network{Upstream: upstream.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer g.proxy.Close()
	var body []byte
	for _, address := range []string{index + "/simple/a/", files + "/a.whl"} {
		reply, err := (&http.Client{Transport: g.proxy}).Get("http://" + address)
		if err != nil {
			t.Fatal(err)
		}
		body, _ = io.ReadAll(reply.Body)
		reply.Body.Close()
	}
	if string(body) != "wheel" {
		t.Errorf("got %q", body)
	}
}

// withoutNameServer makes every lookup fail before anything is sent.
func withoutNameServer(t *testing.T) {
	usual := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }}
	t.Cleanup(func() { net.DefaultResolver = usual })
}
