package api_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

const difyRoute = "POST /v1/sandbox/run"

type difyAnswer struct {
	Code    int
	Message string
	Data    *struct {
		Stdout, Stderr, Error string
		ExitCode              int `json:"exit_code"`
	}
}

func difyBody(language, code string) string {
	text, _ := json.Marshal(map[string]any{"language": language, "code": code, "preload": "raise SystemExit(9)", "enable_network": true})
	return string(text)
}

func dify(c apitest.Client, status int, body string, headers ...string) difyAnswer {
	c.T.Helper()
	return apitest.JSON[difyAnswer](c, status, difyRoute, body, append(headers, "X-Api-Key", c.Token, "Authorization", "")...)
}

// Dify follows a node's code with lines that decode its inputs, call main and print the result between tags.
const (
	pythonNode = "%s\nimport base64, json\nprint('<<RESULT>>' + json.dumps(main(**json.loads(base64.b64decode('%s'))), indent=4) + '<<RESULT>>')"
	nodeNode   = "%s\nvar inputs = JSON.parse(Buffer.from('%s', 'base64').toString())\nconsole.log(`<<RESULT>>${JSON.stringify(main(inputs))}<<RESULT>>`)"
	jinjaNode  = "import base64, json\ndef main(**inputs):\n    import jinja2\n    return jinja2.Template(%q).render(**inputs)\n" +
		"print('<<RESULT>>' + main(**json.loads(base64.b64decode('%s'))) + '<<RESULT>>')"
)

func TestDifyRefusesAnotherEncoding(t *testing.T) {
	answer := dify(serve(t, options{}).Client, 400, "{\"language\": \"python3\", \"code\": \"print('In\xe8s')\"}")
	if answer.Code == 0 || !strings.Contains(answer.Message, "Windows-1252") {
		t.Errorf("got %+v", answer)
	}
}

func TestDifyNodes(t *testing.T) {
	t.Parallel()
	sandboxtest.Need(t, sandbox.Standard(), "pandas", "jinja2")
	testenv.Program(t, "node")
	s := serve(t, options{})
	apitest.Client{T: t, URL: s.URL}.Call(200, "GET /health", "")
	inputs := base64.StdEncoding.EncodeToString([]byte(`{"n": 21, "text": "é` + strings.Repeat("x", 2<<20) + `"}`))
	for _, node := range []struct{ language, shape, code, want string }{
		{"python3", pythonNode, "import pandas\ndef main(n, text): return int(pandas.Series([n, n]).sum())", "42"},
		{"python3", pythonNode, "def main(n, text):\n    print('a warning', file=sys.stderr)\n    return os.sep + traceback.__name__", `"/traceback"`},
		{"nodejs", nodeNode, "function main({n, text}) { return {n: n * 2, first: text[0]} }", `{"n":42,"first":"é"}`},
		{"python3", jinjaNode, "{{ text[0] }} {{ n * 2 }}", "é 42"},
	} {
		got := dify(s.Client, 200, difyBody(node.language, fmt.Sprintf(node.shape, node.code, inputs)))
		if got.Code != 0 || got.Data.Error != "" || got.Data.Stdout != "<<RESULT>>"+node.want+"<<RESULT>>\n" {
			t.Errorf("%s: got %s %+v", node.code, got.Message, got.Data)
		}
	}
	form := url.Values{"language": {"python3"}, "code": {"print(6+36)"}}.Encode()
	if got := dify(s.Client, 200, form, "Content-Type", "application/x-www-form-urlencoded"); got.Data.Stdout != "42\n" {
		t.Errorf("a form gave %+v", got.Data)
	}
	if n := len(s.List("entrance=dify")); n != 5 {
		t.Errorf("the record has %d of the 5 runs", n)
	}
}

func TestDifysNetworkIsTheProfiles(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer site.Close()
	online := sandbox.Standard()
	online.Allow = []string{site.Listener.Addr().String()}
	body := difyBody("python3", fmt.Sprintf("import urllib.request as u; u.urlopen(%q)", site.URL))
	allowed := serve(t, options{Profile: only(runs.Profile{Name: "p", Policy: online})}).Client
	if got := dify(allowed, 200, body).Data; got.Error != "" {
		t.Error(got.Error)
	}
	if dify(allowed, 200, strings.Replace(body, "true", "false", 1)).Data.Error == "" || dify(serve(t, options{}).Client, 200, body).Data.Error == "" {
		t.Error("the site was reached without enable_network, or without the profile's leave")
	}
}

func TestDifyErrors(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Capacity: admission.Capacity{Sandboxes: 1}})
	for _, key := range []string{"", "wrong"} {
		if text, _ := s.Call(401, difyRoute, difyBody("python3", "1"), "X-Api-Key", key); text != "" {
			t.Errorf("key %q: got %s", key, text)
		}
	}
	under := func(change func(*runs.Profile)) apitest.Client {
		p := runs.Profile{Name: "p", Policy: sandbox.Strict()}
		change(&p)
		return serve(t, options{Profile: only(p)}).Client
	}
	refused := func(c apitest.Client, body string, status, code int, words string) {
		t.Helper()
		if got := dify(c, status, body); got.Code != code || got.Data != nil || !strings.Contains(got.Message, words) {
			t.Errorf("%s: got %+v, want %d and %q", body, got, code, words)
		}
	}
	pass := difyBody("python3", "pass")
	refused(s.Client, difyBody("ruby", "1"), 400, -400, "ruby")
	refused(s.Client, `{"language": `, 400, -400, "JSON")
	refused(s.Client, `{"language": "python3"}`, 400, -400, "code")
	refused(s.as("reviewer", store.RoleReview), pass, 200, -403, "role")
	refused(under(func(p *runs.Profile) { p.RequireApproval = true }), pass, 200, -403, "approval")
	refused(under(func(p *runs.Profile) { p.Policy.Isolation = sandbox.SeparateKernel }), pass, 200, -500, "kernel")

	failed := func(c apitest.Client, code string, exit int, words string) {
		t.Helper()
		if got := dify(c, 200, difyBody("python3", code)); got.Code != 0 || got.Data.ExitCode != exit || !strings.Contains(got.Data.Error, words) {
			t.Errorf("%s: got %s %.200v, want %d and %q", code, got.Message, got.Data, exit, words)
		}
	}
	failed(s.Client, "import os\nos.getcwd()/0", 1, `line 2`)
	failed(s.Client, "sys.stderr.write('why'); sys.exit(3)", 3, "exit code 3\nwhy")
	failed(s.Client, "print('x' * (2 << 20))", 0, "stdout limit")
	failed(under(func(p *runs.Profile) { p.Policy.Limits.Timeout = 100 * time.Millisecond }), "while True: pass", -1, "timeout")

	s.Start("import time; time.sleep(600)")
	s.AwaitMetric("glovebox_sandboxes_running 1")
	refused(s.Client, pass, 503, -503, "server.queue is full")
}
