//go:build linux

// Package cgroup limits and measures a sandbox's processes, on cgroup v1 and
// v2. Groups are made below this process's own, or in a systemd scope, so that
// limits set on Glovebox as a whole still hold.
package cgroup

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

const cpuPeriod = 100_000 // microseconds

// Group is one sandbox's cgroup.
type Group struct {
	home *home
	name string
	// dirs maps a controller to the group's folder. Several may share one.
	dirs map[string]string

	mu   sync.Mutex
	peak int64
}

type setting struct{ file, value string }

// newGroup makes a group that enforces the limits, or refuses.
func newGroup(limits engine.Limits, freezable bool) (*Group, error) {
	home, err := findHome()
	if err != nil {
		return nil, err
	}
	g := &Group{home: home, name: home.newName(), dirs: map[string]string{}}
	if err := g.create(limits, freezable); err != nil {
		return nil, errors.Join(err, g.Destroy())
	}
	return g, nil
}

func (g *Group) create(limits engine.Limits, freezable bool) error {
	for controller, parent := range g.home.dirs {
		if controller == "freezer" && !freezable {
			continue
		}
		dir := filepath.Join(parent, g.name)
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
			return g.home.refuse(err)
		}
		g.dirs[controller] = dir
	}
	if freezable && g.dirs["freezer"] == "" {
		return &spec.RefusedError{Cause: "this host has no freezer cgroup, which a kept sandbox needs", Fix: "mount it, or boot with cgroup v2"}
	}

	memory := strconv.FormatInt(limits.Memory, 10)
	swap := setting{"memory.swap.max", "0"}
	settings := []setting{{"pids.max", strconv.Itoa(limits.Processes)}}
	if g.home.unified {
		settings = append(settings, setting{"memory.max", memory})
	} else {
		swap = setting{"memory.memsw.limit_in_bytes", memory}
		settings = append(settings, setting{"memory.limit_in_bytes", memory})
	}
	if err := g.limit(append(settings, g.cpuQuota(limits.CPUs))...); err != nil {
		return err
	}
	if limits.LowPriority {
		weight := map[bool]setting{true: {"cpu.weight", "10"}, false: {"cpu.shares", strconv.Itoa(engine.LowPriorityShares)}}[g.home.unified]
		_ = g.set(weight.file, weight.value) // it is a courtesy to others, and no limit
	}
	if err := g.set(swap.file, swap.value); err != nil && hostHasSwap() {
		return &spec.RefusedError{Cause: "this host has swap and its kernel does not account for it, so the memory limit would not hold",
			Fix: "boot with swapaccount=1, or run swapoff -a"}
	}
	return nil
}

func (g *Group) limit(settings ...setting) error {
	for _, s := range settings {
		if err := g.set(s.file, s.value); err != nil {
			return &spec.RefusedError{Cause: fmt.Sprintf("the kernel refused the limit %s=%s (%v)", s.file, s.value, errors.Unwrap(err)),
				Fix: "ask for no more than Glovebox itself is allowed"}
		}
	}
	return nil
}

func (g *Group) cpuQuota(cpus float64) setting {
	quota := strconv.Itoa(int(cpus * cpuPeriod))
	if g.home.unified {
		if math.IsInf(cpus, 1) { // inside a virtual machine, whose host has the limit
			quota = "max"
		}
		return setting{"cpu.max", quota + " " + strconv.Itoa(cpuPeriod)}
	}
	return setting{"cpu.cfs_quota_us", quota}
}

// SetCPUs changes that limit.
func (g *Group) SetCPUs(cpus float64) error { return g.limit(g.cpuQuota(cpus)) }

func hostHasSwap() bool {
	var info unix.Sysinfo_t
	return unix.Sysinfo(&info) != nil || info.Totalswap > 0
}

// path finds a control file by the controller that its name starts with.
func (g *Group) path(file string) string {
	controller, _, _ := strings.Cut(file, ".")
	if g.home.unified {
		controller = "memory"
	}
	return g.dirs[controller] + "/" + file
}

func (g *Group) set(file, value string) error { return write(g.path(file), value) }

// number reads a file that holds one number or, given a key, lines of "key number".
func (g *Group) number(file, key string) (int64, error) {
	text, err := read(g.path(file))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(text)
	at := slices.Index(fields, key) + 1
	if at >= len(fields) || key != "" && at == 0 {
		return 0, fmt.Errorf("%s has no %q", file, key)
	}
	return strconv.ParseInt(fields[at], 10, 64)
}

// Usage reports what the kernel has counted.
func (g *Group) Usage() (engine.Usage, error) {
	var failure error
	number := func(file, key string) int64 {
		n, err := g.number(file, key)
		failure = errors.Join(failure, err)
		return n
	}
	usage := engine.Usage{ForksRefused: number("pids.events", "max")}
	if !g.home.unified {
		usage.CPUNanos = number("cpuacct.usage", "")
		usage.OOMKills = number("memory.oom_control", "oom_kill")
		usage.PeakMemory = number("memory.max_usage_in_bytes", "")
		return usage, failure
	}
	usage.CPUNanos = number("cpu.stat", "usage_usec") * 1000
	usage.OOMKills = number("memory.events", "oom_kill")
	peak, err := g.number("memory.peak", "")
	if err != nil { // before Linux 5.19, the highest sample has to do
		peak = number("memory.current", "")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.peak = max(g.peak, peak)
	usage.PeakMemory = g.peak
	return usage, failure
}

// Memory implements engine.MemoryMeter.
func (g *Group) Memory() (engine.Memory, error) {
	file := "memory.usage_in_bytes"
	if g.home.unified {
		file = "memory.current"
	}
	total, err := g.number(file, "")
	if err != nil {
		return engine.Memory{}, err
	}
	text, err := read(g.path("memory.stat"))
	stat := map[string]uint64{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		stat[key], _ = strconv.ParseUint(value, 10, 63)
	}
	return engine.MemoryFrom(total, stat), err
}

// WatchKills calls killed after kills for memory, until the group has gone. It needs cgroup v2.
func (g *Group) WatchKills(killed func()) {
	fd, err := unix.Open(g.path("memory.events"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	for known := int64(0); err == nil; {
		_, err = unix.Pread(fd, make([]byte, 256), 0) // after which the poll waits for the next change
		if kills, _ := g.number("memory.events", "oom_kill"); kills > known {
			known = kills
			killed()
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLPRI}}, -1)
		time.Sleep(50 * time.Millisecond) // in a group that stays at its limit, each reclaim is a change
	}
}

// Freeze stops every process in the group.
func (g *Group) Freeze() error {
	if g.home.unified {
		return g.set("cgroup.freeze", "1")
	}
	return g.set("freezer.state", "FROZEN")
}

// Thaw lets them go on.
func (g *Group) Thaw() error {
	if g.home.unified {
		return g.set("cgroup.freeze", "0")
	}
	if g.dirs["freezer"] == "" {
		return nil
	}
	return g.set("freezer.state", "THAWED")
}

// Destroy kills what is left in the group and removes it.
func (g *Group) Destroy() error { return g.remove(10*time.Second, g.kill) }

func (g *Group) kill() {
	if g.home.unified && g.set("cgroup.kill", "1") == nil {
		return
	}
	for _, pid := range g.Processes() {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

func (g *Group) remove(timeout time.Duration, whileBusy func()) error {
	deadline := time.Now().Add(timeout)
	for _, dir := range g.dirs {
		for pause := 200 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
			err := unix.Rmdir(dir)
			if err == nil || errors.Is(err, unix.ENOENT) {
				break
			}
			if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
				return fmt.Errorf("removing cgroup %s: %w", dir, err)
			}
			whileBusy()
			_ = g.Thaw() // the v1 freezer holds SIGKILL back
			time.Sleep(pause)
		}
	}
	return nil
}

// read and write leave out what package os adds, a stat and a turn at the
// poller, since a run touches some thirty of these files.
func read(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var buffer [4096]byte
	n, err := unix.Read(fd, buffer[:])
	if err != nil {
		return "", &os.PathError{Op: "read", Path: path, Err: err}
	}
	return string(buffer[:n]), nil
}

func write(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		unix.Close(fd)
	}
	if err != nil {
		return &os.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}
