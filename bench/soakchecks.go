//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// sample is a server's resident kilobytes, descriptors and goroutines.
type sample [3]int

func sampleOf(s *server) sample {
	after := func(text, label string) (n int) {
		_, rest, _ := strings.Cut(text, "\n"+label)
		_, _ = fmt.Sscan(rest, &n) // checkGrowth minds a zero
		return n
	}
	proc := fmt.Sprint("/proc/", s.cmd.Process.Pid)
	status, _ := os.ReadFile(proc + "/status")
	descriptors, _ := os.ReadDir(proc + "/fd")
	metrics, _ := s.call("GET /metrics", "", "")
	return sample{after(string(status), "RssAnon:"), len(descriptors), after(metrics, "go_goroutines")}
}

// checkGrowth compares the median of the second quarter, when all is warm, with that of the last.
func (f *fleet) checkGrowth() (failures error) {
	for i, name := range []string{"resident kB", "descriptors", "goroutines"} {
		median := func(samples []sample) int {
			return slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return a[i] - b[i] })[len(samples)/2][i]
		}
		early, late := median(f.samples[5:10]), median(f.samples[15:])
		fmt.Printf("%-12s of the server that lasted: %d early, %d late\n", name, early, late)
		if late == 0 || late > early*5/4+40 {
			failures = errors.Join(failures, fmt.Errorf("%s went from %d to %d", name, early, late))
		}
	}
	return failures
}

func checkService(callers []*caller) (failures error) {
	fmt.Printf("%-14s %7s %12s %12s %9s %9s %9s %6s\n", "caller", "served", "turned away", "met a fault", "p50 ms", "p99 ms", "idle p50", "ratio")
	for _, c := range callers {
		if len(c.times) == 0 {
			failures = errors.Join(failures, fmt.Errorf("%s was never served", c.name))
			continue
		}
		median := ms(percentile(c.times, 50))
		fmt.Printf("%-14s %7d %12d %12d %9.1f %9.0f", c.name, len(c.times), c.turnedAway, c.faulted, median, ms(percentile(c.times, 99)))
		if c.good {
			fmt.Printf(" %9.1f %6.2f", ms(percentile(c.alone, 50)), median/ms(percentile(c.alone, 50)))
		}
		if fmt.Println(); c.good && c.turnedAway > 0 || c.name == "greedy runs" && c.turnedAway == 0 {
			failures = errors.Join(failures, fmt.Errorf("%s was turned away %d times", c.name, c.turnedAway))
		}
	}
	return failures
}

// checkSettled waits until nothing is open, and no server has anything counted as in use.
func (f *fleet) checkSettled() error {
	for _, check := range [][2]string{
		{"GET /v1/flow-runs?status=running", `"runs":[]`}, {"GET /v1/flow-runs?status=pending", `"runs":[]`}, {"GET /v1/flow-runs?status=running", `"runs":[]`},
		{"GET /v1/runs?status=queued", `"runs":[]`}, {"GET /v1/runs?status=running", `"runs":[]`}, {"GET /v1/approvals", `"approvals":[]`},
		{"GET /metrics", "\nglovebox_sandboxes_running 0\n"}, {"GET /metrics", "\nglovebox_work_memory_reserved_bytes 0\n"}, {"GET /metrics", "\nglovebox_spooled_bytes 0\n"},
	} {
		for i := range f.servers {
			for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
				if _, err := f.servers[i].Load().call(check[0], "", check[1]); err == nil {
					break
				} else if time.Now().After(deadline) {
					return fmt.Errorf("something is left open: %w", err)
				}
			}
		}
	}
	if use, err := f.servers[0].Load().call("GET /v1/usage", "", ""); err != nil || regexp.MustCompile(`"waiting":[^0]`).MatchString(use) {
		return errors.Join(err, fmt.Errorf("an account still counts something as waiting: %s", use))
	}
	return nil
}

// recorded maps the ID of each run and workflow run to its status.
func (f *fleet) recorded() (map[string]string, error) {
	statuses := map[string]string{}
	for _, list := range []string{"GET /v1/runs?limit=1000", "GET /v1/flow-runs?limit=1000"} {
		for route := list; route != ""; {
			var page struct {
				Runs []struct{ ID, Status string }
				Next string
			}
			text, err := f.servers[0].Load().call(route, "", "")
			if err := errors.Join(err, json.Unmarshal([]byte(text), &page)); err != nil {
				return nil, err
			}
			for _, run := range page.Runs {
				statuses[run.ID] = run.Status
			}
			if route = ""; page.Next != "" {
				route = list + "&cursor=" + page.Next
			}
		}
	}
	return statuses, nil
}

// checkRecord finds each run and workflow run that a caller was told of, as it was told.
func (f *fleet) checkRecord() error {
	recorded, err := f.recorded()
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, status := range recorded {
		counts[status]++
	}
	fmt.Println("in the record:", counts)
	// One that had not ended may have met a fault since.
	mayBecome := map[any]string{"queued": "ok interrupted", "running": "success refused", "pending": "success refused"}
	for id, told := range f.seen.Range {
		if is := recorded[id.(string)]; told != "open" && is != told && !slices.Contains(strings.Fields(mayBecome[told]), is) {
			return fmt.Errorf("%s was answered as %s, and the record has %q", id, told, is)
		}
	}
	return nil
}

// checkEffects looks at what the outside service got, and at the persistent sandbox's
// file. Nothing may have happened twice, and all that the record calls done must have.
func (f *fleet) checkEffects(callers []*caller) error {
	recorded, err := f.recorded()
	if err != nil {
		return err
	}
	happened := map[string]int64{}
	for body, count := range f.received.Range {
		happened[body.(string)] = count.(*atomic.Int64).Load()
	}
	for _, c := range callers {
		if c.name == "persistent" {
			as := *f.servers[1].Load()
			as.token = c.token
			text, err := as.call("GET "+strings.Replace(c.path, "commands", "files/marks", 1), "", "")
			if err != nil {
				return err
			}
			for _, mark := range strings.Fields(text) {
				happened[mark]++
			}
		} else if c.name != "held" && c.name != "payment" {
			continue
		}
		for mark, id := range c.marks {
			if happened[mark] == 0 && (recorded[id] == "ok" || recorded[id] == "success") {
				return fmt.Errorf("%s of %s is %s, and its effect is lost", id, c.name, recorded[id])
			}
		}
	}
	for mark, n := range happened {
		if n > 1 {
			return fmt.Errorf("%s happened %d times", mark, n)
		}
	}
	fmt.Printf("effects: %d, none lost and none doubled\n", len(happened))
	return nil
}

// checkLeaks looks for cgroups, since a sandbox's processes and mounts cannot outlast its own.
func (f *fleet) checkLeaks() error {
	var left []string
	err := filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, err error) error {
		if err == nil && slices.ContainsFunc(f.started, func(pid int) bool { return strings.HasPrefix(entry.Name(), fmt.Sprintf("glovebox-%d-", pid)) }) {
			left = append(left, path)
		}
		return nil
	})
	if fmt.Printf("cgroups left by %d servers: %d\n", len(f.started), len(left)); len(left) > 0 {
		return fmt.Errorf("leaked: %v", left)
	}
	return err
}

func (f *fleet) checkChain() error {
	out, err := f.command(f.binary, "audit", "verify").CombinedOutput()
	fmt.Printf("the chain: %s", out)
	return err
}
