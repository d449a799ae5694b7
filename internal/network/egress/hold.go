package egress

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// maxQuestions bounds those of one sandbox that are open, or whose answer no client has had yet.
	maxQuestions = 16
	// After maxUnwanted questions in a row without a yes, each further one must leave the reviewer in peace for a while.
	maxUnwanted, peace = 32, 10 * time.Minute
	// answerKept is how long an answer waits for the retry of a client that has hung up.
	answerKept = 5 * time.Minute
)

// Holder is what a proxy needs to hold requests: a person to ask, and a way to stop the code's clock meanwhile.
type Holder interface {
	spec.Gate
	// Freeze stops the code, and its time limit, until thaw is called.
	Freeze() (thaw func())
	// Wake has the code run until rest is called, whatever else waits. It returns once the code has run
	// for long enough that a client whose patience ended while it was frozen has hung up.
	Wake(ctx context.Context) (rest func())
}

// question is one held request. Its identical retries wait for the same answer.
type question struct {
	identity [sha256.Size]byte
	// waiting counts its clients, and listed has their entries in the record. Proxy.mu guards both, and approval.
	waiting  int
	listed   []*spec.HTTPRequest
	approval string

	// decided is closed once answer is set. covered says that it is the answer to another question, which allowed more.
	decided chan struct{}
	answer  spec.Answer
	covered bool

	// once guards the only attempt to send. A reply with no body here streams to the one client that waits.
	once  sync.Once
	reply *http.Response
	body  []byte
	err   error
	// over is closed when the question is forgotten, so that the same request again is a new one.
	over chan struct{}
}

// hungUpKey finds, in a request's context, a channel that is closed once its client no longer waits.
type hungUpKey struct{}

var errHungUp = errors.New("the client hung up, or sent more, before its request was decided")

// Hold gives the proxy someone to ask. Without, a request that matches an ask rule is denied.
func (p *Proxy) Hold(with Holder) { p.holder.Store(&with) }

// hold makes a request wait for a person, and returns the host's reply if they say yes.
func (p *Proxy) hold(req *http.Request, to target, body *wholeBody, entry *spec.HTTPRequest) (*http.Response, error) {
	holder := p.holder.Load()
	if holder == nil {
		return nil, deny(to, "it needs a person's approval, and there is nobody to ask", "")
	}
	content, err := body.read()
	if reply := gitProbe(req, content); reply != nil {
		p.unlist(entry)
		return reply, nil
	}
	var held spec.HeldRequest
	if err == nil {
		held, err = p.toHeld(req, to, content)
	}
	if err != nil {
		return nil, deny(to, "it needs a person's approval, and "+err.Error(), "")
	}
	q, err := p.join(*holder, held, to, entry)
	if err != nil {
		return nil, err
	}
	defer p.change(func() { q.waiting-- })

	hungUp, _ := req.Context().Value(hungUpKey{}).(<-chan struct{})
	thaw := (*holder).Freeze()
	select {
	case <-q.decided:
	case <-hungUp:
		thaw()
		return nil, errHungUp
	}
	thaw()
	rest := (*holder).Wake(req.Context())
	context.AfterFunc(req.Context(), rest)
	if isClosed(hungUp) || req.Context().Err() != nil {
		return nil, errHungUp
	}
	return p.deliver(req, *holder, q, hungUp)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (p *Proxy) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// join returns the question about a request, which it asks unless that has been done.
func (p *Proxy) join(holder Holder, held spec.HeldRequest, to target, entry *spec.HTTPRequest) (q *question, denial error) {
	id := identity(held)
	err := p.whileOpen(func() {
		switch q = p.questions[id]; {
		case q != nil:
		case len(p.questions) >= maxQuestions:
			denial = deny(to, fmt.Sprintf("%d requests already wait for a person; send it again once they are decided", maxQuestions), "")
			return
		case p.unwanted >= maxUnwanted && time.Since(p.lastAsked) < peace:
			denial = deny(to, fmt.Sprintf("it needs a person's approval, and the last %d questions got none", maxUnwanted), "")
			return
		default:
			q = &question{identity: id, decided: make(chan struct{}), over: make(chan struct{}), answer: spec.Answer{Decision: spec.Expired}}
			p.questions[id], p.lastAsked = q, time.Now()
			earlier := p.latestRequests(entry)
			p.outside.Go(func() { p.pursue(holder, q, held, earlier) })
		}
		q.waiting, q.listed = q.waiting+1, append(q.listed[max(0, len(q.listed)-maxRequests):], entry)
		q.list()
	})
	return q, cmp.Or(err, denial)
}

// list brings the record up to date. The caller holds Proxy.mu.
func (q *question) list() {
	for _, entry := range q.listed {
		if entry.Decision, entry.Approval = q.answer.Decision, q.approval; q.answer.Decision == spec.Edited {
			entry.Method, entry.URL = q.answer.Request.Method, shorten(q.answer.Request.URL, maxListedURL)
		}
	}
}

func granted(a spec.Answer) bool { return a.Decision == spec.Approved || a.Decision == spec.Edited }

// pursue is the life of a question, which outlasts its clients, since they may try again.
func (p *Proxy) pursue(holder Holder, q *question, held spec.HeldRequest, earlier []spec.HTTPRequest) {
	id, err := holder.Ask(p.life, held, earlier)
	answer := spec.Answer{Decision: spec.Denied, Reason: "the question could not be recorded"}
	if err == nil {
		p.change(func() { q.approval = id; q.list() })
		answer = p.await(holder, q, held)
	}
	p.change(func() {
		if q.answer, p.unwanted = answer, p.unwanted+1; granted(answer) {
			p.unwanted = 0
		}
		q.list()
		p.grant(q)
	})
	close(q.decided)
	why := "the run had ended"
	select {
	case <-q.over:
	case <-p.life.Done():
	case <-time.After(answerKept):
		why = fmt.Sprintf("no client took the answer within %.0f minutes", answerKept.Minutes())
	}
	p.forget(q)
	q.once.Do(func() {
		if q.err = errors.New("the request was approved, but " + why); granted(answer) && !q.covered {
			holder.Conclude(id, spec.NotSent, 0, "not sent: its client had hung up, or "+why)
		}
	})
}

// await returns the answer to a question or, if a reviewer has allowed more like another, takes that for it.
func (p *Proxy) await(holder Holder, q *question, held spec.HeldRequest) spec.Answer {
	id := q.approval
	for {
		ctx, cancel := context.WithCancel(p.life)
		stop := context.AfterFunc(p.nextGrant(), cancel)
		req, _ := fromHeld(ctx, held) // nothing covers one that could not be sent
		if covering := p.covering(req); covering != "" && holder.Conclude(id, spec.NotSent, 0, "a reviewer has allowed more like "+covering) {
			p.change(func() { q.approval, q.covered = covering, true })
			cancel()
			return spec.Answer{Decision: spec.Approved, Request: held}
		}
		answer, err := holder.Await(ctx, id)
		interrupted := !stop()
		if cancel(); err == nil {
			return answer
		} else if !interrupted || p.life.Err() != nil {
			holder.Conclude(id, spec.NotSent, 0, "not sent: the run that asked has ended")
			return spec.Answer{Decision: spec.Expired, Reason: "the question could not be followed"}
		}
	}
}

func (p *Proxy) forget(q *question) {
	p.change(func() {
		if p.questions[q.identity] == q {
			delete(p.questions, q.identity)
			close(q.over)
		}
	})
}

// refusal is the error for a request that a person has not approved.
type refusal struct {
	approval string
	spec.Answer
}

func (r *refusal) Error() string {
	text := map[spec.Decision]string{spec.Refused: "a person refused this request", spec.Expired: "nobody approved this request in time"}[r.Decision]
	if text == "" {
		return "this request needs a person's approval, and " + r.Reason
	} else if text += ", so it was not sent (" + r.approval + ")"; r.Decision == spec.Refused && r.Reason != "" {
		text += ": " + r.Reason
	}
	return text
}

// deliver gives a client that is still there the answer to its question.
func (p *Proxy) deliver(req *http.Request, holder Holder, q *question, hungUp <-chan struct{}) (*http.Response, error) {
	if !granted(q.answer) {
		p.forget(q)
		return nil, &refusal{q.approval, q.answer}
	}
	q.once.Do(func() {
		// Once it has begun, the host's answer is worth having: for the record, and for a retry.
		ctx, cancel := context.WithCancel(p.life)
		if q.reply, q.err = p.sendApproved(ctx, holder, q); q.err != nil { //nolint:bodyclose // here or by the client
			cancel()
			return
		}
		alone, clients := false, 0
		p.change(func() {
			if clients = q.waiting; clients == 1 && !isClosed(hungUp) && p.questions[q.identity] == q {
				alone = true
				delete(p.questions, q.identity)
				close(q.over)
			}
		})
		if alone {
			context.AfterFunc(req.Context(), cancel)
			return
		}
		if clients > 1 {
			p.warn(fmt.Sprintf("%d identical requests waited at once for %s, and were taken for retries: one was sent, and each got its answer; "+
				"to send each, make them differ, as by an Idempotency-Key", clients, q.approval))
		}
		defer cancel()
		defer q.reply.Body.Close()
		if q.body, q.err = io.ReadAll(io.LimitReader(q.reply.Body, maxHeldBody+1)); q.err != nil || len(q.body) > maxHeldBody {
			q.err = fmt.Errorf("the request was sent and got status %d, but that reply could not be kept for a retry", q.reply.StatusCode)
		}
	})
	if isClosed(hungUp) && (q.err != nil || q.body != nil) {
		return nil, errHungUp
	}
	if p.forget(q); q.err != nil || q.body == nil {
		return q.reply, q.err
	}
	reply := *q.reply
	reply.Header, reply.Body = reply.Header.Clone(), io.NopCloser(bytes.NewReader(q.body))
	return &reply, nil
}

// sendApproved sends what the answer says, and not what the code sent. The yes is spent before the first byte leaves.
func (p *Proxy) sendApproved(ctx context.Context, holder Holder, q *question) (reply *http.Response, err error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := fromHeld(ctx, q.answer.Request)
	if err == nil && q.covered {
		err = holder.UseMore(ctx, q.approval, spec.HTTPRequest{Method: req.Method, URL: q.answer.Request.URL})
	} else if err == nil {
		err = holder.Use(ctx, q.approval)
	}
	if err == nil {
		p.unname(req.Header)
		reply, err = p.RoundTrip(Approved(req))
	}
	switch {
	case q.covered:
	case err == nil:
		holder.Conclude(q.approval, spec.Sent, reply.StatusCode, fmt.Sprintf("sent once, and answered with %d %s", reply.StatusCode, http.StatusText(reply.StatusCode)))
	case connected.Load():
		holder.Conclude(q.approval, spec.MaybeSent, 0, fmt.Sprintf("may have been sent: %.300s", err))
	default:
		holder.Conclude(q.approval, spec.NotSent, 0, fmt.Sprintf("not sent: %.300s", err))
	}
	return reply, err
}

type approvedKey struct{}

// Approved marks a request to which a person has said yes. The proxy then lets it pass an ask rule, and never repeats it.
func Approved(req *http.Request) *http.Request {
	return req.WithContext(context.WithValue(req.Context(), approvedKey{}, true))
}

func isApproved(req *http.Request) bool { return req.Context().Value(approvedKey{}) != nil }
