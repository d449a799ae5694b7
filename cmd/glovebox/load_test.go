//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// peakMemory is the most that a server has had resident, in MiB.
func (s *server) peakMemory() (mib int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(rest, &mib); err != nil {
		s.T.Fatal(err)
	}
	return mib >> 10
}

// atOnce sends n requests together, and returns the text of each answer after its status.
func atOnce(c apitest.Client, n int, request func(i int) (route string, body io.Reader, headers []string)) []string {
	answers := make([]string, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			route, body, headers := request(i)
			resp, err := c.Send(route, body, headers...)
			if answers[i] = fmt.Sprint(err); err == nil {
				defer resp.Body.Close()
				text, _ := io.ReadAll(resp.Body)
				answers[i] = fmt.Sprint(resp.StatusCode, " ", string(text))
			}
		})
	}
	all.Wait()
	return answers
}

const countRows = `{"nodes": [{"id": "in", "type": "textInput"}, {"id": "out", "type": "output", "data": {"message": "$len($in.rows) rows"}}], "edges": [{"source": "in", "target": "out"}]}`

func TestLargeWorkflowInputsTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, quickProbe)
	srv := site.serve("--pool", "0")
	srv.Call(201, "POST /v1/flows?name=count", countRows)
	const row = `{"a":1,"b":2},`
	input := `{"rows": [` + strings.Repeat(row, 9<<20/len(row)) + `{}]}`
	accepted := 0
	for _, answer := range atOnce(srv.Client, 16, func(i int) (string, io.Reader, []string) {
		return fmt.Sprint("POST /v1/flows/count/runs?async=", i%2 == 0), strings.NewReader(input), nil
	}) {
		if strings.HasPrefix(answer, "20") {
			accepted++
		} else if !strings.HasPrefix(answer, "429") {
			t.Errorf("got %.300s", answer)
		}
	}
	var ended struct{ Runs []store.FlowRun }
	apitest.Until(t, "the runs to end", func() bool {
		ended = apitest.JSON[struct{ Runs []store.FlowRun }](srv.Client, 200, "GET /v1/flow-runs?status=success", "")
		return len(ended.Runs) == accepted
	})
	site.wantAnswer(srv.Client, 200, "GET /v1/flow-runs/"+ended.Runs[0].ID, "", fmt.Sprint(9<<20/len(row)+1, " rows"))
	if t.Logf("%d of 16 were accepted, in %d MiB", accepted, srv.peakMemory()); accepted < 8 || srv.peakMemory() >= 1024 {
		t.Fail()
	}
	srv.AwaitMetric("glovebox_work_memory_reserved_bytes 0")

	largest := `{"rows": "` + strings.Repeat("<", flow.MaxInput-12) + `"}`
	site.wantAnswer(srv.Client, 200, "POST /v1/flow-runs", `{"flow": "count", "input": `+largest+`}`, "16777204 rows")
	site.wantAnswer(srv.Client, 413, "POST /v1/flows/count/runs", largest+strings.Repeat(" ", 1<<20), "16MiB that a workflow's input can be")
}

func TestOneTokensWorkflowsDoNotStarveAnothers(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		// The greedy token's runs each hold their place until the test ends.
		stuck := make(chan struct{})
		host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-stuck }))
		defer host.Close()
		defer close(stuck)
		site := newSite(t, o, fmt.Sprintf("[server]\nbacklog = 400\nmax_workflows = 6\n[quota.tokens.greedy]\nsandboxes = 1\n[profiles.online]\nallow = [%q]\n", host.Listener.Addr())+quickProbe)
		srv := site.serve("--pool", "0")
		srv.Call(201, "POST /v1/flows?name=slow&profile=online", `{"nodes": [{"id": "get", "type": "http", "data": {"curl": "curl `+host.URL+`"}}]}`)
		srv.Call(201, "POST /v1/flows?name=gated", `{"nodes": [{"id": "ok", "type": "approval", "data": {"text": "go"}}]}`)
		greedy, modest := site.client(srv, "greedy"), site.client(srv, "modest")
		waiting := apitest.JSON[flow.Result](modest, 202, "POST /v1/flows/gated/runs", "")

		var sleepers []string
		for range 50 {
			sleepers = append(sleepers, greedy.Start(forever))
		}
		srv.awaitRunning(1)
		for range 151 { // half of what the others leave, with the 49 runs that are queued
			greedy.Call(202, "POST /v1/flows/slow/runs?async=true", "")
		}
		site.wantAnswer(greedy, 429, "POST /v1/flows/slow/runs?async=true", "", "its share of server.backlog")
		greedy.Call(429, "POST /v1/runs?async=true", apitest.Code("pass"))
		srv.AwaitMetric("glovebox_workflows_running 4")

		srv.Call(200, "POST /v1/approvals/"+waiting.Approvals[0]+"/approve", "")
		apitest.Until(t, "the approved workflow", func() bool {
			return apitest.JSON[flow.Result](modest, 200, "GET /v1/flow-runs/"+waiting.ID, "").Status == "success"
		})
		if run := modest.Wait(modest.Start("pass")); run.Status != "ok" || len(srv.List("status=queued")) != len(sleepers)-1 {
			t.Errorf("the other token's run is %s, and %d are queued", run.Status, len(srv.List("status=queued")))
		}
		_ = srv.stop(syscall.SIGKILL)
	})
}

// repeated reads as n copies of a byte.
func repeated(b byte, n int) io.Reader {
	block, parts := bytes.Repeat([]byte{b}, 1<<20), []io.Reader{}
	for ; n > 0; n -= len(block) {
		parts = append(parts, bytes.NewReader(block[:min(n, len(block))]))
	}
	return io.MultiReader(parts...)
}

func TestTenLargeUploadsAtOnceAreStreamed(t *testing.T) {
	t.Parallel()
	const size, code = 150 << 20, "import os; print(os.path.getsize('data'))"
	site := newSite(t, store.Options{Home: t.TempDir()}, "[server]\nmax_sandboxes = 2\nqueue_wait = \"5m\"\n")
	srv := site.serve("--pool", "0")
	text := strings.NewReader
	for _, answer := range atOnce(srv.Client, 10, func(i int) (string, io.Reader, []string) {
		if i%2 == 0 {
			return "POST /v1/runs", io.MultiReader(text(`{"files": [{"content_base64": "`), repeated('A', size/3*4), text(`", "path": "data"}], "code": "`+code+`"}`)), nil
		}
		const part = "\r\n--b\r\nContent-Disposition: form-data; name="
		return "POST /v1/runs", io.MultiReader(text(part+"code\r\n\r\n"+code+part+"files; filename=data\r\n\r\n"), repeated(0, size), text("\r\n--b--\r\n")),
			[]string{"Content-Type", "multipart/form-data; boundary=b"}
	}) {
		site.wantText(answer, "200 ", fmt.Sprintf(`"stdout":"%d\n"`, size))
	}
	if t.Logf("the peak was %d MiB", srv.peakMemory()); srv.peakMemory() > 300 {
		t.Fail()
	}
	srv.AwaitMetric("glovebox_spooled_bytes 0")
}

func TestALimitFollowsItsProfileOrNamesItsSetting(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "[profiles.roomy]\nmemory = \"1g\"\nscratch = \"600m\"\n[profiles.large]\nextends = \"roomy\"\ninput = \"400m\"\n")
	srv := site.serve("--pool", "0")
	for profile, want := range map[string]string{"roomy": "`input` in the profile raises it", "large": `"status":"ok"`} {
		site.wantText(atOnce(srv.Client, 1, func(int) (string, io.Reader, []string) { // more than the usual max_body
			return "POST /v1/runs", io.MultiReader(strings.NewReader(`{"profile": "`+profile+`", "code": "", "files": [{"path": "data", "content_base64": "`),
				repeated('A', 368<<20), strings.NewReader(`"}]}`)), nil
		})[0], want)
	}
	name := filepath.Join(t.TempDir(), "caf\xe9.py")
	site.must(os.WriteFile(name, nil, 0o600))
	site.wantText(site.fail(125, "run", name), "is not UTF-8", "rename the file")
}

func TestReadersOfALargeRecordTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "[server]\nrequests_per_token = 50\n")
	srv := site.serve("--pool", "0")
	greedy := site.client(srv, "greedy")
	route := "GET /v1/runs/" + greedy.Run(strings.Repeat("#", 15<<20)).ID
	// None of these reads its answer.
	var all sync.WaitGroup
	var refused atomic.Int32
	for range 60 {
		all.Go(func() {
			if resp, err := greedy.Send(route, nil); err == nil { //nolint:bodyclose // the clean-up does
				t.Cleanup(func() { resp.Body.Close() })
				if resp.StatusCode == http.StatusTooManyRequests {
					if text, _ := io.ReadAll(resp.Body); bytes.Contains(text, []byte("has yet to read")) {
						refused.Add(1)
					}
				}
			}
		})
	}
	all.Wait()
	srv.Call(200, route, "")
	if t.Logf("%d calls were refused, and the peak was %d MiB", refused.Load(), srv.peakMemory()); refused.Load() == 0 || srv.peakMemory() >= 1024 {
		t.Fail()
	}
	_ = srv.stop(syscall.SIGKILL)
}

func TestStalledUploadsTakeLittleMemory(t *testing.T) {
	t.Parallel()
	srv := newSite(t, store.Options{Home: t.TempDir()}, quickProbe).serve("--pool", "0")
	start := append([]byte(`{"code": "`), bytes.Repeat([]byte("#"), 4<<20)...)
	for range 100 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(srv.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /v1/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: 6000000\r\n\r\n%s", srv.Token, start)
	}
	if srv.Run("pass"); srv.peakMemory() > 400 {
		t.Errorf("400 MiB of bodies took %d MiB", srv.peakMemory())
	}
}
