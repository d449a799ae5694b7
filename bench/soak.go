//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox/glovebox/internal/record/store"
)

func init() { onRequest["soak"] = soak }

var (
	soakOperations = flag.Int64("operations", 50_000, "how many operations the soak's callers must have had accepted")
	soakSQLite     = flag.Bool("sqlite", false, "soak on SQLite rather than PostgreSQL")
)

// The limits bound what the worst program can take. Retention is off, so that every run can be looked for at the end.
const soakConfiguration = `[record]
database = %q
max_size = "0"
[server]
max_sandboxes = 4
memory_budget = "3g"
queue = 16
backlog = 400
[kept]
reserve = "64m"
[profiles.standard]
memory = "128m"
scratch = "32m"
pids = 32
timeout = "20s"
stdout = "64k"
[profiles.asking]
extends = "standard"
ask = ["POST %s"]
`

// fleet is two servers on one small disk and one store, and what their callers have seen.
type fleet struct {
	*bench
	postgres string
	// The first server is never killed. It has the samples, and most callers. The second has the persistent sandboxes.
	servers [2]atomic.Pointer[server]
	samples []sample
	// started holds the process ID of every server that there has been.
	started  []int
	accepted atomic.Int64
	// host stands in for an outside service.
	host *httptest.Server
	// seen maps the ID of each accepted run or workflow run to the status that its caller
	// got, and received maps the body of each request that the host has had to how often.
	seen, received sync.Map
}

// soak needs root and, but for -sqlite, Debian's postgresql, as the tests' database does.
func soak(b *bench) (err error) {
	f := &fleet{bench: b}
	if err := syscall.Mount("tmpfs", b.home, "tmpfs", 0, "size=3g,mode=700"); err != nil {
		return fmt.Errorf("mount a disk to fill: %w", err)
	}
	defer syscall.Unmount(b.home, syscall.MNT_DETACH) //nolint:errcheck // nothing is left to do about it
	f.host = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		count, _ := f.received.LoadOrStore(string(body), new(atomic.Int64))
		count.(*atomic.Int64).Add(1)
	}))
	defer f.host.Close()
	database := ""
	if !*soakSQLite {
		if f.postgres, err = os.MkdirTemp("", "glovebox-soak-"); err != nil {
			return err
		}
		defer os.RemoveAll(f.postgres)
		defer f.database("stop") //nolint:errcheck // it may not have started
		database, err = "postgres://postgres@/postgres?host="+f.postgres, f.database("start")
	}
	text := fmt.Sprintf(soakConfiguration, database, f.host.Listener.Addr())
	if err := cmp.Or(err, os.WriteFile(filepath.Join(b.home, "glovebox.toml"), []byte(text), 0o600)); err != nil {
		return err
	}
	stop := sync.OnceFunc(f.stop)
	defer stop()
	if err := cmp.Or(f.start(0), f.start(1)); err != nil {
		return err
	}
	callers, err := f.callers()
	if err != nil {
		return err
	}

	reviewing, stopReviewing := context.WithCancel(context.Background())
	defer stopReviewing()
	go f.review(reviewing)
	for _, c := range callers {
		if err := c.timeAlone(f); err != nil {
			return err
		}
	}
	began := time.Now()
	if err := f.load(callers); err != nil {
		return err
	}
	fmt.Printf("\n%d operations in %s\n", f.accepted.Load(), time.Since(began).Round(time.Second))
	failures := errors.Join(checkService(callers), f.checkSettled(), f.checkRecord(), f.checkEffects(callers), f.checkGrowth())
	stop()
	return errors.Join(failures, f.checkLeaks(), f.checkChain())
}

func (f *fleet) database(verb string) error {
	if out, err := exec.Command("bash", "-c", `. .ci/postgres && "$0"_postgres "$1"`, verb, f.postgres).CombinedOutput(); err != nil {
		return fmt.Errorf("%s PostgreSQL: %w: %s", verb, err, out)
	}
	return nil
}

func (f *fleet) start(i int) error {
	s, err := f.serve("--pool", []string{"4", "0"}[i])
	if err == nil {
		f.servers[i].Store(s)
		f.started = append(f.started, s.cmd.Process.Pid)
	}
	return err
}

func (f *fleet) stop() {
	for i := range f.servers {
		if s := f.servers[i].Load(); s != nil {
			s.stop()
		}
	}
}

// review approves every question until ctx ends, but for those about a request that a crash cut off.
func (f *fleet) review(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		var open struct{ Approvals []store.Approval }
		s := f.servers[0].Load()
		text, _ := s.call("GET /v1/approvals", "", "") // after a fault it looks again
		_ = json.Unmarshal([]byte(text), &open)
		for _, a := range open.Approvals {
			_, _ = s.call("POST /v1/approvals/"+a.ID+cmp.Or(map[string]string{"interrupted": "/refuse"}[a.Kind], "/approve"), "", "")
		}
	}
}

// load keeps the callers going until enough operations have been accepted and every fault has passed.
func (f *fleet) load(callers []*caller) error {
	running, cancel := context.WithTimeout(context.Background(), 2*time.Minute+time.Duration(*soakOperations)*50*time.Millisecond)
	defer cancel()
	all, ctx := errgroup.WithContext(running)
	for _, c := range callers {
		for range max(c.connections, 1) {
			all.Go(func() error { return c.keepCalling(ctx, f) })
		}
	}
	all.Go(func() error {
		defer cancel()
		return f.faults(ctx)
	})
	return all.Wait()
}

// faults takes a sample after each twentieth of the operations, and now and then breaks something.
func (f *fleet) faults(ctx context.Context) (err error) {
	for step := int64(1); step <= 20 && err == nil; step++ {
		for f.accepted.Load() < *soakOperations*step/20 {
			if time.Sleep(50 * time.Millisecond); ctx.Err() != nil {
				return fmt.Errorf("stopped after %d operations: %w", f.accepted.Load(), ctx.Err())
			}
		}
		f.samples = append(f.samples, sampleOf(f.servers[0].Load()))
		say := func(what string) { fmt.Printf("after %d operations: %s\n", f.accepted.Load(), what) }
		switch {
		case step%6 == 3:
			say("killing the second server")
			victim := f.servers[1].Load().cmd
			_, _ = victim.Process.Kill(), victim.Wait()
			err = f.start(1)
		case step%6 == 5:
			say("filling the disk")
			err = f.fillDisk()
		case step%12 == 7 && !*soakSQLite:
			say("restarting the database")
			err = f.database("stop")
			time.Sleep(2 * time.Second)
			err = cmp.Or(err, f.database("start"))
		}
	}
	return err
}

// fillDisk keeps the disk full for three seconds, as another program might.
func (f *fleet) fillDisk() error {
	filler, err := os.Create(filepath.Join(f.home, "filler"))
	if err != nil {
		return err
	}
	block, until := make([]byte, 1<<20), time.Now().Add(time.Minute)
	for time.Now().Before(until) {
		if _, err := filler.Write(block); err != nil {
			until = slices.MinFunc([]time.Time{until, time.Now().Add(3 * time.Second)}, time.Time.Compare)
			time.Sleep(10 * time.Millisecond)
		}
	}
	return errors.Join(filler.Close(), os.Remove(filler.Name()))
}
