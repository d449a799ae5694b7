package api_test

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// job is a client of one command, whose routes it takes as relative to that.
type job struct{ box }

// background starts a script. More holds further fields of the request.
func (b box) background(script string, more ...string) job {
	b.T.Helper()
	quoted, _ := json.Marshal(script)
	fields := append(more, `"background": true`, `"command": `+string(quoted))
	run := apitest.JSON[store.Run](b.Client, 202, "POST /commands", "{"+strings.Join(fields, ",")+"}")
	b.URL += "/commands/" + run.ID
	return job{box{b.Client, run.ID}}
}

type followed struct {
	Chunks []struct {
		Stream, Text string
		Base64       []byte
	}
	Offset     int64
	Next       int64 `json:"next_offset"`
	FromRecord bool  `json:"from_record"`
	Done       bool
	Status     string
	ExitCode   int `json:"exit_code"`
}

func (f followed) text() (text string) {
	for _, c := range f.Chunks {
		text += c.Text + string(c.Base64)
	}
	return text
}

func (j job) follow(offset int64) followed {
	j.T.Helper()
	return apitest.JSON[followed](j.Client, 200, fmt.Sprintf("GET /output?wait=60&offset=%d", offset), "")
}

// await follows the output until it has these words, and returns the next offset.
func (j job) await(words string) (offset int64) {
	j.T.Helper()
	for text := ""; !strings.Contains(text, words); {
		out := j.follow(offset)
		if text, offset = text+out.text(), out.Next; (out.Done || len(out.Chunks) == 0) && !strings.Contains(text, words) {
			j.T.Fatalf("the output is %q, without %q", text, words)
		}
	}
	return offset
}

// end returns the answer that says that the command has ended.
func (j job) end() (out followed) {
	j.T.Helper()
	for !out.Done {
		out = j.follow(out.Next)
	}
	return out
}

func TestCommandsAndFilesOnEveryEngine(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		s := serve(t, options{Runner: runner, Kept: keeping(), Profile: only(runs.Profile{Name: "p", Policy: policy})})
		b := keep(s.Client, `{"env": {"A": "a"}}`)
		b.Call(204, "PUT /files/src?tar=true", tarOf(t, tar.Header{Name: "one"}))
		server := b.background(`trap 'exit 7' TERM; echo up; read line; echo "got $line" >&2; sleep 600 & wait`)
		server.await("up\n")

		b.want(200, "POST /commands", `{"command": "cat one - > two; echo $A$B $PWD", "cwd": "src", "env": {"B": "b"}, "stdin": "!"}`, `"stdout":"ab /workspace/src\n"`)
		b.want(200, "POST /commands", `{"argv": ["sleep", "600"], "limits": {"timeout_ms": 200}}`, `"status":"timeout"`)
		b.want(200, "POST /commands", `{"argv": ["stty", "size"], "terminal": true}`, `"stdout":"24 80\r\n"`)
		b.want(200, "POST /commands", `{"argv": ["no-such-program"]}`, `"exit_code":127`)
		b.run("open('src/two').read()", `'one!'`)
		if archive, _ := b.Call(200, "GET /files/src?tar=true", ""); !slices.Equal(slices.Sorted(slices.Values(namesInTar(t, archive))), []string{"one", "two"}) {
			t.Errorf("the tree has %v", namesInTar(t, archive))
		}

		server.Call(204, "POST /input", "hello\n")
		if out := server.follow(3); out.text() != "got hello\n" || out.Chunks[0].Stream != "stderr" || out.Done {
			t.Errorf("from offset 3: %+v", out)
		}
		server.Call(204, "POST /signal", `{"signal": "SIGTERM"}`)
		if out := server.end(); out.Status != "error" || out.ExitCode != 7 {
			t.Errorf("after the signal: %+v", out)
		}
	})
}

func TestACommandIsRecordedAsARun(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		s := serve(t, options{Store: st, Kept: keeping()})
		b := keep(s.Client, `{"env": {"A": "a"}}`)
		cat := b.background("cat", `"cwd": "/tmp"`, `"env": {"B": "b"}`)
		cat.want(200, "GET ", "", `"status":"running"`)
		cat.Call(204, "POST /input", "one ")
		cat.Call(204, "POST /input?close=true", "two")
		run := s.Wait(cat.id)
		if in := run.Request; run.Parent != b.id || run.Stdout != "one two" || in.Text() != "bash -c cat" || in.Dir != "/tmp" ||
			in.Env["A"]+in.Env["B"] != "ab" || !in.Background || run.Sandbox.Image == "" {
			t.Errorf("the record is %+v of %+v", run, in)
		}
		box{Client: s.Client}.want(200, "GET /v1/runs/"+cat.id+"/inputs/stdin", "", "one two")

		sleeper := b.background("sleep 600")
		b.run("pass", `"status":"ok"`)
		const once = `{"command": "echo x >> log; seq 1000; cat log", "limits": {"stdout_bytes": 100}}`
		for range 2 {
			if run := apitest.JSON[store.Run](b.Client, 200, "POST /commands", once, "Idempotency-Key", "once"); !run.Truncated || !strings.HasSuffix(run.Stdout, "1000\nx\n") {
				t.Errorf("the output is %q", run.Stdout)
			}
		}
		listed := apitest.JSON[struct{ Commands []store.RunSummary }](b.Client, 200, "GET /commands", "").Commands
		if len(listed) != 3 || listed[0].Background || listed[1].ID != sleeper.id || listed[1].Status != "running" || listed[2].Argv[2] != "cat" {
			t.Errorf("the list is %+v", listed)
		}
		box{Client: s.Client}.want(200, "POST /v1/runs/"+sleeper.id+"/cancel", "", `"status":"canceled"`)
		if report := apitest.JSON[audit.Report](s.Client, 200, "POST /v1/audit/verify", ""); !report.OK {
			t.Errorf("verify: %+v", report)
		}
	})
}

func TestEachCommandHasTheNetworkDecisionsOfItsTime(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	b := keep(s.Client, `{"profile": "online"}`)
	// The proxy denies a host that no rule names before it looks the name up.
	fetch := func(host string) string {
		return "import urllib.request; urllib.request.urlopen('http://" + host + "')"
	}
	hosts := func(run store.Run) (all string) {
		for _, c := range run.Network {
			all += c.Host + " "
		}
		return all
	}
	beside := b.background("cat")
	command := apitest.JSON[store.Run](b.Client, 200, "POST /commands", `{"argv": ["python3", "-c", "`+fetch("c.invalid")+`"]}`)
	cell := apitest.JSON[store.Run](b.Client, 200, "POST /runs", apitest.Code(fetch("d.invalid")))
	later := apitest.JSON[store.Run](b.Client, 200, "POST /commands", `{"argv": ["true"]}`)
	beside.Call(204, "POST /input?close=true", "")
	if got := []string{hosts(command), hosts(cell), hosts(later), hosts(s.Wait(beside.id))}; !slices.Equal(got, []string{"c.invalid ", "d.invalid ", "", "c.invalid d.invalid "}) {
		t.Errorf("the command, the cell, a later command and one beside them all have %q", got)
	}
}

func TestOutputIsBoundedAndKeepsCharactersWhole(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	b := keep(s.Client, "")
	split := b.background(`printf 'a\xc3'; read; printf '\xa9'; read; printf '\xff'`)
	if out := split.follow(0); out.text() != "a" {
		t.Errorf("half a character came: %+v", out)
	}
	split.Call(204, "POST /input", "\n")
	split.want(200, "GET /output?offset=1&wait=60", "", `"text":"é"`)
	split.Call(204, "POST /input", "\n")
	split.want(200, "GET /output?offset=3&wait=60", "", `"base64":"/w=="`)
	split.Call(422, "GET /output?offset=5", "")

	small := b.background("echo 0123456789")
	small.end()
	mixed := b.background("echo out; echo err >&2")
	mixed.end()
	// Nobody follows these, and each is larger than its buffer. Together they push the earlier ones out.
	for range 9 {
		flood := b.background(`yes € | head -c 3000000; printf end`)
		s.Wait(flood.id)
		flood.end()
		out := flood.follow(0)
		if text := out.text(); out.Next != 3000003 || out.Offset < 1<<20 || int(out.Next-out.Offset) != len(text) || !strings.HasSuffix(text, "€\nend") || out.Chunks[0].Text == "" {
			t.Fatalf("%d bytes from %d to %d", len(text), out.Offset, out.Next)
		}
	}
	if out := small.follow(4); !out.FromRecord || out.Offset != 4 || out.text() != "456789\n" || !out.Done {
		t.Errorf("one stream from the record: %+v", out)
	}
	if out := mixed.follow(4); !out.FromRecord || out.Offset != 0 || out.text() != "out\nerr\n" || len(mixed.follow(8).Chunks) != 0 {
		t.Errorf("two streams from the record: %+v", out)
	}
}

func TestAForegroundCommandEndsWithItsClient(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	b := keep(s.Client, "")
	other := b.background("cat")
	resp, err := b.Send("POST /commands", strings.NewReader(`{"command": "setsid sleep 600 & echo $! > pid; echo up; wait"}`), "Accept", "text/event-stream")
	must(t, err)
	for lines := bufio.NewScanner(resp.Body); lines.Scan() && lines.Text() != "event: stdout"; {
	}
	resp.Body.Close()
	if run := s.Wait(s.List("parent=" + b.id)[0].ID); run.Status != sandbox.StatusCanceled || run.Stdout != "up\n" {
		t.Errorf("the record is %+v", run)
	}
	b.want(200, "POST /commands", `{"command": "kill -0 $(cat pid)"}`, "No such process")
	other.Call(204, "POST /input", "alive")
	other.await("alive")
}

func TestBackgroundCommandsHoldNeitherAPlaceNorAShutdown(t *testing.T) {
	t.Parallel()
	bounds := keeping()
	bounds.Idle.Duration = time.Second
	s := serve(t, options{Kept: bounds, Capacity: admission.Capacity{Sandboxes: 1, Queue: 4, Wait: time.Minute}})
	b := keep(s.Client, "")
	first := b.background("sleep 1.5; echo late; exec sleep 600")
	first.await("late") // following takes no lease, so the command alone has kept the sandbox from idling
	s.Run("pass")
	for range 31 {
		b.Call(202, "POST /commands", `{"argv": ["sleep", "600"], "background": true}`)
	}
	b.want(429, "POST /commands", `{"argv": ["true"]}`, "32 commands")
	s.services.Runs.Drain(t.Context(), s.services.Sandboxes.StopPaused)
	if run := s.Wait(first.id); run.Status != sandbox.StatusInterrupted || run.Stdout != "late\n" {
		t.Errorf("the record is %+v", run)
	}
}

func TestAPausedCommandDoesNotHoldAShutdown(t *testing.T) {
	t.Parallel()
	s := serve(t, diskOptions(t))
	b := keep(s.Client, persistent)
	command := b.background("echo up; exec sleep 600")
	command.await("up")
	b.Call(200, "POST /pause", "")
	s.services.Runs.Drain(t.Context(), s.services.Sandboxes.StopPaused)
	if run := s.Wait(command.id); run.Status != sandbox.StatusInterrupted || run.Stdout != "up\n" {
		t.Errorf("the record is %+v", run)
	}
	b.awaitStop()
}

func TestBadCommandsAreRefused(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	b, other := keep(s.as("owner", store.RoleRun), `{"profile": "small"}`), s.as("other", store.RoleRun)
	for body, field := range map[string]string{
		`{}`: "command", `{"command": "a", "argv": ["a"]}`: "command", `{"argv": []}`: "argv", `{"argv": "ls"}`: "argv", `{"cmd": "a"}`: "cmd",
		`{"command": "a", "terminal": 3}`: "terminal", `{"command": "a", "cwd": "\u0000"}`: "cwd", `{"command": "a", "env": {"=": ""}}`: "env",
		`{"command": "a", "limits": {"timeout_ms": 30000}}`: "limits.timeout_ms", `{"command": "a", "limits": {"cpus": 0.5}}`: "limits.cpus",
	} {
		b.want(422, "POST /commands", body, `"location":"`+field+`"`)
	}
	b.want(200, "GET /commands", "", `"commands":[]`)

	j := b.background("sleep 600", `"stdin": ""`)
	j.want(409, "POST /input", "x", "input of command")
	j.want(422, "POST /resize", `{"rows": 1, "columns": 1}`, "terminal")
	for _, signal := range []string{`"SIGNOTHING"`, `0`, `65`, `true`} {
		j.Call(422, "POST /signal", `{"signal": `+signal+`}`)
	}
	j.Call(426, "GET /attach", "")

	b.as(other).Call(404, "POST /commands", `{"argv": ["true"]}`)
	b.as(other).Call(404, "GET /commands", "")
	elsewhere := keep(other, "")
	for route, body := range map[string]string{
		"GET ": "", "GET /output": "", "GET /attach": "", "POST /input": "x", "POST /signal": `{"signal": 9}`, "POST /resize": `{"rows": 1, "columns": 1}`,
	} {
		route = strings.Replace(route, " ", " /commands/"+j.id, 1)
		b.as(other).Call(404, route, body)
		elsewhere.Call(404, route, body)
		if body != "" {
			b.as(s.Client).Call(403, route, body)
		}
	}
	j.Call(204, "POST /signal", `{"signal": 9}`)
	if out := j.end(); out.ExitCode != 137 {
		t.Errorf("after SIGKILL: %+v", out)
	}
	j.want(409, "POST /signal", `{"signal": "TERM"}`, "has ended")

	last := b.background("sleep 600")
	b.Call(204, "DELETE ", "")
	last.end()
	last.want(200, "GET ", "", "its sandbox stopped or ended")
	b.Call(410, "POST /commands", `{"argv": ["true"]}`)
}

func TestATerminalCanBeAttachedAndLeft(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	j := keep(s.Client, "").background(`stty size; read; stty size; read line; echo "<$line>"; exit 3`, `"terminal": {"rows": 10, "columns": 20}`)
	dial := func(header, value string, offset int) (*websocket.Conn, error) {
		conn, _, err := websocket.Dial(t.Context(), fmt.Sprint(j.URL, "/attach?offset=", offset), //nolint:bodyclose // the library does
			&websocket.DialOptions{HTTPHeader: http.Header{header: {value}}})
		return conn, err
	}
	var screen, texts string
	until := func(conn *websocket.Conn, seen *string, words string) {
		for !strings.Contains(*seen, words) {
			kind, message, err := conn.Read(t.Context())
			if err != nil {
				t.Fatalf("%v, after %q and %q", err, screen, texts)
			} else if kind == websocket.MessageText {
				texts += string(message)
			} else {
				screen += strings.TrimPrefix(string(message), "\x01")
			}
		}
	}
	conn, err := dial("Authorization", "Bearer "+s.Token, 0)
	must(t, err)
	until(conn, &screen, "10 20\r\n")
	must(t, conn.Write(t.Context(), websocket.MessageText, []byte(`{"signal": "NONE"}`)))
	until(conn, &texts, `{"error":"signal: `)
	must(t, conn.Write(t.Context(), websocket.MessageText, []byte(`{"resize": {"rows": 30, "columns": 40}}`)))
	must(t, conn.Write(t.Context(), websocket.MessageBinary, []byte("\r")))
	until(conn, &screen, "30 40\r\n")
	must(t, conn.CloseNow())

	conn, err = dial("Authorization", "Bearer "+s.Token, len(screen))
	must(t, err)
	defer conn.CloseNow() //nolint:errcheck // the server has closed it
	must(t, conn.Write(t.Context(), websocket.MessageBinary, []byte("hi\r")))
	until(conn, &texts, `"exit_code":3`)
	if want := "10 20\r\n\r\n30 40\r\nhi\r\n<hi>\r\n"; screen != want {
		t.Errorf("the screen is %q, want %q", screen, want)
	}
}

func TestACookieNeverAttaches(t *testing.T) {
	t.Parallel()
	services := wire(t, options{Kept: keeping()})
	services.Session = func(*http.Request) (store.Token, error) { return store.Token{ID: "tok", Role: store.RoleAdmin}, nil }
	server := httptest.NewServer(api.New(services))
	defer server.Close()
	browser := apitest.Client{T: t, URL: server.URL + "/v1/sandboxes/sbx/commands/run"}
	browser.Call(404, "GET /output", "", "Authorization", "", "Cookie", "session=1")
	browser.Call(401, "GET /attach", "", "Authorization", "", "Cookie", "session=1")
}
