package curl

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

func scope() *expr.Object {
	return expr.NewObject().Set("id", 7).Set("ok", true).Set("none", nil).Set("rows", expr.NewList("a")).
		Set("base", "http://shop.test/v1").Set("text", `a "b" & c/d`).Set("doc", `{"a": 1}`).Set("up", "..").
		Set("lines", "a\r\nX-Evil: 1").Set("at", "x@evil.test").Set("named", "$credentials.Key").
		Set("scheme", "http").Set("host", "a.test:81")
}

func resolve(line string, scope expr.Scope) (*Request, error) {
	template, err := Parse(line)
	if err != nil {
		return nil, err
	}
	r, _, err := template.Resolve(scope)
	return r, err
}

var lines = [][2]string{
	{`curl -sS http://a.test`, `GET http://a.test`},
	{"curl -XPUT \\\r\n  --url 'http://a.test/x' -H \"X-A:  b\\\"c\" -o out -d a=1 -d b=2", `PUT http://a.test/x [X-A=b"c] b=2`},
	{`curl $base/items/$text?q=$text&r=$text.urlEncode()`, `GET http://shop.test/v1/items/a%20%22b%22%20%26%20c%2Fd?q=a%20%22b%22%20%26%20c%2Fd&r=a%20%22b%22%20%26%20c%2Fd`},
	{`curl "http://a.test:$id/?$filter=x"`, `GET http://a.test:7/?$filter=x`},
	{`curl http://a.test -d '{"t": "<$text>", "u": $text, "v": [$ok, $none, $rows], "w": $text.escape()}'`,
		`POST http://a.test {"t": "<a \"b\" & c/d>", "u": "a \"b\" & c/d", "v": [true, null, ["a"]], "w": "a \"b\" & c/d"}`},
	{`curl http://a.test --json $doc`, `POST http://a.test [Content-Type=application/json] [Accept=application/json] {"a": 1}`},
	{`curl http://a.test --data-urlencode "t=$text"`, `POST http://a.test [Content-Type=application/x-www-form-urlencoded] t=a%20%22b%22%20%26%20c%2Fd`},
	{`curl $scheme://$host/$host`, `GET http://a.test:81/a.test%3A81`},
	{`curl http://a.test --data=$text.replace(' ', "'")`, `POST http://a.test a'"b"'&'c/d`},
	{`curl http://a.test -d @notes.txt -A me`, `POST http://a.test [User-Agent=me] @notes.txt`},
}

func TestLines(t *testing.T) {
	for _, c := range lines {
		r, err := resolve(c[0], scope())
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
			continue
		}
		got := r.Method + " " + r.URL.String()
		for _, h := range r.Headers {
			got += " [" + h.Name + "=" + h.Value.String() + "]"
		}
		if got = strings.TrimSpace(got + " " + r.Body.String()); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestBadLines(t *testing.T) {
	for line, want := range map[string]string{
		`curl -X POST`:                                        "no URL",
		`curl 'http://a.test`:                                 "never closed",
		`curl http://a.test -H`:                               "needs a value",
		`curl http://a.test -sF a=b`:                          "-F is not supported",
		`curl http://a.test -H $text`:                         "name written out",
		`curl http://a.test -H 'Host: b.test'`:                "Host header",
		`curl http://a.test -H "A: $lines"`:                   "line break",
		`curl http://a.test/x/$up/y`:                          "change the URL's path",
		`curl http://a.test$at/`:                              "URL's host",
		`curl $text`:                                          "not an http",
		`curl $credentials.Key`:                               "bound to a host",
		`curl http://$credentials.Key.test/`:                  "plain $credentials.Name",
		`curl http://a$credentials.Key/`:                      "before the URL's path",
		`curl http://a.test -d $credentials.Key.reverse()`:    "plain $credentials.Name",
		`curl http://a.test -d $concat("$credentials.Key",1)`: "plain $credentials.Name",
	} {
		if _, err := resolve(line, scope()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestACredentialIsFilledInOnlyWhereTheFileNamesIt(t *testing.T) {
	resolved, err := resolve(`curl https://A.test/?k=$credentials.Key -u me:$credentials.Key -H "X-Data: $named" --json '{"k": "$credentials.Key"}'`, scope())
	if err != nil {
		t.Fatal(err)
	}
	var r Request
	stored, _ := json.Marshal(resolved)
	if err := json.Unmarshal(stored, &r); err != nil {
		t.Fatal(err)
	}
	sent, redact, err := r.Fill(t.Context(), func(name, hostPort string) (string, error) {
		if name != "Key" || hostPort != "a.test:443" {
			return "", errors.New(name + " is not bound to " + hostPort)
		}
		return `s3"cret`, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(sent.Body)
	got := strings.Join([]string{sent.URL.RawQuery, sent.Header.Get("Authorization"), sent.Header.Get("X-Data"), string(body)}, "|")
	if want := `k=s3%22cret|Basic bWU6czMiY3JldA==|$credentials.Key|{"k": "s3\"cret"}`; got != want {
		t.Errorf("sent %s", got)
	}
	if want := `k=$credentials.Key|Basic $credentials.Key|$credentials.Key|{"k": "$credentials.Key"}`; redact(got) != want {
		t.Errorf("redacted to %s", redact(got))
	}
}

func TestACredentialIsEscapedInABodyThatHasNoContentType(t *testing.T) {
	for options, want := range map[string]string{
		`-d '{"k": "$credentials.Key"}'`: `{"k": "s3\"cret"}`, `--data-urlencode k=$credentials.Key`: `k=s3%22cret`,
	} {
		r, err := resolve("curl http://a.test "+options, scope())
		if err != nil {
			t.Fatal(err)
		}
		sent, _, err := r.Fill(t.Context(), func(string, string) (string, error) { return `s3"cret`, nil })
		if err != nil {
			t.Fatal(err)
		}
		if body, _ := io.ReadAll(sent.Body); string(body) != want {
			t.Errorf("with %s, sent %s", options, body)
		}
	}
}

func TestACredentialDoesNotFollowARedirect(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.Header.Write(w)
		_, _ = io.Copy(w, r.Body)
	}))
	defer other.Close()
	first := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer first.Close()
	for options, arrives := range map[string]bool{`/?k=$credentials.Key -H "X-Key: $credentials.Key" -A $credentials.Key`: true, ` -d $credentials.Key`: false} {
		r, err := resolve("curl -L "+first.URL+options, scope())
		if err != nil {
			t.Fatal(err)
		}
		request, _, _ := r.Fill(t.Context(), func(string, string) (string, error) { return "s3cret", nil })
		response, err := (&http.Client{CheckRedirect: r.CheckRedirect}).Do(request)
		if (err == nil) != arrives {
			t.Fatalf("%s: %v", options, err)
		}
		seen, _ := io.ReadAll(response.Body)
		if response.Body.Close(); strings.Contains(string(seen), "s3cret") {
			t.Errorf("%s: the other host saw %s", options, seen)
		}
	}
}

// FuzzLine checks that no line panics, and that no value changes a request's shape.
func FuzzLine(f *testing.F) {
	for _, c := range lines {
		f.Add(c[0], `", "admin": true, "x": "' -X DELETE ?a=b#`)
	}
	f.Fuzz(func(t *testing.T, line, value string) {
		if r, err := resolve(line, scope()); err == nil {
			_, _, _ = r.Fill(t.Context(), func(string, string) (string, error) { return value, nil })
		}
		r, err := resolve(`curl http://a.test/x/$v?q=$v -d '{"a": "$v", "b": $v}'`, expr.NewObject().Set("v", value))
		if value == "." || value == ".." || !utf8.ValidString(value) {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		sent, _, err := r.Fill(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		var body map[string]string
		err = json.NewDecoder(sent.Body).Decode(&body)
		if query := sent.URL.Query(); err != nil || len(body) != 2 || body["a"] != value || body["b"] != value ||
			sent.URL.Host != "a.test" || sent.URL.Path != "/x/"+value || len(query) != 1 || query.Get("q") != value {
			t.Fatalf("%q became %s %v (%v)", value, sent.URL, body, err)
		}
	})
}
