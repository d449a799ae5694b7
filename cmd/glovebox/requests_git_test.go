//go:build linux

package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// gitHost serves acme/shop.git, with the branches main and old, to those who have the key. It lists the writes that reach it.
type gitHost struct {
	*httptest.Server
	clientLog
	t    *testing.T
	root string
}

func newGitHost(t *testing.T) *gitHost {
	h := &gitHost{t: t, root: t.TempDir()}
	backend := &cgi.Handler{Path: testenv.Program(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + h.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}}
	h.git("init", "--bare", "--initial-branch=main", h.root+"/acme/shop.git")
	first := h.git("-c", "user.name=Owner", "-c", "user.email=owner@example.com", "commit-tree", "-m", "first", h.git("mktree"))
	h.git("branch", "main", first)
	h.git("branch", "old", first)
	h.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && path.Base(r.URL.Path) != "git-upload-pack" {
			h.add(path.Base(r.URL.Path))
		}
		if _, password, _ := r.BasicAuth(); password != clientKey {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		// CGI takes no chunked body.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *gitHost) git(args ...string) string {
	h.t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=" + h.root + "/acme/shop.git"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("git %s: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestUnderTheDocumentedProfileAClonePassesAndAPushWaits(t *testing.T) {
	t.Parallel()
	sandboxtest.NeedProgram(t, sandbox.Standard(), "git")
	sandboxtest.NeedProgram(t, sandbox.Standard(), "curl")
	doc, err := os.ReadFile("../../docs/coding-agent.md")
	profile := firstMatch("\\[profiles.git]\n[^`]*", string(doc))
	if profile == "" {
		t.Fatalf("the page has no profile named git: %v", err)
	}
	host := newGitHost(t)
	s := clientSite(t, host.Server, "GIT_TOKEN", strings.ReplaceAll(profile, "github.com", host.Listener.Addr().String()))
	r := startClientRun(s, "--profile", "git", "--", "sh", "clients/git.sh", host.URL+"/acme/shop.git")
	const push = "git-receive-pack"

	first := host.git("rev-parse", "main")[:12]
	small := r.asks(`Authorization: Basic base64\(x-access-token:{{secret:GIT_TOKEN}}\)`,
		`move refs/heads/main from `+first+` to \w{12}\n`, `create refs/heads/topic at \w{12}\n`, `delete refs/heads/old, which is at `+first)
	host.holds(t)
	r.run("approvals", "approve", small)

	r.run("approvals", "refuse", r.asks(`move refs/heads/main`), "--reason", "not before the review")

	// Over 1 MiB, git sends an empty push to try its credentials, and then the real one in chunks.
	large := r.asks(`move refs/heads/main`, `with 2\d{6} bytes of objects`)
	host.holds(t, push)
	r.run("approvals", "approve", large)

	result := r.ends()
	host.holds(t, push, push)
	r.matches(host.git("log", "--format=%s", "main"), `^large\nsmall\nfirst$`)
	r.matches(host.git("branch", "--format=%(refname:short) %(subject)"), `^main large\ntopic small$`)
	r.matches(r.seen, `to `+host.git("rev-parse", "main")[:12])
	r.matches(result.Stdout, `(?s)a person refused [^\n]*: not before the review.*failed: main\n`+
		`.*larger than the 10 MiB.*failed: main:huge\n`+`glovebox: [^\n]*no rule allows`)
	for _, request := range result.Requests {
		if strings.HasSuffix(request.URL, "/"+push) && request.Decision == sandbox.Allowed {
			t.Errorf("a push is listed as allowed: %+v", result.Requests)
		}
	}
	if strings.Count(result.Stdout, "failed: main") != 2 || strings.Contains(result.Stdout, "up-to-date") {
		t.Errorf("git misreports a push: %s", result.Stdout)
	}
}
