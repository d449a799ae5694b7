package egress

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// maxRequests bounds the requests that are listed with one decision, so that no flood hides those with another.
	maxRequests = 200
	// maxListedURL bounds a URL in the record, in bytes.
	maxListedURL = 500
	// maxEarlier is how many requests a reviewer is shown before the one in question.
	maxEarlier  = 10
	maxWarnings = 5
)

// requestList is a period's requests, in the order in which they came. Proxy.mu guards it, and its entries.
type requestList struct {
	entries []*spec.HTTPRequest
	// finished counts those with each decision, whether or not they are still listed.
	finished map[spec.Decision]int
	warnings []string
}

// finish drops an entry if there are too many like it.
func (l *requestList) finish(entry *spec.HTTPRequest) {
	if l.finished == nil {
		l.finished = map[spec.Decision]int{}
	}
	if l.finished[entry.Decision]++; l.finished[entry.Decision] > maxRequests {
		l.entries = slices.DeleteFunc(l.entries, func(other *spec.HTTPRequest) bool { return other == entry })
	}
}

func (l *requestList) list() (requests []spec.HTTPRequest, warnings []string) {
	for _, entry := range l.entries {
		requests = append(requests, *entry)
	}
	for decision, count := range l.finished {
		if count > maxRequests {
			warnings = append(warnings, fmt.Sprintf("of %d requests that were %s, the first %d are listed", count, decision, maxRequests))
		}
	}
	slices.Sort(warnings)
	return requests, append(warnings, l.warnings...)
}

func shorten(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// recordRequest lists a request before anything is done about it, since the run may end at any moment.
func (p *Proxy) recordRequest(req *http.Request, to target) (_ *spec.HTTPRequest, done func(*http.Response, error)) {
	address := addressOf(req, to)
	for _, s := range p.secrets { // a URL never gets the value, and the placeholder is new in each run
		address = strings.ReplaceAll(address, s.placeholder, "{{placeholder:"+s.Name+"}}")
	}
	entry := &spec.HTTPRequest{Method: shorten(req.Method, 20), URL: shorten(address, maxListedURL), Decision: spec.Allowed}
	var periods []*period
	_ = p.whileOpen(func() {
		periods, p.latest = slices.Clone(p.periods()), append(p.latest[max(0, len(p.latest)-maxEarlier):], entry)
		for _, in := range periods {
			in.requests.entries = append(in.requests.entries, entry)
		}
	})
	return entry, func(reply *http.Response, err error) {
		p.change(func() {
			switch {
			case err == nil:
				entry.Status = reply.StatusCode
			case isDenied(err) && entry.Approval == "":
				entry.Status, entry.Decision = http.StatusForbidden, spec.Denied
			case !errors.Is(err, errHungUp) && p.life.Err() == nil:
				entry.Status = statusOf(err, http.StatusBadGateway)
			}
			for _, in := range periods {
				in.requests.finish(entry)
			}
		})
	}
}

// unlist is for a request that the proxy has answered itself, and that no decision would describe.
func (p *Proxy) unlist(entry *spec.HTTPRequest) {
	is := func(other *spec.HTTPRequest) bool { return other == entry }
	p.change(func() {
		p.latest = slices.DeleteFunc(p.latest, is)
		for _, in := range p.periods() {
			in.requests.entries = slices.DeleteFunc(in.requests.entries, is)
		}
	})
}

// latestRequests returns those that came just before one. The caller holds Proxy.mu.
func (p *Proxy) latestRequests(before *spec.HTTPRequest) (earlier []spec.HTTPRequest) {
	for _, entry := range p.latest {
		if entry == before {
			break
		}
		earlier = append(earlier, *entry)
	}
	return earlier
}

// recordDistrust warns of a client that left once it had seen the proxy's certificate.
func (p *Proxy) recordDistrust(to target) {
	p.warn(fmt.Sprintf("a client left %s without sending a request, as one does that does not trust Glovebox's certificate; "+
		"Glovebox must read that host's requests, so have the client trust the file in SSL_CERT_FILE", to))
}

func (p *Proxy) warn(warning string) {
	_ = p.whileOpen(func() {
		for _, in := range p.periods() {
			if list := &in.requests; len(list.warnings) < maxWarnings && !slices.Contains(list.warnings, warning) {
				list.warnings = append(list.warnings, warning)
			}
		}
	})
}
