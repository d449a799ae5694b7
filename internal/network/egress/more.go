package egress

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// standing is a reviewer's yes to more requests like one that they approved. It ends with the proxy at the latest.
type standing struct {
	approval string
	rule     scope
	left     int
	until    time.Time
}

// grant takes up an answer's More, and has the open questions look whether it covers them. The caller holds Proxy.mu.
func (p *Proxy) grant(q *question) {
	more := q.answer.More
	if more == nil || q.answer.Decision != spec.Approved {
		return
	}
	if rule, err := scopeFor(q.answer.Request.Method, q.answer.Request.URL, more.Path); err == nil {
		p.standing = append(p.standing, &standing{q.approval, rule, more.Count, time.Now().Add(time.Duration(more.DurationMS) * time.Millisecond)})
		p.announceGrant()
		p.granted, p.announceGrant = context.WithCancel(context.Background())
	}
}

// nextGrant ends when a reviewer next allows more.
func (p *Proxy) nextGrant() (ctx context.Context) {
	p.change(func() { ctx = p.granted })
	return ctx
}

// covering returns the approval that has allowed more like a request, if one has, and counts the request against it.
func (p *Proxy) covering(req *http.Request) (approval string) {
	if req == nil {
		return ""
	}
	to, _ := targetOf(req)
	var current []*standing
	p.change(func() {
		p.standing = slices.DeleteFunc(p.standing, func(s *standing) bool { return s.left <= 0 || time.Now().After(s.until) })
		current = slices.Clone(p.standing)
	})
	for _, s := range current {
		if !s.rule.grants(to) {
			continue
		}
		body := &wholeBody{req: req, buffered: &p.access.buffered}
		_, err := ruling{to: to, allow: []scope{s.rule}}.judge(req, body)
		if body.release(); err != nil {
			continue
		}
		p.change(func() {
			if s.left--; s.left >= 0 && time.Now().Before(s.until) {
				approval = s.approval
			}
		})
		if approval != "" {
			break
		}
	}
	return approval
}
