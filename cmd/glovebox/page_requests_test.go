//go:build linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// shop is a host for code to call. It hangs up on a request for /drop, answers one
// that mentions "declined" with 402, and leaves one that mentions "slow" waiting.
type shop struct {
	host string
	mu   sync.Mutex
	got  []string
}

func newShop(t *testing.T) *shop {
	s := &shop{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.got = append(s.got, fmt.Sprintf("%s %s %s %s", r.Method, r.URL.Path, r.Header.Get("X-Note"), body))
		s.mu.Unlock()
		switch {
		case r.URL.Path == "/drop":
			panic(http.ErrAbortHandler)
		case strings.Contains(string(body), "declined"):
			w.WriteHeader(http.StatusPaymentRequired)
		case strings.Contains(string(body), "slow"):
			<-r.Context().Done()
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	s.host = server.Listener.Addr().String()
	return s
}

// take returns the requests that have come since it was last called.
func (s *shop) take() (got []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	got, s.got = s.got, nil
	return got
}

// await returns once n requests have come.
func (s *shop) await(t *testing.T, n int) {
	apitest.Until(t, "the shop's requests", func() bool { s.mu.Lock(); defer s.mu.Unlock(); return len(s.got) >= n })
}

func (v visit) shopGot(want ...string) {
	v.t.Helper()
	if got := v.shop.take(); !slices.Equal(got, want) {
		v.t.Errorf("the host got %q, want %q", got, want)
	}
}

// profile is the settings of a profile named api, which reaches the shop.
func (s *shop) profile() string {
	return fmt.Sprintf("\nprofiles.api = {allow = [%q], ask = [%q], deny = [%q]}\n", s.host, "PUT "+s.host, s.host+"/admin/**")
}

// nextRequest returns the id of the approval that a run waits for, once that is not the last one.
func (v visit) nextRequest(last string) string {
	const id = `document.querySelector(".waiting a")?.href.split("/").pop()`
	v.until(withJSON(`(`+id+` ?? %s) !== %s`, last, last))
	return evaluate[string](v.tab, id)
}

func requestsAreHeld(v visit) {
	host := v.shop.host
	run := apitest.JSON[store.Run](v.srv.Client, 202, "POST /v1/runs?async=true", withJSON(`{"profile": "api", "code": %s}`, `import urllib.request as u
for method, path in [("GET", "/items?<b>"), ("PUT", "/items/1"), ("PUT", "/items/2"), ("PUT", "/items/3"), ("PUT", "/drop")]:
    try:
        u.urlopen(u.Request("http://`+host+`" + path, b'{"n":1}', {"X-Note": '`+markup+`'}, method=method))
    except OSError as error:
        print(error)`)).ID
	runPage := v.srv.URL + "/runs/" + run
	v.signIn("finance")
	v.open(runPage)
	v.sees("This run waits for a person", "ask PUT "+host, "deny "+host+"/admin/**")
	first := v.nextRequest("")
	v.press("Open the approval")
	v.sees("PUT http://"+host+"/items/1", "X-Note: "+markup, `"n": 1`, "/items?<b>: allowed, 200", "import urllib.request")
	v.until(withJSON(`document.querySelector(%s)`, `.side a[href$="`+run+`"]`))
	v.inert()
	v.accessible()
	v.press("Edit")
	v.enter("URL", "http://"+host+"/admin/users")
	v.until(showing(".notice.bad", "/admin/**"))
	v.enter("URL", "http://"+host+"/items/1")
	v.enter("Headers", "X-Note edited")
	v.sees(`A header is written as "Name: value"`)
	v.enter("Headers", "X-Note: edited")
	v.press("Edit the body as text")
	v.enter("Body", `{"n":2,5}`)
	v.sees(`is not valid JSON at the field "n"`)
	v.enter("Body", `{"n":2}`)
	v.until(showing("button", "Approve with these changes"))
	v.accessible()
	v.press("Approve with these changes")
	v.sees("Approved with edits by finance", "Sent once, and answered with 200")
	v.until(showing(".heading .badge.good", "Sent"))
	v.accessible()

	// A reviewer with only a link allows more, and learns what came of it.
	v.open(runPage)
	second := v.nextRequest(first)
	v.press("Sign out")
	v.sees("Sign in")
	v.phone()
	link := v.notified(second)
	v.open(link)
	v.press("Allow more like this")
	v.enter("Path", "/other/*")
	v.press("Approve this and more")
	v.sees("does not match the request's own path")
	v.enter("Path", "/items/*")
	v.enter("How many", "3")
	v.accessible()
	v.press("Approve this and more")
	v.sees("Sent once", "up to 3 more requests like PUT "+host+"/items/*")

	v.signIn("finance")
	v.open(runPage)
	v.until(showing(".waiting", "/drop"))
	v.press("Open the approval")
	v.press("Approve")
	v.sees("May have been sent: the host closed the connection without an answer")
	v.until(`!document.querySelector("main .good")`)
	v.accessible()

	v.open(runPage)
	v.sees("Requests", "http://"+host+"/items?<b>", "Approved with edits", "502")
	v.inert()
	v.accessible()
	v.press(second[len(second)-6:])
	v.sees("also let through: PUT http://" + host + "/items/3")

	// The used link tells the outcome, and nothing of other requests.
	anyone, outcome := apitest.Client{T: v.t, URL: v.srv.URL}, "GET /web/reviews/"+second+"/outcome"
	anyone.Call(403, outcome, "", "Glovebox-Review-Key", "wrong")
	_, key, _ := strings.Cut(link, "?key=")
	if told := apitest.JSON[store.Approval](anyone, 200, outcome, "", "Glovebox-Review-Key", key).Outcome; told.Status != "sent" || told.Details != nil {
		v.t.Errorf("the used link tells %+v", told)
	}

	sent := func(request string) string { return request + " " + markup + ` {"n":1}` }
	v.shopGot(sent("GET /items"), `PUT /items/1 edited {"n":2}`, sent("PUT /items/2"), sent("PUT /items/3"), sent("PUT /drop"))
}
