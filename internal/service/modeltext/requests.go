package modeltext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

// Rules tells a model of a policy's ask and deny rules, in sentences that each follow a space.
func Rules(policy sandbox.Policy) (text string) {
	if len(policy.Ask) > 0 {
		text += fmt.Sprintf(" These requests wait for a person, so set no short timeout on them: %.500s.", strings.Join(policy.Ask, "; "))
	}
	if len(policy.Deny) > 0 {
		text += fmt.Sprintf(" These are denied: %.500s.", strings.Join(policy.Deny, "; "))
	}
	return text
}

// maxLines bounds what a model is told of requests, and again of connections.
const maxLines = 10

// Requests tells of the first few requests that did not simply pass, which the code may not have printed.
func Requests(requests []sandbox.HTTPRequest) (lines []string) {
	for _, r := range requests {
		what := map[sandbox.Decision]string{
			sandbox.Denied: "was denied by the rules", sandbox.Refused: "was refused by a person", sandbox.Expired: "was not approved in time, and not sent",
			sandbox.Edited: "is what a person sent in place of the code's own",
		}[r.Decision]
		answered := func(try sandbox.HTTPRequest) bool {
			return try.Approval == r.Approval && try.URL == r.URL && try.Status != 0
		}
		if r.Decision == sandbox.Approved && !slices.ContainsFunc(requests, answered) {
			what = "was approved, but the code did not wait for the reply, so it may or may not have been sent"
		}
		if what != "" {
			lines = addLine(lines, "The request %s %.200s %s.", r.Method, r.URL, what)
		}
	}
	return lines
}

// Network is Requests, and then the denied connections in which the proxy read no request.
func Network(r *sandbox.Result) []string {
	var lines []string
	for _, c := range r.Network {
		told := func(req sandbox.HTTPRequest) bool {
			return req.Decision == sandbox.Denied && strings.Contains(req.URL, c.Host)
		}
		if !c.Allowed && !slices.ContainsFunc(r.Requests, told) {
			lines = addLine(lines, "The connection to %s:%d was denied.", c.Host, c.Port)
		}
	}
	return append(Requests(r.Requests), lines...)
}

// addLine leaves out a repeat, or a client's retries would crowd out the rest.
func addLine(lines []string, format string, args ...any) []string {
	line := termsafe.Line(fmt.Sprintf(format, args...))
	if len(lines) == maxLines || slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}
