//go:build linux

package main

import (
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// releasedStore is a site that holds the store which the release wrote, and what the release printed about it.
type releasedStore struct {
	*site
	Tokens struct{ App, Reviewer, Revoked string }
	IDs    struct{ Total, Held, Once, Flow string }
	// Request is the body that was sent with the idempotency key "once".
	Request string
	// Commands and Answers are JSON documents by command line and by route. Files are SHA-256 digests by route.
	Commands, Answers map[string]any
	Files             map[string]string
}

func loadReleasedStore(t *testing.T, o store.Options) *releasedStore {
	r := decode[*releasedStore](t, releaseFile(t, "store/printed.json"))
	r.site = newSite(t, o, releaseFile(t, "store/glovebox.toml"))
	r.env = append(r.env, "TZ=UTC", "USER=bob")
	for _, key := range []string{"audit.key", "credential.key"} {
		r.must(os.WriteFile(filepath.Join(r.home, key), []byte(releaseFile(t, "store/"+key)), 0o600))
	}
	if o.URL == "" {
		r.must(os.WriteFile(filepath.Join(r.home, "glovebox.db"), r.unzip("glovebox.db.gz"), 0o600))
	} else {
		_, err := storetest.Raw(t, o).Exec(string(r.unzip("postgres.sql.gz")))
		r.must(err)
	}
	return r
}

func (r *releasedStore) unzip(name string) []byte {
	reader, err := gzip.NewReader(strings.NewReader(releaseFile(r.t, "store/"+name)))
	r.must(err)
	content, err := io.ReadAll(reader)
	r.must(err)
	return content
}

// The steps share one store and one server, to be quick. They read all that the release wrote before they add to it.
func TestReleasedStoreOpensWholeAndItsWorkGoesOn(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		t.Parallel()
		r := loadReleasedStore(t, o)
		for command, want := range r.Commands {
			r.same(command, want, r.run(strings.Fields(command)...))
		}
		r.verifyHead()

		srv := r.serve()
		app, reviewer := srv.Client, srv.Client
		app.Token, reviewer.Token = r.Tokens.App, r.Tokens.Reviewer
		r.checkAnswers(reviewer)
		r.checkTokens(app)
		r.useCredential(app)
		r.approveWorkflow(reviewer)
		r.must(srv.stop(os.Interrupt))

		r.approveHeldRun()
		r.replay()
		r.verifyHead()
	})
}

// same fails the test unless a JSON document has all that want has. It may have more fields.
func (r *releasedStore) same(what string, want any, document string) {
	r.t.Helper()
	if diff := cmp.Diff(want, withoutNewFields(want, decode[any](r.t, document))); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func withoutNewFields(want, got any) any {
	switch got := got.(type) {
	case map[string]any:
		fields, _ := want.(map[string]any)
		for name := range got {
			if field, known := fields[name]; known {
				got[name] = withoutNewFields(field, got[name])
			} else {
				delete(got, name)
			}
		}
	case []any:
		for i, item := range asList(want)[:min(len(got), len(asList(want)))] {
			got[i] = withoutNewFields(item, got[i])
		}
	}
	return got
}

// has is same for a document that the test writes out.
func (r *releasedStore) has(what, want, document string) {
	r.t.Helper()
	r.same(what, decode[any](r.t, want), document)
}

func (r *releasedStore) verifyHead() {
	r.has("the chain", `{"ok": true}`, r.run("audit", "verify", "--json", "--head", releaseData+"store/head.json"))
}

func (r *releasedStore) checkAnswers(reviewer apitest.Client) {
	for route, want := range r.Answers {
		answer, _ := reviewer.Call(http.StatusOK, route, "")
		r.same(route, want, answer)
	}
	for route, want := range r.Files {
		content, _ := reviewer.Call(http.StatusOK, route, "")
		if got := fmt.Sprintf("%x", sha256.Sum256([]byte(content))); got != want {
			r.t.Errorf("%s has the digest %s, want %s", route, got, want)
		}
	}
}

func (r *releasedStore) checkTokens(app apitest.Client) {
	answer, _ := app.Call(http.StatusOK, "POST /v1/runs", r.Request, "Idempotency-Key", "once")
	r.has("a repeated request", fmt.Sprintf(`{"id": %q, "stdout": "once\n"}`, r.IDs.Once), answer)
	app.Call(http.StatusForbidden, "POST /v1/runs", `{"code": "1", "profile": "strict"}`)
	app.Token = r.Tokens.Revoked
	app.Call(http.StatusUnauthorized, "GET /v1/runs", "")
}

// useCredential runs the saved workflow, which sends the credential to a port that its input names.
func (r *releasedStore) useCredential(app apitest.Client) {
	payments := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, "authorized: ", req.Header.Get("Authorization") == "Bearer sk_release")
	}))
	defer payments.Close()
	address, err := url.Parse(payments.URL)
	r.must(err)
	answer, _ := app.Call(http.StatusOK, "POST /v1/flows/pay/runs", fmt.Sprintf(`{"port": %q}`, address.Port()))
	r.has("the saved workflow", `{"status": "success", "outputs": {"Out": {"result": "authorized: true"}}}`, answer)
}

// waiting returns the approvals of one owner as the release listed them: their digests by ID.
func (r *releasedStore) waiting(owner string) map[string]string {
	digests := map[string]string{}
	for _, item := range asList(r.Commands["approvals list --all --json"]) {
		if approval := item.(map[string]any); approval["owner"].(map[string]any)["id"] == owner {
			digests[approval["id"].(string)] = approval["digest"].(string)
		}
	}
	return digests
}

// approveWorkflow decides the two gates that the workflow run waits at: one on a list, and one on code.
func (r *releasedStore) approveWorkflow(reviewer apitest.Client) {
	for id, digest := range r.waiting(r.IDs.Flow) {
		reviewer.Call(http.StatusOK, "POST /v1/approvals/"+id+"/approve", fmt.Sprintf(`{"digest": %q}`, digest))
	}
	var answer string
	apitest.Until(r.t, "the workflow to end or to ask again", func() bool {
		answer, _ = reviewer.Call(http.StatusOK, "GET /v1/flow-runs/"+r.IDs.Flow, "")
		status := decode[struct{ Status string }](r.t, answer).Status
		pending := apitest.JSON[struct{ Approvals []any }](reviewer, http.StatusOK, "GET /v1/approvals", "").Approvals
		return status != "pending" && status != "running" || len(pending) > 1 // the held run's is the one left
	})
	r.has("the approved workflow", `{"status": "success", "outputs": {"Out": {"result": "3 refunds, 42 in all"}}}`, answer)
}

// approveHeldRun decides with no server, so that the command itself does the run.
func (r *releasedStore) approveHeldRun() {
	for id, digest := range r.waiting(r.IDs.Held) {
		r.run("approvals", "approve", id, "--digest", digest)
	}
	out := r.t.TempDir()
	r.has("the approved run", `{"status": "ok", "stdout": "note: \n", "result": {"total": 84}}`, r.run("runs", "show", r.IDs.Held, "--json"))
	r.run("runs", "show", r.IDs.Held, "--out", out)
	r.wrote(out, "84 EUR\n")
}

// replay needs the recorded code, parameters, variables, input file and standard input.
func (r *releasedStore) replay() {
	out := r.t.TempDir()
	document, err := r.command("runs", "replay", r.IDs.Total, "--json", "--out", out).Output()
	r.must(err)
	r.has("the replay", fmt.Sprintf(`{"status": "ok", "parent": %q, "stdout": "note: blåbær\n", "result": {"total": 42}}`, r.IDs.Total), string(document))
	r.wrote(out, "42 EUR\n")
}

func (r *releasedStore) wrote(folder, want string) {
	r.t.Helper()
	if got, err := os.ReadFile(filepath.Join(folder, "out", "total.txt")); string(got) != want {
		r.t.Errorf("out/total.txt holds %q (%v), want %q", got, err, want)
	}
}
