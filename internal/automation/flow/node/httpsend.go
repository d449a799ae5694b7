package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/curl"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	requestTimeout = 300 * time.Second
	maxReply       = 16 << 20
)

// send makes one request, behind the mark of an effect unless it only reads.
func (h *httpNode) send(ctx context.Context, step *Step, r *curl.Request) (*expr.Object, error) {
	if step.Happened {
		const confirmed = "a person confirmed that a request arrived, but its reply was lost"
		step.Warnings = append(step.Warnings, confirmed)
		err := step.Report(store.RequestOutcome{Status: sandbox.Sent, Error: confirmed})
		return expr.NewObject().Set("status", nil).Set("headers", expr.NewObject()).Set("body", nil), err
	}
	ctx, cancel := context.WithTimeout(ctx, min(cmp.Or(time.Duration(r.TimeoutMS)*time.Millisecond, requestTimeout), requestTimeout))
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, redact, err := fill(ctx, step, r)
	if err != nil {
		return nil, errors.Join(Final(err), step.Report(notSent(err)))
	}
	// A file with no gate but hitlEnabled may expect to read the status itself.
	once := h.once(step, r)
	strict := once && (h.gate || step.Gated || step.Decision != nil)
	// Where the operator's rule asks, no setting of the file makes a yes send twice.
	asked := step.Decision != nil && step.policyAsks(ctx, []*curl.Request{r})
	if step.Decision != nil {
		req = egress.Approved(req)
	}
	// This comes first, so that it is on disk with the mark of the effect.
	if err := step.Report(store.RequestOutcome{Status: sandbox.MaybeSent}); err != nil {
		return nil, err
	}
	if once || writes(r.Method) {
		excerpt, _ := sandbox.Cut(r.Body.String(), 300)
		if err := step.effect(strings.TrimSpace(describe(r) + " " + excerpt)); err != nil {
			return nil, errors.Join(err, step.Report(notSent(errors.New("the run was stopped first"))))
		}
	}
	began := time.Now()
	// What was approved is this address, not one that it points to.
	resp, body, err := step.exchange(req, r, !once && step.ReviewLink == nil) //nolint:bodyclose // exchange has read and closed it
	if err != nil {
		err = errors.New(redact(err.Error()))
	}
	outcome, told := outcomeOf(resp, err, connected.Load())
	if step.Report(outcome) != nil {
		step.Warnings = append(step.Warnings, fmt.Sprintf("the approval could not be told what came of %s: %s", describe(r), told))
	}
	if h.forEach == nil || once || writes(r.Method) {
		step.Notes = append(step.Notes, Note{Kind: "request", Summary: describe(r) + ": " + told, MS: time.Since(began).Seconds() * 1000})
	}
	if err != nil {
		if err = fmt.Errorf("%s: %w", describe(r), err); once && connected.Load() {
			err = Final(fmt.Errorf("%w; it may have arrived, so it is not sent again", err))
		}
		return nil, err
	}
	reply := readReply(body, redact)
	if step.ReviewLink != nil {
		// The reply may repeat the link in any encoding, and the requester reads the trace.
		reply, resp.Header = "", nil
	}
	if strict && resp.StatusCode/100 != 2 || r.Fail && resp.StatusCode >= 400 {
		if err = statusError(r, resp.StatusCode, expr.Render(reply), once); asked {
			err = Final(err)
		}
		return nil, err
	}
	return replyValue(r, resp, reply, redact), nil
}

func notSent(cause error) store.RequestOutcome {
	return store.RequestOutcome{Status: sandbox.NotSent, Error: fmt.Sprintf("%.300s", cause)}
}

// outcomeOf says what came of a request, for its approval and for the trace. An answer can come with a failure to read its body.
func outcomeOf(resp *http.Response, failure error, connected bool) (_ store.RequestOutcome, told string) {
	switch {
	case resp != nil:
		return store.RequestOutcome{Status: sandbox.Sent, HTTPStatus: resp.StatusCode}, strconv.Itoa(resp.StatusCode)
	case connected:
		return store.RequestOutcome{Status: sandbox.MaybeSent, Error: notSent(failure).Error}, "may have been sent"
	}
	return notSent(failure), "not sent"
}

// fill adds what is kept out of every record: credentials and the reviewer's link.
func fill(ctx context.Context, step *Step, r *curl.Request) (*http.Request, func(string) string, error) {
	hide := func(text string) string { return text }
	if step.ReviewLink != nil {
		placeholder, link, err := step.ReviewLink(ctx)
		if err != nil {
			return nil, nil, err
		}
		r = withLink(*r, placeholder, link)
		hide = strings.NewReplacer(link, placeholder, url.QueryEscape(link), placeholder).Replace
	}
	req, redact, err := step.withCredentials(ctx, r)
	if err != nil {
		return nil, nil, errors.New(hide(err.Error()))
	}
	return req, func(text string) string { return hide(redact(text)) }, nil
}

func (s *Services) withCredentials(ctx context.Context, r *curl.Request) (*http.Request, func(string) string, error) {
	req, redact, err := r.Fill(ctx, func(name, hostPort string) (string, error) { return s.Credential(ctx, name, hostPort) })
	if err != nil || req.URL.Scheme == "https" || len(r.Credentials()) == 0 {
		return req, redact, err
	}
	if address, _ := netip.ParseAddr(req.URL.Hostname()); !address.IsLoopback() && req.URL.Hostname() != "localhost" {
		return nil, nil, fmt.Errorf("a credential is not sent to %s without TLS; use https://", req.URL.Host)
	}
	return req, redact, nil
}

func withLink(r curl.Request, placeholder, link string) *curl.Request {
	swap := func(text curl.Text, link string) curl.Text {
		text = slices.Clone(text)
		for i := range text {
			text[i].Text = strings.ReplaceAll(text[i].Text, placeholder, link)
		}
		return text
	}
	r.URL, r.Body, r.Headers = swap(r.URL, url.QueryEscape(link)), swap(r.Body, link), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = swap(r.Headers[i].Value, link)
	}
	return &r
}

func (s *Services) exchange(req *http.Request, r *curl.Request, mayFollow bool) (*http.Response, []byte, error) {
	// When a kept connection breaks, net/http quietly repeats any request that has
	// an Idempotency-Key. So no connection is kept.
	req.Close = true
	client := http.Client{Transport: s.Transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if !mayFollow {
			return http.ErrUseLastResponse
		}
		next.Close = true
		if err := r.CheckRedirect(next, via); err != nil {
			return err
		}
		if ask, _ := s.Judge(next); ask { // the transport reports a denial
			return fmt.Errorf("it redirects to %s, which needs a person's approval; name that address in the node", next.URL.Host+next.URL.EscapedPath())
		}
		return nil
	}}
	resp, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, nil, failed.Err // without the URL, which may hold a credential
	} else if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if len(body) > maxReply {
		err = fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	}
	return resp, body, err
}

func statusError(r *curl.Request, status int, body string, once bool) error {
	excerpt, _ := sandbox.Cut(strings.TrimSpace(body), 500)
	err := errors.New(strings.TrimSuffix(fmt.Sprintf("%s: status %d: %s", describe(r), status, excerpt), ": "))
	// Only these say that nothing was done. A 303 usually follows a success, and a 500 may.
	declined := status/100 == 4 || status == http.StatusServiceUnavailable
	if once && !declined {
		return Final(fmt.Errorf("%w; it may have taken effect, so it is not sent again", err))
	}
	return err
}

// readReply returns a body as JSON or else as text, without the credentials.
func readReply(body []byte, redact func(string) string) expr.Value {
	text := strings.ToValidUTF8(redact(string(body)), "\uFFFD")
	parsed, err := expr.Decode([]byte(text))
	if err != nil {
		return text
	}
	// Escapes in JSON can spell a credential in ways that the raw text does not show.
	return parsedOrText(redact(string(expr.Encode(parsed))))
}

func replyValue(r *curl.Request, resp *http.Response, body expr.Value, redact func(string) string) *expr.Object {
	headers, sent := expr.NewObject(), expr.NewObject()
	for _, name := range slices.Sorted(maps.Keys(resp.Header)) {
		headers.Set(strings.ToLower(redact(name)), strings.ToValidUTF8(redact(strings.Join(resp.Header[name], ", ")), "\uFFFD"))
	}
	for _, header := range r.Headers {
		sent.Set(strings.ToLower(header.Name), header.Value.String())
	}
	request := expr.NewObject().Set("method", r.Method).Set("url", r.URL.String()).Set("headers", sent)
	return expr.NewObject().Set("status", resp.StatusCode).Set("headers", headers).Set("body", body).Set("request", request)
}
