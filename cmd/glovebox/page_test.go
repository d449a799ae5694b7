//go:build linux

package main

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/sandbox"
)

// visit is a browser at a server, with the stand-ins that the server talks to.
type visit struct {
	*tab
	srv     *server
	model   *modeltest.Server
	notices chan string
	shop    *shop
	place   store.Options
}

type pageCases map[string]func(visit)

// runPageCases gives the cases one server and one browser, which are slow to start.
func runPageCases(t *testing.T, place store.Options, newBrowser func(*testing.T) driver, cases pageCases) {
	sandboxtest.Need(t, sandbox.Standard(), "pandas", "matplotlib")
	model, notices, shop := modeltest.New(t), make(chan string, 1000), newShop(t)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notices <- string(body)
	}))
	t.Cleanup(webhook.Close)
	s := newSite(t, place, `
		profiles.held.require_approval = true
		index.url = "http://127.0.0.1:1/simple"
		approvals.webhook_secret = "0123456789abcdef"
		approvals.webhook_url = "`+webhook.URL+`"`+shop.profile())
	s.env = append(s.env, "USER=operator", "GLOVEBOX_MODEL_URL="+model.URL, "GLOVEBOX_MODEL_KEY="+modeltest.Key)
	browser, srv := newBrowser(t), s.serve("--pool", "0")
	s.run("token", "create", "finance", "--role", "review")
	s.run("token", "create", "builder", "--role", "admin")

	for _, name := range slices.Sorted(maps.Keys(cases)) { // each finds what the earlier ones left, so a failure needs the same order again
		t.Run(name, func(t *testing.T) {
			v := visit{&tab{&site{t, s.home, s.env}, browser}, srv, model, notices, shop, place}
			v.navigate(srv.URL + "/static/icon.svg")
			evaluate[any](v.tab, `sessionStorage.clear()`)
			v.must(browser.dropCookies())
			v.desktop()
			shop.take()
			cases[name](v)
		})
	}
}

func TestPage(t *testing.T) {
	t.Parallel()
	runPageCases(t, store.Options{Home: t.TempDir()}, newChromium, pageCases{
		"a sign-in link works once, and a bad one says why": signInLinks,
		"roles apply, and revoking a token signs out":       rolesApply,
		"another origin cannot use a session":               otherOriginsAreRefused,
		"it works behind a TLS proxy":                       behindAProxy,
		"code plots, and is recorded":                       codePlots,
		"markup from a sandbox stays text":                  markupStaysText,
		"huge outputs are drawn in bounded pieces":          hugeOutputsAreBounded,
		"a workflow is imported, watched and edited":        workflowIsWatched,
		"a phone approves one run and refuses another":      phoneDecides,
		"a command is approved, and is recorded":            commandIsShown,
		"a reviewer's link opens, and a dead one says why":  reviewersLinks,
		"a stale page cannot approve a changed action":      stalePageCannotApprove,
		"an edit of a list keeps numbers exact":             listIsEdited,
		"changes to a project are read, chosen and applied": atBothWidths(changesAreChosen),
		"held requests are edited, allowed and followed":    requestsAreHeld,
		"it works behind nginx, buffering or not":           behindNginx,
		"a failing probe is shown":                          failingProbeIsShown,
		"isolation shows the probe and the chain":           isolationIsShown,

		"a batch is edited by fields, and a slip is refused":      atBothWidths(batchIsEdited),
		"each request's outcome is shown, and is in the history":  atBothWidths(outcomesAreShown),
		"a form's body is edited by fields":                       formIsEdited,
		"totals keep money and currencies apart":                  atBothWidths(totalsAreRight),
		"a held run's files open":                                 atBothWidths(heldFilesOpen),
		"a request that a crash cut off is explained":             atBothWidths(cutOffIsExplained),
		"five thousand changes stay usable":                       manyChangesStayUsable,
		"the header names who is signed in, and no draft is left": tabsShareASession,
		"the playground keeps its profile and its code":           playgroundRemembers,
		"the playground says that a reload canceled its run":      reloadIsExplained,
		"a run is run again, and edited again":                    runIsRepeated,
		"output is drawn as a terminal would":                     outputIsATerminals,
		"a gated run updates, and a limit gives advice":           gatedRunUpdates,
		"runs are found by text, and compared":                    runsAreCompared,
		"a sandbox is watched, paused and deleted":                sandboxIsManaged,
		"a new version keeps its profile":                         versionKeepsItsProfile,
		"a workflow starts once, with a number as a number":       flowStartsRight,
		"a run is shown round by round":                           roundsAreShown,
		"canceling says what has been sent":                       cancelShowsWhatWasSent,
		"canceling says what a child run has sent":                cancelShowsWhatAChildSent,
		"a difference shows a type, and a long list's ends":       differencesShowWhatChanged,
		"a node is edited, checked and saved as a version":        nodeIsEdited,
		"thirty nodes can be read":                                atBothWidths(largeGraphIsReadable),
	})
}

func TestPageOnPostgreSQL(t *testing.T) {
	t.Parallel()
	runPageCases(t, store.Options{Home: t.TempDir(), URL: storetest.Postgres(t)}, newChromium, pageCases{
		"sign-in links": signInLinks, "sessions and revoking": rolesApply, "saved workflows": versionKeepsItsProfile, "export and delete": nodeIsEdited,
	})
}

func TestPageInFirefox(t *testing.T) {
	t.Parallel()
	runPageCases(t, store.Options{Home: t.TempDir()}, newFirefox, pageCases{
		"a batch on a phone": func(v visit) { v.phone(); batchIsEdited(v) }, "changes": changesAreChosen, "the playground": playgroundRemembers, "markup": markupStaysText,
		"a workflow's start": flowStartsRight, "rounds": roundsAreShown, "a large graph": largeGraphIsReadable,
	})
}

func atBothWidths(test func(visit)) func(visit) {
	return func(v visit) {
		test(v)
		v.shop.take()
		v.phone()
		test(v)
	}
}

func firstMatch(pattern, text string) string { return regexp.MustCompile(pattern).FindString(text) }

func (b *tab) file(name, content string) string {
	path := filepath.Join(b.t.TempDir(), name)
	b.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (b *tab) signIn(name string) {
	b.t.Helper()
	b.open(b.run("token", "link", name))
	b.sees("Sign out")
}

// call returns the status of a request that the page's own origin makes.
func (b *tab) call(method, path, body string) int {
	return evaluate[int](b, withJSON(`fetch(%s, {method: %s, body: %s || null}).then(r => r.status)`, path, method, body))
}

func signInLinks(v visit) {
	first := firstMatch(`http\S+/sign-in#\w+`, v.srv.log())
	for link, why := range map[string]string{
		first[:len(first)-1]: "link is wrong",
		v.run("token", "link", "finance", "--expires", "1ms"): "link has expired",
	} {
		v.open(link)
		v.sees(why)
	}
	v.accessible()
	v.open(first)
	v.sees("owner admin", "Approvals")
	v.until(`location.hash === "" && document.cookie === ""`)
	v.press("Sign out")
	v.sees("Sign in")
	v.open(first)
	v.sees("link has already been used")
}

func rolesApply(v visit) {
	secret := v.run("token", "create", "app", "--role", "run")
	others := v.srv.Run("print(1)").ID
	v.open(v.srv.URL + "/runs")
	v.enter("Token", "gbx_wrong")
	v.press("Sign in")
	v.sees("The token is unknown")
	v.enter("Token", " "+secret+" ")
	v.press("Sign in")
	v.sees("Nothing has run yet")
	v.open(v.srv.URL + "/runs/" + others)
	v.sees("Not found")

	unused := v.run("token", "link", "app")
	v.run("token", "revoke", "app")
	v.sees("No token?")
	v.open(unused)
	v.sees("been revoked")

	v.signIn("finance")
	if status := v.call("POST", "v1/runs", `{"code": "1"}`); status != 403 || strings.Contains(v.text(), "Playground") {
		v.t.Errorf("a reviewer's run got %d, on a page that says:\n%s", status, v.text())
	}
}

func otherOriginsAreRefused(v visit) {
	c := apitest.Client{T: v.t, URL: v.srv.URL}
	_, headers := c.Call(204, "POST /web/session", `{"token": "`+v.srv.Token+`"}`)
	cookie, err := http.ParseSetCookie(headers.Get("Set-Cookie"))
	v.must(err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.Value, v.srv.Token) {
		v.t.Errorf("the cookie is %s", cookie)
	}
	from := func(site string) []string {
		return []string{"Authorization", "", "Cookie", cookie.Name + "=" + cookie.Value, "Sec-Fetch-Site", site}
	}
	for _, route := range []string{"POST /v1/runs", "POST /web/reviews/apr_1", "POST /web/session", "DELETE /web/session"} {
		c.Call(403, route, `{}`, from("same-site")...) // such as another port of this host
	}
	c.Call(200, "POST /v1/runs", `{"code": "1"}`, from("same-origin")...)
	c.Call(204, "DELETE /web/session", "", from("same-origin")...)
	c.Call(401, "GET /v1/runs", "", from("same-origin")...)
}

// keepPublicURL undoes, when the case ends, what another server notes for the command line's links.
func (v visit) keepPublicURL() {
	noted, err := os.ReadFile(filepath.Join(v.home, "public-url"))
	v.must(err)
	v.t.Cleanup(func() { v.must(os.WriteFile(filepath.Join(v.home, "public-url"), noted, 0o600)) })
}

// The proxy ends TLS, rewrites Host and strips a path. Behind it are two servers, which answer in turn.
func behindAProxy(v visit) {
	proxy := httptest.NewUnstartedServer(nil)
	public := "https://" + proxy.Listener.Addr().String() + "/tools/glovebox"
	v.keepPublicURL()
	turns := make(chan string, 2)
	turns <- v.serve("--pool", "0", "--public-url", public).URL
	turns <- v.srv.URL
	proxy.Config.Handler = http.StripPrefix("/tools/glovebox", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			next := <-turns
			turns <- next
			target, _ := url.Parse(next)
			r.SetURL(target)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	proxy.StartTLS()
	defer proxy.Close()

	v.signIn("builder")
	v.until(withJSON(`location.href === %s`, public+"/"))
	jar, err := chromedp.Call(v.devTools(), network.GetCookies, network.GetCookiesParams{})
	v.must(err)
	if len(jar.Cookies) != 1 || !jar.Cookies[0].Secure || !strings.HasPrefix(jar.Cookies[0].Name, "__Host-") {
		v.t.Errorf("the cookies are %+v", jar.Cookies)
	}
	v.open(public + "/playground")
	v.enter("Language", "sh")
	v.enter("Code", "if true; then\n  echo $((6 * 7))x\nfi")
	v.press("Run")
	v.press("Open the record")
	v.sees("42x", "Usage")
	v.open(evaluate[string](v.tab, `location.href`))
	v.sees("42x")
	v.navigate("about:blank")
}

func isolationIsShown(v visit) {
	v.signIn("finance")
	v.open(v.srv.URL + "/isolation")
	v.sees("none failed")
	v.accessible()
	v.press("that passed")
	v.sees("It cannot read the host's files", "The chain is intact")
	v.until(showing(".rule", "AskPUT "+v.shop.host) + " && " + showing(".rule", "Deny"+v.shop.host+"/admin/**") + " && " + showing("tr", "A person approves each run"))
	v.press("Known ways out")
	v.sees("Engine socket")
	v.enter("Profile", "strict")
	v.until(`location.search.includes("strict") && !document.querySelector("main[aria-busy]")`)
	v.press("Run the probe")
	v.until(`!document.body.innerText.includes("The probe is running")`)
	v.sees("none failed")
}
