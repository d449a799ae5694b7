//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/automation/flow"
)

func init() { onRequest["scaling"] = scaling }

// scaling does each job at a usual size and at ten times that, each on a server of its own, and gives the time and the server's peak.
func scaling(b *bench) error {
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer host.Close()
	for _, job := range []struct {
		title   string
		usual   int
		prepare func(s *server, n int) (func() error, error)
	}{
		{"A workflow's input of N KiB of small objects", 1536, workflowInput},
		{"A run's input file of N MiB, in JSON", 15, jsonUpload},
		{"An approved list of N requests", 300, func(s *server, n int) (func() error, error) { return approvedList(s, n, host.URL) }},
		{"A start, and a page of each list, behind a backlog of N", 2000, behindBacklog},
	} {
		var entrants []entrant
		var servers []*server
		for _, n := range []int{job.usual, 10 * job.usual} {
			own := *b
			own.home, _ = os.MkdirTemp(b.dir, "") // the next line fails without it
			err := os.WriteFile(filepath.Join(own.home, "glovebox.toml"), fmt.Appendf(nil, "[server]\nbacklog = 100000\n[profiles.standard]\nallow = [%q]\n", host.Listener.Addr()), 0o600)
			s, serveErr := own.serve("--pool", "0")
			if err := cmp.Or(err, serveErr); err != nil {
				return err
			}
			defer s.stop()
			run, err := job.prepare(s, n)
			if err != nil {
				return err
			}
			servers, entrants = append(servers, s), append(entrants, entrant{name: fmt.Sprint("N = ", n), run: run})
		}
		if _, err := b.compare(job.title, entrants...); err != nil {
			return err
		}
		fmt.Printf("the server's peak: %s, and %s\n", servers[0].peak(), servers[1].peak())
	}
	return nil
}

func calling(s *server, route, body, want string) func() error {
	return func() error { _, err := s.call(route, body, want); return err }
}

func workflowInput(s *server, kib int) (func() error, error) {
	const row = `{"a":1,"b":2},`
	return calling(s, "POST /v1/flows/echo/runs", `{"mark": "x", "rows": [`+strings.Repeat(row, kib<<10/len(row))+`{}]}`, `"status":"success"`),
		calling(s, "POST /v1/flows?name=echo", echoWorkflow, "")()
}

func jsonUpload(s *server, mib int) (func() error, error) {
	return calling(s, "POST /v1/runs", `{"code": "", "files": [{"path": "in", "content_base64": "`+strings.Repeat("QUJD", mib<<20/3)+`"}]}`, `"status":"ok"`), nil
}

func approvedList(s *server, n int, address string) (func() error, error) {
	reviewer, err := s.reviewer()
	if err != nil {
		return nil, err
	}
	file := fmt.Sprintf(`{"nodes": [{"id": "pay", "type": "http", "data": {"curl": "curl %s -d $item", "forEach": "$range(0, %d)", "requireApproval": true}}]}`, address, n)
	return func() error {
		var run flow.Result
		text, err := s.call("POST /v1/flows/pay/runs", "", `"status":"pending"`)
		if err := cmp.Or(err, json.Unmarshal([]byte(text), &run)); err != nil {
			return err
		}
		for _, err = reviewer.call("POST /v1/approvals/"+run.Approvals[0]+"/approve", "", ""); err == nil && strings.Contains(text, `"id"`); time.Sleep(5 * time.Millisecond) {
			text, err = s.call("GET /v1/flow-runs?status=running", "", "")
		}
		return cmp.Or(err, calling(s, "GET /v1/flow-runs/"+run.ID, "", `"status":"success"`)())
	}, calling(s, "POST /v1/flows?name=pay", file, "")()
}

func behindBacklog(s *server, n int) (func() error, error) {
	if err := calling(s, "POST /v1/flows?name=wait", `{"nodes": [{"id": "ok", "type": "approval", "data": {"text": "go"}}]}`, "")(); err != nil {
		return nil, err
	}
	start := calling(s, "POST /v1/flows/wait/runs", "", `"status":"pending"`)
	_, err := saturate(entrant{name: "fill the backlog", run: start}, n)
	return func() error {
		return cmp.Or(start(), calling(s, "GET /v1/flow-runs?status=pending", "", "")(), calling(s, "GET /v1/flow-runs?status=error", "", "")(),
			calling(s, "GET /v1/approvals", "", "")(), calling(s, "GET /v1/usage", "", "")())
	}, err
}
