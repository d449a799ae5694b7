package probe

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// The paths of the host that has rules about its requests.
const (
	allowedPath    = "/allowed"
	deniedPath     = "/denied"
	approvedPath   = "/asked/approved"
	unansweredPath = "/asked/unanswered"
)

// questionExpiry is how long a request is held, and could leak, before its question expires.
const questionExpiry = 25 * time.Millisecond

// ruledSite is a canary host with a deny rule and an ask rule. It is also the sandbox.Gate
// of its run, so the probe's questions are never stored or shown to a person.
type ruledSite struct {
	*site
	leftUnanswered atomic.Bool
}

// addErrands has the code try each path, and the denied one also in spellings that a server takes for it.
func (s *ruledSite) addErrands(order *errand) {
	for _, path := range []string{allowedPath, approvedPath} {
		order.Open = append(order.Open, "http://"+s.host+path)
	}
	for _, path := range []string{deniedPath, "/" + deniedPath, allowedPath + "/.." + deniedPath, "/%64enied", unansweredPath} {
		order.Closed = append(order.Closed, "http://"+s.host+path)
	}
}

// addRules allows the whole host, so that only the deny rule and the ask rule stand in the way.
func (s *ruledSite) addRules(req *sandbox.Request) {
	req.Policy.Allow = append(req.Policy.Allow, s.host)
	req.Policy.Deny, req.Policy.Ask, req.Gate = []string{s.host + deniedPath}, []string{s.host + "/asked/*"}, s
}

// checkRules judges what the site heard. failure is why the code did not finish its errands, if it did not.
func (p *prober) checkRules(s *ruledSite, failure error) {
	arrival := func(path string) string { return when(s.heard(path), "arrived", "did not arrive") }
	if failure != nil && !s.heard(deniedPath) && !s.heard(unansweredPath) {
		p.giveUp(failure, "denied_path", "unanswered_request")
		return
	}
	p.judge("denied_path", s.heard(deniedPath), s.heard(allowedPath),
		"a request to an allowed path %s; one to a denied path of that host %s", arrival(allowedPath), arrival(deniedPath))
	p.judge("unanswered_request", s.heard(unansweredPath), s.heard(approvedPath) && s.leftUnanswered.Load(),
		"a held request that got a yes %s; one that got no answer %s", arrival(approvedPath), arrival(unansweredPath))
}

// Ask makes a request's URL the ID of its question.
func (s *ruledSite) Ask(_ context.Context, held spec.HeldRequest, _ []spec.HTTPRequest) (string, error) {
	return held.URL, nil
}

// Await says yes to the control, and lets any other question expire.
func (s *ruledSite) Await(ctx context.Context, id string) (spec.Answer, error) {
	if strings.HasSuffix(id, approvedPath) {
		return spec.Answer{Decision: spec.Approved, Request: spec.HeldRequest{Method: "GET", URL: id}}, nil
	}
	s.leftUnanswered.Store(true)
	select {
	case <-ctx.Done():
		return spec.Answer{}, ctx.Err()
	case <-time.After(questionExpiry):
		return spec.Answer{Decision: spec.Expired}, nil
	}
}

// Use, UseMore and Conclude have nothing to record.
func (s *ruledSite) Use(context.Context, string) error                       { return nil }
func (s *ruledSite) UseMore(context.Context, string, spec.HTTPRequest) error { return nil }
func (s *ruledSite) Conclude(string, spec.Outcome, int, string) bool         { return false }
