//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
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
	fmt.Printf("%-8s %8s %12s %12s %9s %9s\n", "caller", "served", "turned away", "met a fault", "p50 ms", "p99 ms")
	for _, c := range callers {
		if len(c.times) == 0 {
			failures = errors.Join(failures, fmt.Errorf("%s was never served", c.name))
			continue
		}
		fmt.Printf("%-8s %8d %12d %12d %9.0f %9.0f\n", c.name, len(c.times), c.turnedAway, c.faulted, ms(percentile(c.times, 50)), ms(percentile(c.times, 99)))
		if c.polite && c.turnedAway > 0 || c.name == "greedy" && c.turnedAway == 0 {
			failures = errors.Join(failures, fmt.Errorf("%s was turned away %d times", c.name, c.turnedAway))
		}
	}
	return failures
}

// checkRecord waits for all runs to end, and finds there each one that a caller was told of.
func (f *fleet) checkRecord() error {
	s := f.servers[0].Load()
	for _, open := range []string{"queued", "running"} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
			if _, err := s.call("GET /v1/runs?status="+open, "", `"runs":[]`); err == nil {
				break
			} else if time.Now().After(deadline) {
				return fmt.Errorf("runs are left open: %w", err)
			}
		}
	}
	recorded, counts := map[string]string{}, map[string]int{}
	for route := "GET /v1/runs?limit=200"; route != ""; {
		var page struct {
			Runs []store.RunSummary
			Next string
		}
		text, err := s.call(route, "", "")
		if err := errors.Join(err, json.Unmarshal([]byte(text), &page)); err != nil {
			return err
		}
		for _, run := range page.Runs {
			recorded[run.ID] = string(run.Status)
			counts[string(run.Status)]++
		}
		if route = ""; page.Next != "" {
			route = "GET /v1/runs?limit=200&cursor=" + page.Next
		}
	}
	fmt.Println("in the record:", counts)
	for id, told := range f.seen.Range {
		if is := recorded[id.(string)]; is != told && (told != "queued" || is != "ok" && is != "interrupted") {
			return fmt.Errorf("%s was answered as %s, and the record has %q", id, told, is)
		}
	}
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
