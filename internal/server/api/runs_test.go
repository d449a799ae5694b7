package api_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
)

const sleeper = "import time; print('up', flush=True); time.sleep(50)"

func TestRunIsAnsweredAndRecorded(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		s := serve(t, options{Store: db})
		body := `{"code": "def main(p):\n  print('\\0é')\n  open('b.txt', 'w').write(open('in/a.txt').read() * p['n'])\n  return 2**70",
			"params": {"n": 2}, "files": [{"path": "in/a.txt", "content_base64": "aGk="}]}`
		answered := apitest.JSON[store.Run](s.Client, 200, "POST /v1/runs", "\ufeff"+body)
		queued := apitest.JSON[store.Run](s.Client, 202, "POST /v1/runs", body, "Prefer", "respond-async")
		if queued.ExitCode == 0 {
			t.Error("a queued run has the exit code of a success")
		}
		for _, id := range []string{answered.ID, queued.ID} {
			run := s.Wait(id)
			if run.Status != "ok" || run.Stdout != "\x00é\n" || string(run.Value) != "1180591620717411303424" || run.Caller.Name != "admin" ||
				run.Request.Files[0].SHA256 != store.Digest([]byte("hi")) || run.Sandbox.Policy != run.Request.Policy.Digest() ||
				run.ExitCode != 0 || run.Request.Files[0].MIME != run.Files[0].MIME {
				t.Errorf("got %+v", run)
			}
			for path, want := range map[string]string{"/files/b.txt": "hihi", "/inputs/in/a.txt": "hi"} {
				if got, _ := s.Call(200, "GET /v1/runs/"+id+path, ""); got != want {
					t.Errorf("%s holds %q", path, got)
				}
			}
		}
		s.Call(404, "GET /v1/runs/run_%00%ff", "")
		s.Call(404, "GET /v1//nowhere", "")
		s.Call(422, "GET /v1/runs?profile=%00", "")
	})
}

func TestInputAndTreesArriveAlsoAfterAWait(t *testing.T) {
	s := serve(t, options{})
	body := `{"language": "bash", "code": "./link; [[ -d empty ]] && mkdir copy && cp -a link run empty copy", "stdin": "a\n", "files": [
		{"path": "run", "mode": "0755", "content_base64": "Y2F0"}, {"path": "link", "link": "run"}, {"path": "empty", "folder": true}]}`
	answered, queued := apitest.JSON[store.Run](s.Client, 200, "POST /v1/runs", body), apitest.JSON[store.Run](s.Client, 202, "POST /v1/runs?async=true", body)
	for _, id := range []string{answered.ID, queued.ID} {
		run := s.Wait(id)
		if run.Stdout != "a\n" || len(run.Files) != 1 || run.Files[0].Mode != 0o755 || len(run.Entries) != 2 || !run.Entries[0].Folder || run.Entries[1].Link != "run" {
			t.Errorf("got %+v", run)
		}
	}
}

// Client generators join the types of one response.
func TestEachResponseHasOneType(t *testing.T) {
	type operation struct {
		Responses map[string]struct{ Content map[string]json.RawMessage }
	}
	document := apitest.JSON[struct {
		Paths map[string]map[string]operation
	}](serve(t, options{}).Client, 200, "GET /openapi.json", "")
	if len(document.Paths["/v1/runs"]["post"].Responses["200"].Content) != 2 {
		t.Fatal("a run is not offered both as JSON and as events")
	}
	for path, operations := range document.Paths {
		for method, op := range operations {
			for status, response := range op.Responses {
				types := map[string]bool{}
				for _, schema := range response.Content {
					types[string(schema)] = true
				}
				if len(types) > 1 {
					t.Errorf("%s %s answers %s with any of %v", method, path, status, types)
				}
			}
		}
	}
}

func TestUploadsPassByteForByteAndDownloadsAreNeverActive(t *testing.T) {
	s := serve(t, options{})
	page := "\ufeff<script>alert(1)</script>\r\n\xff" + strings.Repeat("x", 3<<20)
	post := func(status int, filename string) store.Run {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		file, _ := form.CreateFormFile("files", filename)
		_, _ = io.WriteString(file, page)
		must(t, form.WriteField("code", "import shutil\r\nfor n in ('a \"é\".html', 'b.svg'): shutil.copy('in/é 1.html', n)"))
		must(t, form.WriteField("request", `{"profile": "strict"}`))
		must(t, form.Close())
		return apitest.JSON[store.Run](s.Client, status, "POST /v1/runs", body.String(), "Content-Type", form.FormDataContentType())
	}
	run := post(200, "in/é 1.html")
	if len(run.Files) != 2 || run.Profile != "strict" {
		t.Fatalf("got %+v", run)
	}
	for _, f := range run.Files {
		got, h := s.Call(200, "GET /v1/runs/"+run.ID+"/files/"+url.PathEscape(f.Path), "")
		if got != page || h.Get("Content-Type") != "application/octet-stream" || !strings.HasPrefix(h.Get("Content-Disposition"), "attachment;") ||
			h.Get("X-Content-Type-Options") != "nosniff" || !strings.HasPrefix(h.Get("Content-Security-Policy"), "sandbox") {
			t.Errorf("%s: %d bytes with %v", f.Path, len(got), h)
		}
	}
	if text, _ := s.Call(422, "POST /v1/runs", "--b\r\nContent-Disposition: form-data; name=code\r\n\r\n1\r\n"+
		"--b\r\nContent-Disposition: form-data; name=files; filename=\"../x\"\r\n\r\n\r\n--b--\r\n",
		"Content-Type", "multipart/form-data; boundary=b"); !strings.Contains(text, "files: ") {
		t.Errorf("an escaping name: %s", text)
	}
}

func TestFormTakesEveryFieldAndBoundsItsItems(t *testing.T) {
	s := serve(t, options{})
	post := func(status int, parts ...string) string {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for part := range slices.Chunk(parts, 2) {
			must(t, form.WriteField(part[0], part[1]))
		}
		must(t, form.Close())
		text, _ := s.Call(status, "POST /v1/runs", body.String(), "Content-Type", form.FormDataContentType())
		return text
	}
	if text := post(200, "code", "echo $A", "language", "sh", "env", `{"A": "b"}`); !strings.Contains(text, `"stdout":"b\n"`) {
		t.Errorf("with a variable: %s", text)
	}
	files := `{"files": [` + strings.Repeat("{},", 30_000) + `{}]}`
	for _, parts := range [][]string{{"requirements", strings.Repeat("a\n", 1e6)}, {"allow", strings.Repeat("a\n", 1e6)}, {"request", files, "request", files}} {
		if text := post(422, parts...); !strings.Contains(text, parts[0]+": takes the form past") {
			t.Errorf("many of %s: %.200s", parts[0], text)
		}
	}
}

func TestBadInputNamesItsField(t *testing.T) {
	s := serve(t, options{})
	for _, c := range []struct {
		status            int
		route, body, want string
	}{
		{400, "POST /v1/runs", ``, "body: "},
		{400, "POST /v1/runs", `{"code": }`, "body: malformed JSON at byte"},
		{400, "POST /v1/runs", `{"code": ""} {}`, "body: more follows"},
		{422, "POST /v1/runs", `[]`, "body: "},
		{422, "POST /v1/runs", `{}`, "code: is required"},
		{422, "POST /v1/runs", `{"code": 1}`, "code: "},
		{422, "POST /v1/runs", `{"code": "", "network": true}`, "network: is an unknown field"},
		{422, "POST /v1/runs", `{"code": "", "limits": {"cpus": "2"}}`, "limits.cpus: cannot be this string; send number"},
		{422, "POST /v1/runs", `{"code": "", "files": {}}`, "files: cannot be this object; send [{path: string, content_base64: string, mode"},
		{422, "POST /v1/runs", `{"code": "", "files": [{"path": "a", "mode": "4755"}]}`, "files.mode"},
		{400, "POST /v1/runs", "{\"code\": \"In\xe8s \x805\"}", "body: the text is not UTF-8"},
		{400, "POST /v1/flow-runs", "{\"input\": \"In\xe8s\"}", "body: the text is not UTF-8"},
		{422, "POST /v1/runs", `{"code": "", "limits": {"timeout": 2}}`, "timeout: is an unknown field; send any of {code: string, "},
		{422, "POST /v1/runs", `{"code": "", "async": true}`, "async: is an unknown field; to queue a run, add ?async=true"},
		{422, "POST /v1/runs", `{"code": "", "language": "cobol"}`, "language: "},
		{422, "POST /v1/runs", `{"code": "", "profile": "nope"}`, "profile: "},
		{422, "POST /v1/runs", `{"code": "", "params": [1]}`, "params: "},
		{422, "POST /v1/runs", `{"code": "", "params": ` + strings.Repeat("[", 1e6), "params: is nested"},
		{422, "POST /v1/runs", `{"code": "", "files": [` + strings.Repeat("{},", 1e6), "files: has more"},
		{422, "POST /v1/runs", `{"code": "", "files": [{"path": "../x", "content_base64": ""}]}`, "files: "},
		{422, "POST /v1/runs", `{"code": "", "files": [{"path": "/x", "content_base64": ""}]}`, "files: "},
		{422, "POST /v1/runs", `{"code": "", "files": [{"path": "x", "content_base64": "!"}]}`, "files.content_base64: "},
		{422, "POST /v1/runs?asnyc=1", `{"code": ""}`, "query.asnyc: "},
		{422, "GET /v1/runs?limit=0", ``, "query.limit: "},
		{422, "GET /v1/runs?cursor=junk", ``, "cursor: "},
		{404, "GET /v1/nothing", ``, "there is no route"},
		{405, "DELETE /v1/runs", ``, "there is no route DELETE /v1/runs; that path takes GET, HEAD, POST"},
	} {
		text, h := s.Call(c.status, c.route, c.body)
		if !strings.Contains(text, `"detail":"`+c.want) || h.Get("Content-Type") != "application/problem+json" || len(text) > 1500 {
			t.Errorf("%s %.50s: got %.300s as %s", c.route, c.body, text, h.Get("Content-Type"))
		}
	}
	if left := s.List(""); len(left) != 0 {
		t.Errorf("bad input left runs: %v", left)
	}
}

func TestOversizedAndSlowClientsAreCutOff(t *testing.T) {
	t.Parallel()
	s := serve(t, options{})
	start := "POST /v1/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + s.Token + "\r\n"
	var all sync.WaitGroup
	for sent, want := range map[string]string{
		start + "Content-Length: 9999999999\r\n\r\n":                                                   "HTTP/1.1 413",
		start + "Transfer-Encoding: chunked\r\n\r\n800001\r\n" + strings.Repeat(" ", 8<<20+1) + "\r\n": "HTTP/1.1 413",
		start + "Content-Length: 100\r\n\r\n{":                                                         "HTTP/1.1 408",
		start:                                                                                          "",
	} {
		all.Go(func() {
			conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
			_, _ = io.WriteString(conn, sent)
			if got, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(got), want) {
				t.Errorf("%.120q: got %.40q, %v", sent, got, err)
			}
		})
	}
	// A run is not a slow client, however long it is silent.
	if run := s.Run("import time; time.sleep(11)"); run.Status != "ok" {
		t.Errorf("a long run ended as %s", run.Status)
	}
	all.Wait()
}

// stream starts a run, and returns a function that reads up to the next event of a name.
func stream(c apitest.Client, code string) (next func(name string) map[string]any, leave func() error) {
	resp, err := c.Send("POST /v1/runs", strings.NewReader(apitest.Code(code)), "Accept", "text/event-stream") //nolint:bodyclose // leave does
	must(c.T, err)
	lines := bufio.NewScanner(resp.Body)
	return func(name string) (data map[string]any) {
		c.T.Helper()
		for lines.Scan() && lines.Text() != "event: "+name {
		}
		lines.Scan()
		must(c.T, json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &data))
		return data
	}, resp.Body.Close
}

func TestStreamNeverSplitsACharacter(t *testing.T) {
	next, leave := stream(serve(t, options{}).Client, "import os, time\nos.write(1, b'\\xe2\\x82'); time.sleep(.05); os.write(1, b'\\xac')\n6*7")
	defer leave() //nolint:errcheck // closes a connection
	id, text, display, result := next("start")["id"], next("stdout")["text"], next("display"), next("result")
	if text != "€" || display["text/plain"] != "42" || result["id"] != id || result["stdout"] != "€" {
		t.Fatalf("got %v, %v, %v, %v", id, text, display, result)
	}
}

func TestRunEndsWhenCanceledOrItsClientLeaves(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		s := serve(t, options{Store: storetest.Open(t, o)})
		other, _ := runs.New(runs.Options{Store: storetest.Open(t, o)})
		for how, end := range map[string]func(id string, leave func() error){
			"leaving":         func(_ string, leave func() error) { must(t, leave()) },
			"the route":       func(id string, _ func() error) { s.Call(200, "POST /v1/runs/"+id+"/cancel", "") },
			"another process": func(id string, _ func() error) { must(t, other.Cancel(t.Context(), runs.Local("cli"), id)) },
		} {
			next, leave := stream(s.Client, sleeper)
			id := next("start")["id"].(string)
			next("stdout")
			end(id, leave)
			if run := s.Wait(id); run.Status != "canceled" || run.Stdout != "up" && run.Stdout != "up\n" {
				t.Errorf("after %s: %+v", how, run)
			}
			_ = leave()
		}
	})
}

func TestFullServerSaysWhenToComeBack(t *testing.T) {
	s := serve(t, options{Capacity: admission.Capacity{Sandboxes: 1, Queue: 1, Backlog: 2}})
	next, leave := stream(s.Client, sleeper)
	defer leave() //nolint:errcheck // closes a connection
	next("stdout")
	waiter := make(chan int)
	go func() {
		resp, err := s.Send("POST /v1/runs", strings.NewReader(apitest.Code("pass")))
		if err != nil {
			close(waiter)
			return
		}
		resp.Body.Close()
		waiter <- resp.StatusCode
	}()
	s.AwaitMetric("glovebox_queue_length 1")
	queued := s.Start("print('never')")
	for _, refused := range []struct {
		c      apitest.Client
		status int
		route  string
	}{{s.Client, 429, "POST /v1/runs"}, {s.as("other", store.RoleRun), 503, "POST /v1/runs"}, {s.Client, 429, "POST /v1/runs?async=true"}} {
		if _, h := refused.c.Call(refused.status, refused.route, apitest.Code("pass")); h.Get("Retry-After") == "" {
			t.Errorf("%d has no Retry-After", refused.status)
		}
	}
	s.Call(200, "POST /v1/runs/"+queued+"/cancel", "")
	must(t, leave())
	if status := <-waiter; status != 200 {
		t.Errorf("the run that waited got %d", status)
	}
	s.AwaitMetric("glovebox_queue_length 0")
	if run := s.Wait(queued); run.Status != "canceled" || !run.StartedAt.IsZero() {
		t.Errorf("a run that was canceled in the queue: %+v", run)
	}
}

func TestQueuedRunPassesAnotherTokensBacklog(t *testing.T) {
	s := serve(t, options{Capacity: admission.Capacity{Sandboxes: 1}})
	next, leave := stream(s.Client, sleeper)
	next("stdout")
	var backlog []string
	for range 20 {
		backlog = append(backlog, s.Start("pass"))
	}
	modest := s.as("modest", store.RoleRun).Start("pass")
	must(t, leave())
	if !s.Wait(modest).StartedAt.Before(s.Wait(backlog[12]).StartedAt) {
		t.Error("it waited behind the backlog")
	}
}

func TestIdempotencyKeyRunsOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		s, body := serve(t, options{Store: db}), apitest.Code("import os; print(os.urandom(8).hex())")
		answers := make([]string, 4)
		var all sync.WaitGroup
		for i := range answers {
			all.Go(func() {
				run := apitest.JSON[store.Run](s.Client, 200, "POST /v1/runs", body, "Idempotency-Key", "k")
				answers[i] = run.ID + run.Stdout
			})
		}
		all.Wait()
		if len(s.List("")) != 1 || strings.Join(answers, "") != strings.Repeat(answers[0], 4) {
			t.Errorf("got %q", answers)
		}
		s.Call(422, "POST /v1/runs", apitest.Code("pass"), "Idempotency-Key", "k")
		s.as("other", store.RoleRun).Call(200, "POST /v1/runs", apitest.Code("pass"), "Idempotency-Key", "k")
	})
}

func TestListIsPagedAndFiltered(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		s := serve(t, options{Store: db})
		a, b := s.Run("pass"), s.Run("1/0")
		between := url.QueryEscape(time.Now().Format(time.RFC3339Nano))
		c := s.Run("pass")
		for query, want := range map[string][]string{
			"": {c.ID, b.ID, a.ID}, "status=ok&entrance=http": {c.ID, a.ID}, "profile=strict": nil,
			"since=" + between: {c.ID}, "until=" + between: {b.ID, a.ID},
		} {
			var got []string
			for cursor := ""; ; {
				page := apitest.JSON[struct {
					Runs []store.RunSummary
					Next string
				}](s.Client, 200, "GET /v1/runs?limit=1&cursor="+cursor+"&"+query, "")
				for _, run := range page.Runs {
					got = append(got, run.ID)
				}
				if cursor = page.Next; cursor == "" {
					break
				}
			}
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%q: got %v, want %v", query, got, want)
			}
		}
	})
}
