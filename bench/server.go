//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

func init() {
	suites["http"], suites["throughput"], suites["listing"] = httpLatency, throughput, listing
	onRequest["memory"] = serverMemory
}

// server is a `glovebox serve` with the record on, and an admin's token for it.
type server struct {
	url, token string
	// e2bURL is set after --e2b-listen.
	e2bURL string
	cmd    *exec.Cmd
	client *http.Client
}

// serve starts a server on b's home, and returns once it listens.
func (b *bench) serve(args ...string) (*server, error) {
	token, err := b.command(b.binary, "token", "create", fmt.Sprint("bench", time.Now().UnixNano()), "--role", "admin").Output()
	if err != nil {
		return nil, err
	}
	s := &server{
		token:  strings.TrimSpace(string(token)),
		cmd:    b.command(b.binary, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	}
	log, err := s.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); last = lines.Text() {
		var entry struct{ Msg, URL string }
		if json.Unmarshal(lines.Bytes(), &entry) == nil && strings.Contains(entry.Msg, "E2B") {
			s.e2bURL = entry.URL
		} else if entry.Msg == "listening" {
			s.url = entry.URL
			go io.Copy(io.Discard, log) //nolint:errcheck // ends with the server
			return s, nil
		}
	}
	return nil, fmt.Errorf("the server did not start: %s: %w", last, s.cmd.Wait())
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
}

// peak is the most that the server has had resident.
func (s *server) peak() string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	return strings.Join(strings.Fields(string(regexp.MustCompile(`VmHWM:.*`).Find(status)))[1:], " ")
}

// reviewer returns the server as another token sees it, since none may decide what it asked for.
func (s *server) reviewer() (*server, error) {
	create := exec.Command(s.cmd.Path, "token", "create", "reviewer", "--role", "review")
	create.Env = s.cmd.Env
	token, err := create.Output()
	other := *s
	other.token = strings.TrimSpace(string(token))
	return &other, err
}

// call returns the answer to a request such as "GET /v1/runs", which must succeed and contain want.
func (s *server) call(route, body, want string) (string, error) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+s.token)
	resp, err := s.client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode/100 != 2 || !strings.Contains(string(text), want)) {
		err = fmt.Errorf("%s: %s without %q: %.500s", route, resp.Status, want, text)
	}
	return string(text), err
}

// runs times a run of code that prints 42.
func (s *server) runs(name, code string) entrant {
	body, _ := json.Marshal(map[string]string{"code": code})
	return entrant{name: name, run: func() error {
		_, err := s.call("POST /v1/runs", string(body), `"stdout":"42\n"`)
		return err
	}}
}

// awaitPool returns when the pool has n sandboxes waiting, or after a minute.
func (s *server) awaitPool(n int) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := s.call("GET /metrics", "", fmt.Sprintf("\nglovebox_pool_idle %d\n", n)); err == nil {
			return
		}
	}
}

func httpLatency(b *bench) error {
	const pandas = "import pandas as pd; print(pd.DataFrame({'a': [20, 22]})['a'].sum())"
	var servers []*server
	for _, args := range [][]string{{"--pool", "2"}, {"--pool", "0"}, {"--pool", "2", "--preload", "pandas"}} {
		s, err := b.serve(args...)
		if err != nil {
			return err
		}
		defer s.stop()
		servers = append(servers, s)
	}
	pooled, cold, preloaded := servers[0], servers[1], servers[2]
	compare := func(title string, entrants ...entrant) error {
		for i := range entrants { // so that nobody is timed beside a pool that is refilling
			entrants[i].before = func() { pooled.awaitPool(2); preloaded.awaitPool(2); time.Sleep(20 * time.Millisecond) }
		}
		_, err := b.compare(title+", over HTTP with the record on", entrants...)
		return err
	}
	if err := compare(answer, b.process("bare Python", "42", python, "-c", answer),
		pooled.runs("from a full pool", answer), cold.runs("no pool", answer)); err != nil {
		return err
	}
	return compare("A pandas one-liner", b.process("bare Python", "42", python, "-c", pandas), preloaded.runs("from a pool with pandas preloaded", pandas))
}

// saturate does an entrant n times from enough goroutines to fill every core, and returns how long each took.
func saturate(e entrant, n int) ([]time.Duration, error) {
	times := make([]time.Duration, n)
	var next atomic.Int64
	var all errgroup.Group
	for range 2 * runtime.NumCPU() {
		all.Go(func() error {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				start := time.Now()
				if err := e.run(); err != nil {
					return fmt.Errorf("%s: %w", e.name, err)
				}
				times[i-1] = time.Since(start)
			}
			return nil
		})
	}
	return times, all.Wait()
}

func throughput(b *bench) error {
	s, err := b.serve()
	if err != nil {
		return err
	}
	defer s.stop()
	entrants := []entrant{b.process("bare Python", "42", python, "-c", answer), s.runs("glovebox serve", answer)}
	var spent [2]time.Duration
	var times [2][]time.Duration
	for turn := range 6 {
		i, start := turn%2, time.Now()
		took, err := saturate(entrants[i], 10*b.rounds)
		if err != nil {
			return err
		}
		s.awaitPool(4) // the refill is part of the cost
		spent[i], times[i] = spent[i]+time.Since(start), append(times[i], took...)
	}
	fmt.Printf("\nSustained %s on all cores\n%-44s %10s %10s %7s\n", answer, "", "runs/s", "p99 ms", "ratio")
	for i, e := range entrants {
		fmt.Printf("%-44s %10.1f %10.2f %7.2f\n", e.name, float64(len(times[i]))/spent[i].Seconds(), ms(percentile(times[i], 99)), ms(spent[0])/ms(spent[i]))
	}
	return nil
}

func serverMemory(b *bench) error {
	s, err := b.serve()
	if err != nil {
		return err
	}
	defer s.stop()
	fmt.Println("\nThe server's peak resident memory")
	for done := 2500; done <= 10_000; done += 2500 {
		if _, err := saturate(s.runs("glovebox serve", answer), 2500); err != nil {
			return err
		}
		fmt.Printf("after %5d runs %s\n", done, s.peak())
	}
	return nil
}

func listing(b *bench) error {
	var servers []*server
	for _, n := range []int{10_000, 100_000} {
		own := *b
		own.home = filepath.Join(b.dir, fmt.Sprint(n))
		if err := fillRecord(own.home, n); err != nil {
			return err
		}
		s, err := own.serve("--pool", "0")
		if err != nil {
			return err
		}
		defer s.stop()
		servers = append(servers, s)
	}
	for _, route := range []string{"GET /v1/runs", "GET /v1/runs?status=error", "GET /v1/runs?caller=local&profile=strict"} {
		lister := func(name string, s *server) entrant {
			return entrant{name: name, run: func() error { _, err := s.call(route, "", `"next"`); return err }}
		}
		if _, err := b.compare(route, lister("10,000 records", servers[0]), lister("100,000 records", servers[1])); err != nil {
			return err
		}
	}
	return nil
}

// fillRecord writes n finished runs. Only the oldest hundred are errors under
// strict, so a filter that scanned would have to pass all the rest.
func fillRecord(home string, n int) error {
	ctx := context.Background()
	s, err := store.Open(ctx, store.Options{Home: home, Server: true})
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Write(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			run := &store.Run{Caller: store.Caller{ID: "local"}, Profile: "standard", Request: &store.RunInputs{Code: answer, Policy: sandbox.Standard()}}
			run.ID, run.Status = store.NewID("run"), sandbox.StatusOK
			if i < 100 {
				run.Profile, run.Status = "strict", sandbox.StatusError
			}
			err = tx.SaveRun(ctx, run, "bench")
		}
		return err
	})
}
