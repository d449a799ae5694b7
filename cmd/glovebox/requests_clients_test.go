//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

const clientKey = "sk-the-real-key-0123456789"

// clientSite returns a site that trusts a host's certificate, and has clientKey in a variable.
func clientSite(t *testing.T, host *httptest.Server, variable, configuration string) *site {
	home := t.TempDir()
	if host.TLS != nil {
		configuration += "\n[network]\nca_files = ['host.pem']\n"
	}
	s := newSite(t, store.Options{Home: home}, configuration)
	if host.TLS != nil {
		s.must(os.WriteFile(filepath.Join(home, "host.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw}), 0o600))
	}
	s.env = append(s.env, variable+"="+clientKey, "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
	return s
}

// clientRun is a `glovebox exec` whose requests may wait.
type clientRun struct {
	*site
	cmd    *exec.Cmd
	notes  *bufio.Reader
	stdout bytes.Buffer
	// seen is all else that the user has been shown.
	seen string
}

func startClientRun(s *site, args ...string) *clientRun {
	r := &clientRun{site: s, cmd: s.command(append([]string{"exec", "--json", "--file", "testdata/clients"}, args...)...)}
	r.start()
	return r
}

func (r *clientRun) start() {
	notes, err := r.cmd.StderrPipe()
	r.must(err)
	r.cmd.Stdout, r.notes = &r.stdout, bufio.NewReader(notes)
	r.must(r.cmd.Start())
	r.t.Cleanup(func() { _ = r.cmd.Process.Kill(); _ = r.cmd.Wait() })
}

// nextQuestion returns the next approval that the run announces, or nothing once it has ended.
func (r *clientRun) nextQuestion() (id string) {
	for {
		line, err := r.notes.ReadString('\n')
		r.seen += line
		if _, id, asked := strings.Cut(line, "glovebox approvals show "); asked || err != nil {
			return strings.TrimSpace(id)
		}
	}
}

// asks waits for a question, and checks what a reviewer is shown of it.
func (r *clientRun) asks(patterns ...string) (id string) {
	r.t.Helper()
	if id = r.nextQuestion(); id == "" {
		_ = r.cmd.Wait()
		r.t.Fatalf("the run ended without asking: %s%s", r.seen, &r.stdout)
	}
	shown := r.run("approvals", "show", id)
	r.seen += shown
	r.matches(shown, patterns...)
	return id
}

func (r *clientRun) matches(text string, patterns ...string) {
	r.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			r.t.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

// ends returns the result of a run that asks nothing more, and checks that the key was neither shown nor stored.
func (r *clientRun) ends() (result sandbox.Result) {
	r.t.Helper()
	if id := r.nextQuestion(); id != "" {
		r.t.Fatalf("one question too many: %s", r.run("approvals", "show", id))
	}
	_ = r.cmd.Wait()
	if err := json.Unmarshal(r.stdout.Bytes(), &result); err != nil {
		r.t.Fatalf("%v: %s%s", err, r.seen, &r.stdout)
	}
	if shown := r.seen + r.stdout.String(); strings.Contains(shown, clientKey) {
		r.t.Errorf("the key was shown: %s", shown)
	}
	r.must(filepath.WalkDir(r.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(clientKey)) {
				r.t.Errorf("the key is in %s", path)
			}
		}
		return err
	}))
	return result
}

// clientLog lists what has reached a host.
type clientLog struct {
	mu    sync.Mutex
	lines []string
}

func (l *clientLog) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line)
}

func (l *clientLog) holds(t *testing.T, want ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(l.lines, want) {
		t.Fatalf("the host got %q, want %q", l.lines, want)
	}
}

// clientAPI is a host that needs the key, and repeats it in its answers. It answers /slow only after a request for /hurry.
type clientAPI struct {
	*httptest.Server
	clientLog
	hurry chan struct{}
}

func newClientAPI(t *testing.T, start func(http.Handler) *httptest.Server) *clientAPI {
	api := &clientAPI{hurry: make(chan struct{})}
	api.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/hurry" {
			close(api.hurry)
			return
		}
		api.add(strings.TrimSpace(fmt.Sprintf("%s %s %.40s", r.Method, r.URL, bytes.ReplaceAll(body, []byte(" "), nil))))
		if r.URL.Path == "/slow" {
			select {
			case <-api.hurry:
			case <-r.Context().Done():
			}
		}
		if r.Header.Get("Authorization") != "Bearer "+clientKey {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusCreated)
		}
		fmt.Fprintf(w, "%s for %s", r.Method, r.Header.Get("Authorization"))
	}))
	t.Cleanup(api.Close)
	return api
}

// start runs a command, with the host's URL as its last argument, under rules that hold writes.
func (api *clientAPI) start(t *testing.T, flags []string, command ...string) *clientRun {
	host := api.Listener.Addr().String()
	rules := []string{"--timeout", "2m", "--secret", "KEY@" + host, "--ask", "write " + host, "--deny", host + "/admin/**"}
	return startClientRun(clientSite(t, api.Server, "KEY", ""), slices.Concat(rules, flags, []string{"--"}, command, []string{api.URL})...)
}

// eachClient runs a test with the flags and the command of each client. They all send the same requests.
func eachClient(t *testing.T, test func(t *testing.T, flags, command []string)) {
	for _, library := range []string{"requests", "httpx"} {
		t.Run(library, func(t *testing.T) {
			sandboxtest.Need(t, sandbox.Standard(), library)
			test(t, nil, []string{"python3", "clients/client.py", library})
		})
	}
	t.Run("curl", func(t *testing.T) {
		sandboxtest.NeedProgram(t, sandbox.Standard(), "curl")
		test(t, nil, []string{"sh", "clients/client.sh"})
	})
	t.Run("fetch", func(t *testing.T) {
		node := testenv.Setting(t, "GLOVEBOX_TEST_NEW_NODE", "a folder whose bin/node is 24.5 or newer")
		test(t, []string{"--mount", node + ":/opt/node"}, []string{"/opt/node/bin/node", "clients/client.mjs"})
	})
}

func clientMeetsEveryDecision(t *testing.T, api *clientAPI, flags, command []string) {
	r := api.start(t, flags, command...)
	wanted := r.asks(`POST `+api.URL+`/items\n`, `Authorization: Bearer {{secret:KEY}}\n`, `\|   "name": "wanted"\n`)
	api.holds(t, "GET /items")
	r.run("approvals", "approve", wanted)
	unwanted := r.asks(`"name": "unwanted"`)
	r.run("approvals", "refuse", unwanted, "--reason", "one is enough")
	result := r.ends()

	api.holds(t, "GET /items", `POST /items {"name":"wanted"}`)
	r.matches(result.Stdout+result.Stderr, `^GET for Bearer \[redacted\] 200\n`+
		`glovebox: .*/admin/\*\*' denies it.*\s+403\n`+
		`POST for Bearer \[redacted\] 201\n`+
		`glovebox: a person refused .*: one is enough\s+403\n`+
		`glovebox: .*larger than the 10 MiB.*\s+403\n`)
	items := api.URL + "/items"
	if want := []sandbox.HTTPRequest{
		{Method: "GET", URL: items, Status: 200, Decision: "allowed"},
		{Method: "GET", URL: api.URL + "/admin/keys", Status: 403, Decision: "denied"},
		{Method: "POST", URL: items, Status: 201, Decision: "approved", Approval: wanted},
		{Method: "POST", URL: items, Status: 403, Decision: "refused", Approval: unwanted},
		{Method: "POST", URL: items, Status: 403, Decision: "denied"},
	}; !slices.Equal(result.Requests, want) {
		t.Errorf("the result lists %+v, want %+v", result.Requests, want)
	}
	if warnings := strings.Join(result.Warnings, "\n"); strings.Contains(warnings, "certificate") {
		t.Errorf("a client that trusts the certificate got the warning: %s", warnings)
	}
	r.matches(r.run("approvals", "show", wanted), `Outcome +sent once, and answered with 201`)
}

func TestUnchangedClientsMeetEveryDecision(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, flags, command []string) {
		t.Run("https", func(t *testing.T) {
			clientMeetsEveryDecision(t, newClientAPI(t, httptest.NewTLSServer), flags, command)
		})
		t.Run("http", func(t *testing.T) { clientMeetsEveryDecision(t, newClientAPI(t, httptest.NewServer), flags, command) })
	})
}

func TestAClientIsHeldOnTheOtherEngines(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		if policy.Engine == sandbox.Native {
			return
		}
		sandboxtest.NeedProgram(t, policy, "curl")
		flags := []string{"--engine", policy.Engine}
		if policy.Image != "" {
			flags = append(flags, "--image", policy.Image)
		}
		clientMeetsEveryDecision(t, newClientAPI(t, httptest.NewTLSServer), flags, []string{"sh", "clients/client.sh"})
	})
}

func TestAClientsRetriesJoinOneApproval(t *testing.T) {
	t.Parallel()
	sandboxtest.Need(t, sandbox.Standard(), "requests")
	api := newClientAPI(t, httptest.NewTLSServer)
	r := api.start(t, nil, "python3", "clients/retry.py")
	id := r.asks()
	r.run("approvals", "approve", id)
	result := r.ends()
	api.holds(t, `POST /slow {"name":"wanted"}`)
	r.matches(result.Stdout+result.Stderr, `^(timed out\n){3}POST for Bearer \[redacted\] 201\n`)
	if joined := slices.DeleteFunc(slices.Clone(result.Requests), func(r sandbox.HTTPRequest) bool { return r.Approval != id }); len(joined) != 4 {
		t.Errorf("want four attempts under %s, got %+v", id, result.Requests)
	}
}

func TestAClientThatDistrustsTheCertificateGetsAWarning(t *testing.T) {
	t.Parallel()
	distrust := strings.Fields("env -u SSL_CERT_FILE -u REQUESTS_CA_BUNDLE -u CURL_CA_BUNDLE -u NODE_EXTRA_CA_CERTS")
	eachClient(t, func(t *testing.T, flags, command []string) {
		api := newClientAPI(t, httptest.NewTLSServer)
		r := api.start(t, flags, slices.Concat(distrust, command)...)
		result := r.ends()
		api.holds(t)
		r.matches(result.Stderr, `(?i)certificate`)
		r.matches(strings.Join(result.Warnings, "\n"), `does not trust Glovebox's certificate.*SSL_CERT_FILE`)
	})
}

func TestAClientsEscapesReachTheReviewerAsText(t *testing.T) {
	t.Parallel()
	sandboxtest.NeedProgram(t, sandbox.Standard(), "curl")
	r := newClientAPI(t, httptest.NewServer).start(t, nil, "curl", "-d", "raw=\x1b[2J\r&encoded=%1b[2J")
	r.run("approvals", "refuse", r.asks(`raw=.+\[2J.+&encoded`, `encoded = ".+\[2J"`))
	if r.ends(); strings.ContainsAny(r.seen, "\x1b\r") {
		t.Errorf("a terminal would obey %q", r.seen)
	}
}
