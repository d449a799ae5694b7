package egress

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/spec"
)

// level orders what the rules can say of a request, from the tightest.
type level int

const (
	denied level = iota
	asked
	allowed
)

func (l level) String() string { return [...]string{"denied", "asked", "allowed"}[l] }

// judged takes a request's line, with a full URL, and then any headers and body.
func judged(a *Access, request string) (level, error) {
	line, rest, _ := strings.Cut(request, "\n")
	head, body, _ := strings.Cut(rest, "\n\n")
	req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(line + " HTTP/1.1\n" + head + "\n\n")))
	if err != nil {
		return denied, err
	}
	withBody, _ := http.NewRequest(http.MethodPost, "", strings.NewReader(body))
	req.Body, req.ContentLength = withBody.Body, withBody.ContentLength
	if ask, err := a.Judge(req); err != nil {
		return denied, err
	} else if ask {
		return asked, nil
	}
	return allowed, nil
}

func accessOf(t interface{ Fatal(...any) }, policy spec.Policy) *Access {
	a, err := NewAccess(policy)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func wantLevels(t *testing.T, policy spec.Policy, want map[level][]string) {
	t.Helper()
	a := accessOf(t, policy)
	for l, requests := range want {
		for _, request := range requests {
			if got, err := judged(a, request); got != l {
				t.Errorf("%q is %v (%v), want %v", request, got, err, l)
			}
		}
	}
}

func TestDenyBeatsAskWhichBeatsAllow(t *testing.T) {
	wantLevels(t, spec.Policy{
		Allow: []string{"a.test", "read b.test/docs/**", "get, put c.test/v1/*/items"},
		Ask:   []string{"write a.test", "GET a.test/export", "POST d.test"},
		Deny:  []string{"DELETE a.test/users/**"},
	}, map[level][]string{
		allowed: {"GET https://a.test/users/1", "OPTIONS http://A.test.:81/", "HEAD https://b.test/docs", "GET https://b.test/docs/a/b/?q=..", "PUT https://c.test/v1/7/items/"},
		asked:   {"POST https://a.test/users/1", "DELETE https://a.test/usersx", "BREW https://a.test/", "GET https://a.test/export", "HEAD https://a.test/export/", "POST http://d.test/x"},
		denied: {
			"DELETE https://a.test/users", "DELETE http://a.test:81/users/1/keys", "POST https://b.test/docs", "GET https://b.test/docsx",
			"PUT https://c.test/v1/items", "PUT https://c.test/v1/7/8/items", "HEAD https://c.test/v1/7/items", "GET http://d.test/x", "GET https://e.test/",
		},
	})
}

func TestNoSpellingOfAPathGetsPastARule(t *testing.T) {
	var spellings []string
	for path := range strings.FieldsSeq(`/admin /admin/ /%61dmin/x //admin /./admin /x/../admin /x/%2e%2e/admin /x/..%2fadmin /x/..;/admin /x%5c..%5cadmin
		/ADMIN /admin;v=1/x /admin./x /admin%20/x /admin%2fx /%2561dmin /admin%00 /admin%3f /%ef%bd%81dmin /%c0%afadmin /%25u0061dmin`) {
		spellings = append(spellings, "GET https://a.test"+path)
	}
	ordinary := []string{"GET https://a.test/", "GET https://a.test/Docs/v1.2/a%2Fb;c", "GET https://a.test/caf%C3%A9/100%25", "GET https://a.test/x?next=/../admin"}
	wantLevels(t, spec.Policy{Allow: []string{"a.test"}, Deny: []string{"a.test/admin/**"}}, map[level][]string{denied: spellings, allowed: ordinary})
	for _, request := range spellings {
		if got, _ := judged(accessOf(t, spec.Policy{Allow: []string{"a.test"}, Ask: []string{"a.test/admin/**"}}), request); got == allowed {
			t.Errorf("%q passes an ask rule", request)
		}
	}
	wantLevels(t, spec.Policy{Allow: []string{"a.test/public/*"}}, map[level][]string{
		denied: {"GET https://a.test/public/..", "GET https://a.test/public/a%2Fb", "GET https://a.test/public/..%2fadmin", "GET https://a.test/PUBLIC/a"},
	})
	// Where no rule has a path, none is ambiguous.
	wantLevels(t, spec.Policy{Allow: []string{"read a.test"}}, map[level][]string{allowed: spellings})
}

func TestNoOverrideGetsPastARule(t *testing.T) {
	const post, form = "POST https://a.test/x\n", "Content-Type: application/x-www-form-urlencoded\n\n"
	wantLevels(t, spec.Policy{Allow: []string{"a.test"}, Ask: []string{"PUT a.test"}, Deny: []string{"DELETE a.test"}}, map[level][]string{
		denied: {
			"delete https://a.test/x", "GET https://a.test/x?_method=DELETE", "GET https://a.test/x?a=1;%5Fmethod=put", "GET https://a.test/x?_method=%44ELETE",
			post + "X-HTTP-Method-Override: delete", post + "X-HTTP-Method: PUT", post + "X_Method_Override: DELETE", post + "X-HTTP-Method-Override: GET, DELETE",
			post + "X-Original-URL: /y", post + "X-Forwarded-Host: b.test", "GET https://a.test/x\nUpgrade: websocket",
			post + form + "a=1&_method=DELETE", post + form + ".method=DELETE", post + "Content-Encoding: gzip\n" + form + "unread",
			post + "Content-Type: application/json\n\n" + `{"\u005fmethod": "DELETE"}`,
			post + "Content-Type: multipart/form-data; boundary=b\n\n--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n--b--",
		},
		allowed: {
			post + "X-HTTP-Method-Override: PATCH", post + form + "payment_method=card", post + "Content-Type: application/json\n\n" + `{"a": {"_method": "DELETE"}}`,
			post + "Content-Type: multipart/form-data; boundary=b\n\n--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%20b\"\r\n\r\n_method\r\n--b--",
		},
	})
}

func TestTheBareStarAsksAboutPublicHostsThatNoRuleNames(t *testing.T) {
	wantLevels(t, spec.Policy{Allow: []string{"a.test", "read b.test"}, Ask: []string{"*"}, Deny: []string{"c.test"}}, map[level][]string{
		allowed: {"POST https://a.test/", "GET https://b.test/"},
		asked:   {"GET https://d.test/", "POST http://8.8.8.8/"},
		denied: {
			"POST https://b.test/", "GET https://c.test/", "GET https://d.test:22/",
			"GET http://localhost/", "GET http://127.0.0.1/", "GET http://10.0.0.1/", "GET http://169.254.169.254/", "GET http://[::1]/",
		},
	})
}

func TestWhatTakesAwayCoversEveryPortAndNameOfLoopback(t *testing.T) {
	wantLevels(t, spec.Policy{Allow: []string{"localhost:81", "127.0.0.1:81", "x.a.test:8443"}, Deny: []string{"write localhost:81", "write *.a.test"}}, map[level][]string{
		allowed: {"GET http://127.0.0.1:81/", "GET https://x.a.test:8443/"},
		denied:  {"POST http://127.0.0.1:81/", "POST https://x.a.test:8443/"},
	})
}

func TestASecretDoesNotUndoARuleForItsHost(t *testing.T) {
	secrets := []spec.Secret{{Name: "A", Host: "a.test"}, {Name: "B", Host: "b.test"}}
	wantLevels(t, spec.Policy{Allow: []string{"read a.test"}, Secrets: secrets}, map[level][]string{
		allowed: {"GET https://a.test/", "POST https://b.test/"}, denied: {"POST https://a.test/"},
	})
}

func TestAMalformedRuleNamesItsFaultAndShowsARightOne(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "write": "no host", "DELETE": "no host", "DELTE a.test": `"DELTE" is not`, "GET POST a.test": "commas", "GET https://a.test/x": "no scheme",
		"a.test/v1/a*": "whole segment", "a.test/x?y=1": "query", "a.test/a//b": "doubled slash", "a.test/../b": "dot segment", "10.0.0.0/8": "mask",
		"me@a.test": "no user", "a.test:0/x": "port", "GET @nothing": "preset", "a.test/%zz": "percent",
	} {
		_, err := NewAccess(spec.Policy{Deny: []string{text}})
		if err == nil {
			t.Fatalf("%q was taken", text)
		}
		has(t, err.Error(), "deny", want, "such as 'api.example.com' or 'POST,PUT api.example.com/")
	}
}

func TestAPresetTakesMethods(t *testing.T) {
	if got, want := Expand([]string{"read @pypi"}), []string{"read pypi.org:443", "read files.pythonhosted.org:443"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARuleThatWouldMissInSilenceIsRefused(t *testing.T) {
	for rule, fault := range map[string]string{
		"a.test/": "ends in a slash", "write a.test/": "ends in a slash", "DELETE a.test/users/": "ends in a slash",
		"write 127.0.0.0/8": "mask", "a.test/v1/{id}": "write *", "a.test/v1/:id": "write *",
	} {
		if _, err := NewAccess(spec.Policy{Deny: []string{rule}}); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%q gives %v, want %q", rule, err, fault)
		}
	}
}

func TestASecretDoesNotUndoAWildcardsMethods(t *testing.T) {
	wantLevels(t, spec.Policy{Allow: []string{"read *.a.test"}, Secrets: []spec.Secret{{Name: "K", Host: "api.a.test"}, {Name: "K", Host: "b.test"}}},
		map[level][]string{allowed: {"GET https://api.a.test/", "DELETE https://b.test/"}, denied: {"DELETE https://api.a.test/"}})
}

func TestDenyingAMethodEverywhereNamesNoHost(t *testing.T) {
	wantLevels(t, spec.Policy{Ask: []string{"*"}, Deny: []string{"DELETE *"}},
		map[level][]string{asked: {"GET https://a.test/"}, denied: {"DELETE https://a.test/"}})
}

func TestOrdinaryBodiesAreNotTakenForAnotherMethod(t *testing.T) {
	zipped := func(body string) string {
		var out strings.Builder
		w := gzip.NewWriter(&out)
		_, _ = io.WriteString(w, body)
		w.Close()
		return "POST https://a.test/\nContent-Type: application/json\nContent-Encoding: gzip\n\n" + out.String()
	}
	form := "POST https://a.test/\nContent-Type: multipart/form-data; boundary=b\n\n--b\r\nContent-Disposition: form-data; name="
	wantLevels(t, spec.Policy{Allow: []string{"POST a.test"}}, map[level][]string{
		allowed: {zipped(`{"a": 1}`), form + `"50% off"`},
		denied:  {zipped(`{"_method": "DELETE"}`), form + `"%5Fmethod"`},
	})
}

func TestACallerCanAskAboutWhatSeveralRulesCoverTogether(t *testing.T) {
	p, err := Tighten(spec.Policy{Allow: []string{"read a.test"}, Ask: []string{"write a.test"}}, nil, []string{"a.test"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantLevels(t, p, map[level][]string{asked: {"GET https://a.test/", "POST https://a.test/"}})
}
