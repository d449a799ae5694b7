//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

func TestRevokingATokenEndsItsSandboxes(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		site := newSite(t, o, quickProbe)
		srv := site.serve("--pool", "0")
		leaver, stayer := site.client(srv, "leaver"), site.client(srv, "stayer")
		keep := func(c apitest.Client, body string) string {
			return "/v1/sandboxes/" + apitest.JSON[store.Sandbox](c, 201, "POST /v1/sandboxes", body).ID
		}
		plain, persistent, others := keep(leaver, ""), keep(leaver, `{"persistent": true}`), keep(stayer, "")
		leaver.Call(204, "PUT "+persistent+"/files/work.txt", "a day's work")
		srv.Call(403, "GET "+persistent+"/files/work.txt", "")
		web := apitest.JSON[store.Run](leaver, 202, "POST "+persistent+"/commands", `{"command": "python3 -m http.server 8000", "background": true}`)
		link, err := url.Parse(apitest.JSON[struct{ URL string }](leaver, 201, "POST "+persistent+"/previews", `{"port": 8000}`).URL)
		site.must(err)
		preview := func() int {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, srv.URL+"/work.txt", nil)
			r.Host = link.Host
			r.AddCookie(&http.Cookie{Name: ingress.PreviewCookie, Value: link.Query().Get("key")})
			resp, err := http.DefaultClient.Do(r)
			site.must(err)
			defer resp.Body.Close()
			return resp.StatusCode
		}
		apitest.Until(t, "the preview", func() bool { return preview() == 200 })
		stream, err := leaver.Send("POST "+plain+"/commands", strings.NewReader(`{"command": "sleep 55; echo survived"}`), "Accept", "text/event-stream")
		site.must(err)
		defer stream.Body.Close()

		site.run("token", "revoke", "leaver")
		if events, _ := io.ReadAll(stream.Body); bytes.Contains(events, []byte("survived\\n")) || srv.Wait(web.ID).Status == "timeout" || preview() != 403 {
			t.Errorf("something outlasted its token: %s", events)
		}
		srv.AwaitMetric("glovebox_sandboxes_kept 1")
		site.wantAnswer(srv.Client, 200, "GET "+plain, "", `"status":"ended"`, "its token expired or was revoked")
		site.wantAnswer(srv.Client, 200, "GET "+persistent+"/files/work.txt", "", "a day's work")
		site.wantAnswer(srv.Client, 403, "POST "+persistent+"/commands", `{"command": "true"}`, "runs no code")
		stayer.Call(404, "GET "+persistent+"/files/work.txt", "")
		stayer.Call(200, "POST "+others+"/runs", apitest.Code("pass"))
		srv.Call(204, "DELETE "+persistent, "")

		brief := site.client(srv, "brief", "--expires", "1ms")
		site.wantAnswer(brief, 401, "GET /v1/runs", "", "has expired")
		site.client(srv, "brief", "--expires", "1h").Call(200, "GET /v1/runs", "")
		site.run("audit", "verify")
	})
}

func TestQuotasBoundATokenAndShowItsUse(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		site := newSite(t, o, "[quota]\nsandboxes = 2\nstorage = \"3m\"\n[quota.tokens.small]\nmemory = \"300m\"\n")
		srv := site.serve("--pool", "0")
		app, small := site.client(srv, "app"), site.client(srv, "small")
		const little = `"limits": {"memory_bytes": 209715200}`
		site.wantAnswer(small, 422, "POST /v1/runs", apitest.Code(""), "quota.memory")
		small.Call(201, "POST /v1/sandboxes", "{"+little+"}")
		site.wantAnswer(small, 429, "POST /v1/runs", `{"code": "", `+little+"}", "200MiB of its quota.memory of 300MiB")

		// A queued run that waits for the kept sandbox holds up none that fits.
		stuck := apitest.JSON[store.Run](small, 202, "POST /v1/runs?async=true", `{"code": "", `+little+"}")
		if run := small.Wait(apitest.JSON[store.Run](small, 202, "POST /v1/runs?async=true", `{"code": "", "limits": {"memory_bytes": 67108864}}`).ID); run.Status != "ok" {
			t.Errorf("the smaller run is %s", run.Status)
		}
		small.Call(200, "POST /v1/runs/"+stuck.ID+"/cancel", "")
		srv.AwaitMetric("glovebox_queue_length 0")

		kept := app.Run(writeMiB(2))
		site.wantText(app.Run(writeMiB(2)).Error.Message, "were not kept", "quota.storage")
		site.wantAnswer(app, 507, "POST /v1/runs", apitest.Code(strings.Repeat("#", 2<<20)), "may have 3MiB")
		site.wantText(site.run("token", "list"), "MiB of 3MiB")
		srv.Call(204, "DELETE /v1/runs/"+kept.ID+"/contents", "")
		if run := app.Run(writeMiB(2)); run.Status != "ok" {
			t.Errorf("after room was made: %+v", run)
		}
		app.Call(201, "POST /v1/sandboxes", "")
		app.Call(201, "POST /v1/sandboxes", "")
		site.wantAnswer(app, 429, "POST /v1/sandboxes", "", "quota.sandboxes")

		own, _ := app.Call(200, "GET /v1/usage", "")
		if site.wantText(own, `"memory_bytes":{"used":1073741824,"max":0},"sandboxes":{"used":2,"max":2},"storage_bytes":{"used":2`); strings.Contains(own, "small") {
			t.Errorf("a token sees another's use: %s", own)
		}
		site.wantAnswer(srv.Client, 200, "GET /v1/usage", "", `"name":"app"`, `"name":"small","memory_bytes":{"used":209715200,"max":314572800}`)
	})
}

func TestARestrictedProfileIsOnlyForTokensThatNameIt(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "[profiles.prod]\nrestricted = true\n[profiles.heir]\nextends = \"prod\"\n"+quickProbe)
	srv := site.serve("--pool", "0")
	plain, granted := site.client(srv, "plain"), site.client(srv, "granted", "--role", "admin", "--profile", "standard,prod")
	granted.Call(201, "POST /v1/flows?name=job&profile=prod", `{"nodes": [{"id": "c", "type": "code", "data": {"codeSource": "def main(p): return 42"}}]}`)
	site.wantAnswer(granted, 200, "POST /v1/flows/job/runs", "", `"result":42`)
	granted.Call(201, "POST /v1/flows?name=typo&profile=prod", `{"nodes": [{"id": "c", "type": "code", "data": {"codeSource": "def main(p) return 42"}}]}`)
	site.wantAnswer(srv.Client, 200, "GET /v1/flows/typo", "", "syntax error in line 1")
	for _, c := range []apitest.Client{plain, srv.Client} {
		site.wantAnswer(c, 403, "POST /v1/runs", `{"code": "", "profile": "prod"}`, "--profile prod")
		c.Call(403, "POST /v1/sandboxes", `{"profile": "heir"}`)
		c.Call(403, "POST /v1/flows/job/runs", "")
		if listed, _ := c.Call(200, "GET /v1/profiles", ""); strings.Contains(listed, "prod") {
			t.Errorf("it is listed: %s", listed)
		}
	}
	site.run("run", "--profile", "prod", "-c", "pass")
}

func TestErasingARunLeavesNoneOfItAndTheChainWhole(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		site := newSite(t, o, "[profiles.gated]\nrequire_approval = true\n"+quickProbe)
		srv := site.serve("--pool", "0")
		app := site.client(srv, "app")
		request := `{"profile": "gated", "code": "print(open('hush.txt').read()); open('out', 'w').write('hush-out')` + strings.Repeat(`\n# hush`, 9000) + `", "env": {"A": "hush-env"},
			"files": [{"path": "hush.txt", "content_base64": "aHVzaC1pbnB1dA=="}]}`
		held := apitest.JSON[store.Run](app, 202, "POST /v1/runs", request, "Idempotency-Key", "once")
		route := "/v1/runs/" + held.ID
		srv.Call(409, "DELETE "+route+"/contents", "")
		srv.Call(200, "POST /v1/approvals/"+held.Approval+"/approve", "")
		site.wantText(app.Wait(held.ID).Stdout, "hush-input")
		head := filepath.Join(t.TempDir(), "head.json")
		site.must(os.WriteFile(head, []byte(site.run("audit", "export")), 0o600))
		app.Call(403, "DELETE "+route+"/contents", "")
		site.run("runs", "erase", held.ID)

		p := site.project()
		var onProject store.Run
		out, _ := site.command("exec", "--json", "--dir", p.dir, "--", "sh", "-c", "echo hush >a").Output()
		site.must(json.Unmarshal(out, &onProject))
		site.wantText(site.fail(125, "runs", "erase", onProject.ID), "its changes have yet to be decided")
		site.run("approvals", "refuse", onProject.Approval, "--reason", "no")
		site.run("runs", "erase", onProject.ID)
		srv.Call(404, "GET /v1/approvals/"+onProject.Approval, "")

		left, _ := app.Call(200, "POST /v1/runs", request, "Idempotency-Key", "once")
		site.wantText(left, held.ID, `"status":"ok"`, `"erased_at"`)
		left += site.run("runs", "show", held.ID) + site.run("runs", "show", "--json", held.ID) + site.run("audit", "export", "--entries")
		for _, name := range []string{store.FileName, store.FileName + "-wal"} {
			content, _ := os.ReadFile(filepath.Join(o.Home, name))
			left += string(content)
		}
		if at := strings.Index(left, "hush"); at >= 0 {
			t.Errorf("this is left: %.100q", left[at:])
		}
		app.Call(404, "GET "+route+"/files/out", "")
		srv.Call(404, "GET /v1/approvals/"+held.Approval, "")
		site.wantText(site.fail(125, "runs", "replay", held.ID), "erased")
		site.wantText(site.run("audit", "verify", "--head", head), "2 runs verified")
	})
}

func TestAResultTakesItsOwnSizeInTheStore(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		site := newSite(t, o, "")
		site.run("run", "--params", "{}", "-c", "def main(p): print('<' * 100_000); return '&' * 100_000")
		var size int
		if err := storetest.Raw(t, o).QueryRow("SELECT length(record) FROM runs").Scan(&size); err != nil || size < 200_000 || size > 205_000 {
			t.Errorf("200,000 characters take %d: %v", size, err)
		}
	})
}
