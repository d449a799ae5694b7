//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

func init() { onRequest["soak"] = soak }

var soakRuns = flag.Int64("runs", 20_000, "the soak's accepted runs")

// The limits bound what the worst program can take.
const soakConfiguration = `[record]
database = %q
[server]
max_sandboxes = 2
memory_budget = "2g"
queue = 16
pool = 2
[profiles.standard]
memory = "128m"
scratch = "8m"
pids = 32
timeout = "20s"
stdout = "64k"
`

// keeper is the server that holds the kept sandboxes. Callers use those before it,
// so that its cheap runs do not wait behind the dear ones.
const keeper = 3

// fleet is four servers on a PostgreSQL of their own, and what their callers have seen.
type fleet struct {
	*bench
	postgres string
	servers  [keeper + 1]atomic.Pointer[server]
	// started holds the process ID of every server that there has been.
	started  []int
	accepted atomic.Int64
	// seen maps the ID of each accepted run to the status that its caller got.
	seen sync.Map
	// samples are of the first server, which is never killed.
	samples []sample
}

// soak needs root and Debian's postgresql, as the tests' database does.
func soak(b *bench) (err error) {
	f := &fleet{bench: b}
	if f.postgres, err = os.MkdirTemp("", "glovebox-soak-"); err != nil {
		return err
	}
	defer os.RemoveAll(f.postgres)
	defer f.database("stop") //nolint:errcheck // it may not have started
	text := fmt.Sprintf(soakConfiguration, "postgres://postgres@/postgres?host="+f.postgres)
	if err := cmp.Or(f.database("start"), os.WriteFile(filepath.Join(b.home, "glovebox.toml"), []byte(text), 0o600)); err != nil {
		return err
	}
	stop := sync.OnceFunc(f.stop)
	defer stop()
	for i := range f.servers {
		if err := f.start(i); err != nil {
			return err
		}
	}
	callers, err := f.callers()
	if err != nil {
		return err
	}
	began := time.Now()
	if err := f.load(callers); err != nil {
		return err
	}
	fmt.Printf("\n%d runs in %s on four servers\n", f.accepted.Load(), time.Since(began).Round(time.Second))
	failures := errors.Join(checkService(callers), f.checkRecord(), f.checkGrowth())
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
	s, err := f.serve()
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

// load keeps the callers going until enough runs have been accepted and every fault has passed.
func (f *fleet) load(callers []*caller) error {
	running, cancel := context.WithTimeout(context.Background(), 2*time.Minute+time.Duration(*soakRuns)*100*time.Millisecond)
	defer cancel()
	all, ctx := errgroup.WithContext(running)
	for _, c := range callers {
		for range c.connections {
			all.Go(func() error { return c.call(ctx, f) })
		}
	}
	all.Go(func() error {
		defer cancel()
		return f.faults(ctx)
	})
	return all.Wait()
}

// faults takes a sample after each twentieth of the runs, and now and then breaks something.
func (f *fleet) faults(ctx context.Context) (err error) {
	for step := int64(1); step <= 20 && err == nil; step++ {
		for f.accepted.Load() < *soakRuns*step/20 {
			if time.Sleep(50 * time.Millisecond); ctx.Err() != nil {
				return fmt.Errorf("stopped after %d runs: %w", f.accepted.Load(), ctx.Err())
			}
		}
		f.samples = append(f.samples, sampleOf(f.servers[0].Load()))
		switch step {
		case 3, 9, 15:
			i := 1 + int(step/6)%2
			fmt.Printf("after %d runs: killing server %d\n", f.accepted.Load(), i)
			victim := f.servers[i].Load().cmd
			_, _ = victim.Process.Kill(), victim.Wait()
			err = f.start(i)
		case 6, 12:
			fmt.Printf("after %d runs: restarting the database\n", f.accepted.Load())
			err = f.database("stop")
			time.Sleep(2 * time.Second)
			err = cmp.Or(err, f.database("start"))
		}
	}
	return err
}

func (f *fleet) callers() ([]*caller, error) {
	callers := soakCallers()
	for _, c := range callers {
		token, err := f.command(f.binary, "token", "create", c.name, "--role", "run").Output()
		if err != nil {
			return nil, err
		}
		if c.token = strings.TrimSpace(string(token)); c.kept {
			c.path = "/v1/sandboxes"
			status, created := (&caller{path: c.path, token: c.token}).send(f.servers[keeper].Load())
			if status != http.StatusCreated {
				return nil, fmt.Errorf("create a kept sandbox: %d %s", status, created.Detail)
			}
			c.path += "/" + created.ID + "/runs"
		}
	}
	return callers, nil
}
