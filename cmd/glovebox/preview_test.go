//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

func TestAPreviewCanNeitherReadNorUseASignIn(t *testing.T) {
	t.Parallel()
	browser := startChromium(t, "chromium") // whole, since this is about how it keeps sites apart
	t.Run("with the page on localhost", func(t *testing.T) {
		s := newSite(t, store.Options{Home: t.TempDir()}, quickProbe)
		srv := s.serve("--pool", "0")
		checkPreviewIsolation(&tab{s, browser}, srv, strings.Replace(srv.URL, "127.0.0.1", "localhost", 1), "localhost")
	})
	t.Run("with the page in the wildcard's domain", func(t *testing.T) {
		proxy := httptest.NewUnstartedServer(nil)
		defer proxy.Close()
		port := proxy.Listener.Addr().String()[len("127.0.0.1"):]
		page := "https://page.site.localhost" + port
		s := newSite(t, store.Options{Home: t.TempDir()},
			fmt.Sprintf("[server]\npublic_url = %q\npreview_url = %q\n%s", page, "https://*.site.localhost"+port, quickProbe))
		srv := s.serve("--pool", "0")
		behind, err := url.Parse(srv.URL)
		s.must(err)
		proxy.Config.Handler = httputil.NewSingleHostReverseProxy(behind)
		proxy.StartTLS()
		checkPreviewIsolation(&tab{s, browser}, srv, page, "site.localhost")
	})
}

func checkPreviewIsolation(b *tab, srv *server, page, domain string) {
	t := b.t
	read := func(name string) string {
		text, err := os.ReadFile("testdata/preview/" + name)
		b.must(err)
		return string(text)
	}
	kept := "/v1/sandboxes/" + apitest.JSON[store.Sandbox](srv.Client, 201, "POST /v1/sandboxes", "").ID
	srv.Call(200, "POST "+kept+"/runs", apitest.Code(read("server.py")))
	seenInside := func() string {
		return apitest.JSON[store.Run](srv.Client, 200, "POST "+kept+"/runs", apitest.Code("print(*seen); seen.clear()")).Stdout
	}
	visit := func(address string) {
		b.open(address)
		evaluate[any](b, read("attempts.js")+";0")
	}
	runsAsPerson := func() int { return len(srv.List("entrance=web")) }
	b.run("token", "create", "the-person", "--role", "admin")
	_, secret, _ := strings.Cut(b.run("token", "link", "the-person"), "#")
	b.open(page + "/sign-in#" + secret)
	b.sees("Sign out")

	// The control for reading: another port of the page's host is sent the cookie.
	neighbour := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, "<main><h1>%s.</h1></main>", r.Header.Get("Cookie"))
	}))
	defer neighbour.Close()
	if strings.HasPrefix(page, "https:") {
		neighbour.StartTLS()
	} else {
		neighbour.Start()
	}
	host, err := url.Parse(page)
	b.must(err)
	visit(strings.Replace(neighbour.URL, "127.0.0.1", host.Hostname(), 1))
	b.sees("glovebox_session=")

	// Each link is followed from another site, as from a chat.
	var origins []string
	for _, port := range []int{8000, 8001} {
		link := apitest.JSON[struct{ URL string }](srv.Client, 201, "POST "+kept+"/previews", fmt.Sprintf(`{"port": %d}`, port)).URL
		origin, _, _ := strings.Cut(link, "/.glovebox")
		b.open(neighbour.URL)
		evaluate[any](b, withJSON(`setTimeout(() => location.href = %s)`, link))
		apitest.Until(t, "the preview to open", func() bool { // a script fails while its page is being replaced
			text, _ := chromedp.Run(b.devTools(), chromedp.Evaluate[string](`document.body.innerText`))
			if strings.Contains(text, `"detail"`) {
				t.Fatalf("the link led to %s", text)
			}
			return strings.Contains(text, "The code's page")
		})
		origins = append(origins, origin)
	}

	evaluate[any](b, read("attempts.js")+";0")
	learned := evaluate[string](b, withJSON(`useSignIn(%s)`, page))
	evaluate[bool](b, withJSON(`reachPreview(%s)`, origins[0]))
	worker := evaluate[string](b, `registerWorker()`)
	evaluate[bool](b, withJSON(`spoilCookies(%s)`, domain))
	inside := seenInside()
	for _, secret := range []string{"the-person", "glovebox_session", "glovebox_preview", "gbp_", "gbx_", "run_", "/by-"} {
		if strings.Contains(learned+inside, secret) {
			t.Errorf("the preview got hold of %q:\n%s\n%s", secret, learned, inside)
		}
	}
	if runsAsPerson() != 0 || worker != "" || !strings.Contains(inside, "8001 GET /web/session") {
		t.Errorf("%d runs as the person, the service worker is %q, and the code saw:\n%s", runsAsPerson(), worker, inside)
	}

	// The controls for using: the same attempts work from their targets' own origins. So both are still signed in.
	visit(origins[0])
	evaluate[bool](b, withJSON(`reachPreview(%s)`, origins[0]))
	if inside = seenInside(); strings.Count(inside, " /by-") != 5 {
		t.Errorf("a preview's own attempts did not all arrive:\n%s", inside)
	}
	visit(page)
	if learned = evaluate[string](b, withJSON(`useSignIn(%s)`, page)); !strings.Contains(learned, "the-person") || !strings.Contains(learned, "run_") || runsAsPerson() != 1 {
		t.Errorf("the page's own attempts made %d runs, and read:\n%s", runsAsPerson(), learned)
	}
}
