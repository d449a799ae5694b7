package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// reviewer is a Holder whose questions the test answers.
type reviewer struct {
	questions chan *openQuestion
	byID      sync.Map
	// storeDown makes a yes impossible to record as used.
	storeDown bool
}

type openQuestion struct {
	spec.HeldRequest
	earlier []spec.HTTPRequest
	answer  chan spec.Answer
	outcome chan spec.Outcome
}

func (r *reviewer) Ask(_ context.Context, held spec.HeldRequest, earlier []spec.HTTPRequest) (string, error) {
	q := &openQuestion{held, earlier, make(chan spec.Answer, 1), make(chan spec.Outcome, 9)}
	id := fmt.Sprintf("apr_%p", q)
	r.byID.Store(id, q)
	r.questions <- q
	return id, nil
}

func (r *reviewer) question(id string) *openQuestion {
	q, _ := r.byID.Load(id)
	return q.(*openQuestion)
}

func (r *reviewer) Await(ctx context.Context, id string) (spec.Answer, error) {
	select {
	case answer := <-r.question(id).answer:
		return answer, nil
	case <-ctx.Done():
		return spec.Answer{}, ctx.Err()
	}
}

func (r *reviewer) Use(context.Context, string) error {
	if r.storeDown {
		return errors.New("the store is down")
	}
	return nil
}

func (r *reviewer) UseMore(ctx context.Context, id string, _ spec.HTTPRequest) error {
	return r.Use(ctx, id)
}

func (r *reviewer) Conclude(id string, outcome spec.Outcome, _ int, _ string) bool {
	r.question(id).outcome <- outcome
	return true
}

func (*reviewer) Freeze() func()              { return func() {} }
func (*reviewer) Wake(context.Context) func() { return func() {} }

func (q *openQuestion) approve() {
	q.answer <- spec.Answer{Decision: spec.Approved, Request: q.HeldRequest}
}

// gated is a rig whose writes to one site wait for a reviewer.
type gated struct {
	*rig
	*site
	reviewer
}

func reflectRequest(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	fmt.Fprintf(w, "got %s %s %s, key %v", req.Method, req.URL, body, req.Header.Get("Authorization") == "Bearer sk-real-value")
}

func newGated(t *testing.T, secure bool, handler http.HandlerFunc) *gated {
	g := &gated{site: newSite(t, secure, handler), reviewer: reviewer{questions: make(chan *openQuestion, 100)}}
	g.rig = newRig(t, Config{
		Network: g.network, Ask: []string{"write " + g.host}, Deny: []string{g.host + "/admin/**"},
		Secrets: []spec.Secret{{Name: "KEY", Host: g.host, Value: "sk-real-value", PlainHTTP: true}},
	})
	g.Hold(&g.reviewer)
	return g
}

// post returns where the reply, or the error, will come as text.
func (g *gated) post(ctx context.Context, path, body string) <-chan string {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.url+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+g.secrets[0].placeholder)
	text := make(chan string, 1)
	go func() {
		reply, err := g.client.Do(req)
		if err != nil {
			text <- err.Error()
			return
		}
		defer reply.Body.Close()
		content, _ := io.ReadAll(reply.Body)
		text <- fmt.Sprint(reply.StatusCode, " ", string(content))
	}()
	return text
}

// awaitClients returns once that many wait for an answer.
func (g *gated) awaitClients(want int) {
	for got := -1; got != want; time.Sleep(time.Millisecond) {
		g.change(func() {
			got = 0
			for _, q := range g.rig.questions {
				got += q.waiting
			}
		})
	}
}

func (g *gated) next() *openQuestion { return <-g.questions }

func (g *gated) wantSent(count int64) {
	g.t.Helper()
	if g.Close(); g.hits.Load() != count || len(g.questions) > 0 {
		g.t.Errorf("the host got %d requests, want %d; %d more questions were asked", g.hits.Load(), count, len(g.questions))
	}
}

func (g *gated) listed() (lines []string) {
	for _, r := range g.DrainAll().Requests {
		lines = append(lines, fmt.Sprint(r.Method, " ", strings.TrimPrefix(r.URL, g.url), " ", r.Decision, " ", r.Status))
	}
	return lines
}

func TestReadsPassAndAWriteWaitsForAPerson(t *testing.T) {
	for _, secure := range []bool{false, true} {
		g := newGated(t, secure, reflectRequest)
		has(t, g.get(g.url+"/a"), "200 OK")
		has(t, g.get(g.url+"/admin"), "403", "the rule '"+g.host+"/admin/**' denies it")

		reply := g.post(t.Context(), "/pay?to=b", "5")
		q := g.next()
		has(t, fmt.Sprint(q.HeldRequest, q.earlier), "POST "+g.url+"/pay?to=b", "Bearer {{secret:KEY}}", "/a 200 allowed", "/admin 403 denied")
		if g.hits.Load() != 1 {
			t.Error("it was sent before the answer")
		}
		q.approve()
		has(t, fmt.Sprint(<-reply, " ", <-q.outcome), "200 got POST /pay?to=b 5, key true sent")

		// One yes is for one request.
		reply = g.post(t.Context(), "/pay?to=b", "5")
		g.next().answer <- spec.Answer{Decision: spec.Refused, Reason: "paid already"}
		has(t, <-reply, "403 glovebox: a person refused", "paid already")

		reply, q = g.post(t.Context(), "/pay", "500"), g.next()
		q.Method, q.Body = http.MethodPut, "6"
		q.answer <- spec.Answer{Decision: spec.Edited, Request: q.HeldRequest}
		has(t, <-reply, "200 got PUT /pay 6, key true")

		reply = g.post(t.Context(), "/pay", "7")
		g.next().answer <- spec.Answer{Decision: spec.Expired}
		has(t, <-reply, "403 glovebox: nobody approved")

		g.wantSent(3)
		want := []string{"GET /a allowed 200", "GET /admin denied 403", "POST /pay?to=b approved 200", "POST /pay?to=b refused 403", "PUT /pay edited 200", "POST /pay expired 403"}
		if got := g.listed(); !slices.Equal(got, want) {
			t.Errorf("the record has %q", got)
		}
	}
}

func TestIdenticalRetriesShareOneYes(t *testing.T) {
	g := newGated(t, true, reflectRequest)
	impatient, hangUp := context.WithCancel(t.Context())
	g.post(impatient, "/pay", "5")
	q := g.next()
	hangUp()
	g.awaitClients(0)
	first, second := g.post(t.Context(), "/pay", "5"), g.post(t.Context(), "/pay", "5")
	g.awaitClients(2)
	q.approve()
	has(t, <-first+<-second, "200 got POST /pay 5, key true200 got POST /pay 5")
	g.wantSent(1)
	has(t, fmt.Sprint(g.DrainAll().Warnings), "2 identical requests waited at once")
}

func TestNothingIsSentForAClientThatHasHungUp(t *testing.T) {
	g := newGated(t, true, reflectRequest)
	impatient, hangUp := context.WithCancel(t.Context())
	g.post(impatient, "/pay", "5")
	q := g.next()
	hangUp()
	g.awaitClients(0)
	q.approve()
	g.wantSent(0)
	has(t, string(<-q.outcome), "not_sent")
}

func TestARetryGetsTheReplyThatItsFirstTryMissed(t *testing.T) {
	impatient, hangUp := context.WithCancel(t.Context())
	arrived, answer := make(chan struct{}), make(chan struct{})
	g := newGated(t, false, func(w http.ResponseWriter, req *http.Request) { close(arrived); <-answer; reflectRequest(w, req) })
	first := g.post(impatient, "/pay", "5")
	g.next().approve()
	<-arrived
	hangUp()
	<-first
	retry := g.post(t.Context(), "/pay", "5")
	g.awaitClients(2)
	close(answer)
	has(t, <-retry, "200 got POST /pay 5")
	g.wantSent(1)
}

func TestAYesIsNotRepeatedWhenTheHostBreaksOff(t *testing.T) {
	g := newGated(t, false, func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodGet {
			panic(http.ErrAbortHandler)
		}
	})
	g.get(g.url) // net/http would try again after a failure on a connection that it has used
	reply, q := g.post(t.Context(), "/pay", ""), g.next()
	q.Headers = append(q.Headers, spec.Header{Name: "Idempotency-Key", Value: "1"})
	q.approve()
	has(t, fmt.Sprint(<-q.outcome, " ", <-reply), "may_have_been_sent 502")
	g.wantSent(2)
}

func TestAYesThatCannotBeRecordedSendsNothing(t *testing.T) {
	g := newGated(t, false, reflectRequest)
	g.storeDown = true
	reply, q := g.post(t.Context(), "/pay", "5"), g.next()
	q.approve()
	has(t, fmt.Sprint(<-q.outcome, " ", <-reply), "not_sent 502")
	g.wantSent(0)
}

func TestAnEditCannotLeaveTheRules(t *testing.T) {
	g := newGated(t, false, reflectRequest)
	for _, address := range []string{g.url + "/admin", g.url + "/x/../admin", "http://other.test/"} {
		reply, q := g.post(t.Context(), "/pay", "5"), g.next()
		if q.URL = address; g.access.CheckEdit(q.HeldRequest) == nil {
			t.Errorf("an edit to %s is taken", address)
		}
		q.answer <- spec.Answer{Decision: spec.Edited, Request: q.HeldRequest}
		has(t, <-reply, "403")
	}
	g.wantSent(0)
}

func TestMoreLikeThisIsBoundedByPathCountAndTime(t *testing.T) {
	for name, c := range map[string]struct {
		more   spec.More
		passes int
	}{"count": {spec.More{Path: "/items/*", Count: 2, DurationMS: 60_000}, 2}, "time": {spec.More{Path: "/items/*", Count: 2, DurationMS: -1}, 0}} {
		t.Run(name, func(t *testing.T) {
			g := newGated(t, false, reflectRequest)
			reply, q := g.post(t.Context(), "/items/0", ""), g.next()
			q.answer <- spec.Answer{Decision: spec.Approved, Request: q.HeldRequest, More: &c.more}
			has(t, <-reply, "200")
			asks := func(path string) {
				reply := g.post(t.Context(), path, "")
				g.next().answer <- spec.Answer{Decision: spec.Refused}
				has(t, <-reply, "403")
			}
			asks("/items/1/delete")
			asks("/items/1%2Fdelete")
			asks("/items/1?_method=DELETE")
			for range c.passes {
				has(t, <-g.post(t.Context(), "/items/1", "x"), "200 got POST /items/1 x, key true")
			}
			asks("/items/1")
			g.wantSent(int64(1 + c.passes))
		})
	}
}

func TestMoreLikeThisAnswersTheQuestionsThatWait(t *testing.T) {
	g := newGated(t, false, reflectRequest)
	first, q := g.post(t.Context(), "/items", "1"), g.next()
	second, _ := g.post(t.Context(), "/items", "2"), g.next()
	q.answer <- spec.Answer{Decision: spec.Approved, Request: q.HeldRequest, More: &spec.More{Count: 5, DurationMS: 60_000}}
	has(t, <-first+<-second, "/items 1", "/items 2")
	g.wantSent(2)
}

func TestQuestionsAreCapped(t *testing.T) {
	g := newGated(t, false, reflectRequest)
	for range maxUnwanted / maxQuestions {
		var replies []<-chan string
		for i := range maxQuestions {
			replies = append(replies, g.post(t.Context(), fmt.Sprint("/", i), ""))
		}
		g.awaitClients(maxQuestions)
		has(t, <-g.post(t.Context(), "/more", ""), "403", "16 requests already wait")
		for range replies {
			g.next().answer <- spec.Answer{Decision: spec.Refused}
		}
		for _, reply := range replies {
			<-reply
		}
	}
	has(t, <-g.post(t.Context(), "/more", ""), "403", "the last 32 questions got none")
	g.wantSent(0)
}

func TestWhatCannotBeHeldIsRefused(t *testing.T) {
	g := newGated(t, false, reflectRequest)
	has(t, <-g.post(t.Context(), "/pay", strings.Repeat("x", maxHeldBody+1)), "403", "larger than the 10 MiB")
	g.holder.Store(nil)
	has(t, <-g.post(t.Context(), "/pay", ""), "403", "nobody to ask")
	g.wantSent(0)
}

func TestAHostWithRequestRulesHasNoWayRound(t *testing.T) {
	s := newSite(t, false, reflectRequest)
	r := newRig(t, Config{Allow: []string{"GET " + s.host}})
	for request, want := range map[string]string{
		"SSH-2.0-x\r\n\r\n":                                                   "400",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n":                                    "403",
		"CONNECT " + s.host + " HTTP/1.1\n\n":                                 "400",
		"POST / HTTP/1.0\r\n\r\n":                                             "403",
		"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n":                          "names another host",
		"GET http://other.test/ HTTP/1.0\r\n\r\n":                             "names another host",
		"GET / HTTP/1.0\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n": "WebSocket",
	} {
		has(t, cmp.Or(exchange(r.tunnel(s.host), request), "no reply"), want)
	}
	if s.hits.Load() != 0 {
		t.Errorf("the host got %d requests", s.hits.Load())
	}
}

func TestAnUnnamedHostIsNotLookedUpBeforeAYesAndMustBePublic(t *testing.T) {
	g := &gated{reviewer: reviewer{questions: make(chan *openQuestion, 1)}}
	g.rig = newRig(t, Config{Ask: []string{"*"}})
	g.Hold(&g.reviewer)
	reply := make(chan string)
	go func() { reply <- g.get("https://new.test/") }()
	q := g.next()
	if g.lookups.Load() != 0 {
		t.Error("the name left before the answer")
	}
	q.approve() // the rig resolves every name to loopback
	has(t, <-reply, "403", needsExactRule)
}

func TestTheListOfRequestsIsBounded(t *testing.T) {
	g := newGated(t, false, reflectRequest)
	for range maxRequests + 5 {
		g.get(g.url + "/admin/" + strings.Repeat("x", 1000))
	}
	g.get(g.url + "/?key=" + g.secrets[0].placeholder)
	seen := g.DrainAll()
	if len(seen.Requests) != maxRequests+1 || len(seen.Requests[0].URL) > maxListedURL+len("…") {
		t.Fatalf("%d are listed, the first as %s", len(seen.Requests), seen.Requests[0].URL)
	}
	has(t, fmt.Sprint(seen.Requests[maxRequests], seen.Warnings), "?key={{placeholder:KEY}} 200 allowed", "of 205 requests that were denied")
}
