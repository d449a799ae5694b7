//go:build linux && amd64

package microvm

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
	"github.com/glovebox/glovebox/internal/engine/microvm/inside"
	"github.com/glovebox/glovebox/internal/engine/microvm/vsock"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/spec"
)

// How long the machine gets for its last words, for its counters after a kill, and to write its disk out.
const consoleWait, catchUpWait, flushWait = 250 * time.Millisecond, 2 * time.Second, 20 * time.Second

// machine is an engine.Box. The Box in it is QEMU's, whose standard streams are the console.
type machine struct {
	*cgroup.Box
	engine  *Engine
	launch  engine.Spec
	kernel  string
	stream  *vsock.Device
	console *console

	// booted is closed when the sandbox inside has started, or never will. Then bootErr and timedOut may say why not.
	booted   chan struct{}
	bootErr  error
	timedOut bool
	frozen   atomic.Bool
	destroy  func() error
}

func (m *machine) boot(order *inside.Order) {
	m.console, m.booted, m.destroy = newConsole(m.Box), make(chan struct{}), sync.OnceValue(m.end)
	go func() {
		select {
		case <-m.stream.Connected():
			order.Now = time.Now()
			_ = order.Write(m.stream) // which fails only if the stream has ended
		case <-m.stream.Ended():
		}
	}()
	go func() {
		defer close(m.booted)
		select {
		case <-m.console.up: // no code can run before the first Write
			if m.bootErr = m.SetCPUs(m.launch.Limits.CPUs); m.bootErr == nil {
				return
			}
		case <-time.After(m.engine.bootTimeout):
			m.timedOut = true
		case <-m.stream.Ended():
			return
		}
		m.stream.Close()
	}()
}

func (m *machine) Read(p []byte) (int, error) { return m.stream.Read(p) }

func (m *machine) Write(p []byte) (int, error) {
	<-m.booted
	return m.stream.Write(p)
}

// Usage has the processor's time from QEMU's cgroup. The rest is what the cgroup inside has counted.
func (m *machine) Usage() (engine.Usage, error) {
	m.refresh(inside.Count)
	return m.Reported()
}

// Reported implements engine.Remote.
func (m *machine) Reported() (engine.Usage, error) {
	counts := m.console.latest()
	usage, err := m.Box.Usage()
	usage.OOMKills, usage.ForksRefused, usage.PeakMemory = usage.OOMKills+counts.OOMKills, counts.ForksRefused, min(usage.PeakMemory, counts.PeakMemory)
	return usage, err
}

// Memory implements engine.MemoryMeter.
func (m *machine) Memory() (engine.Memory, error) {
	m.refresh(inside.Measure)
	return m.console.latest().Memory, nil
}

func (m *machine) refresh(question byte) {
	if !m.frozen.Load() {
		m.console.refresh(question, m.engine.answerWait)
	}
}

// CatchUp implements engine.Lagging.
func (m *machine) CatchUp(known int64) {
	if m.console.latest().OOMKills <= known && !m.frozen.Load() {
		m.console.ask(inside.Count, catchUpWait)
	}
}

// Processes implements engine.DiskBox. The deleted files that QEMU holds are retired images, and no part of the disk.
func (m *machine) Processes() []int { return nil }

// Frozen implements engine.DiskBox. Before Linux 6.13 a thread of KVM's keeps a cgroup from ever saying that it is.
func (m *machine) Frozen() bool { return m.frozen.Load() }

// flush has a machine that is up stop its sandbox and write its disk out.
func (m *machine) flush() error {
	if isClosed(m.console.up) && !m.frozen.Load() && !m.console.ask(inside.Freeze, flushWait) {
		return fmt.Errorf("the machine ended, or took over %s, before it had written its disk out, so the last changes may be lost", flushWait)
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Freeze has the machine stop its sandbox first. Otherwise its scheduler would count all of the time as one
// process's turn, and its disk would not be whole, should QEMU be killed meanwhile.
func (m *machine) Freeze() error {
	if m.launch.Disk == nil {
		m.console.ask(inside.Freeze, m.engine.answerWait)
	} else if err := m.flush(); err != nil {
		return err
	}
	m.frozen.Store(true)
	return m.Box.Freeze()
}

// Thaw implements engine.Box.
func (m *machine) Thaw() error {
	err := m.Box.Thaw()
	if m.frozen.Swap(false) {
		m.console.ask(inside.Thaw, 0)
	}
	return err
}

// Failure implements engine.Box.
func (m *machine) Failure() error {
	if <-m.booted; m.bootErr != nil {
		return m.bootErr
	}
	select { // the console can be read later than the end of the stream
	case <-m.console.up:
	case <-m.console.ended:
	case <-time.After(consoleWait):
	}
	if m.console.ask(inside.Count, catchUpWait); m.console.latest().NoProgram {
		return engine.NoProgram(m.launch)
	}
	failure := m.Box.Failure()
	exit, ok := errors.AsType[*native.ExitError](failure)
	if !ok {
		return failure // of QEMU's own sandbox
	}
	what := "stopped before the sandbox was up"
	if m.timedOut {
		what = fmt.Sprintf("did not boot within %.0f s", m.engine.bootTimeout.Seconds())
	} else if isClosed(m.stream.Connected()) {
		return fmt.Errorf("the machine booted, and its sandbox did not start; %s", m.lastWords())
	}
	if exit.Said != "" {
		what += fmt.Sprintf(" (%.300s)", exit.Said)
	}
	return &spec.RefusedError{
		Cause: fmt.Sprintf("the kernel %s %s; %s", m.kernel, what, m.lastWords()),
		Fix:   "set microvm.kernel to one that boots on QEMU's microvm machine, such as Debian's linux-image-cloud-amd64",
	}
}

func (m *machine) lastWords() string {
	select {
	case <-m.console.ended:
	case <-time.After(consoleWait):
	}
	if fault := m.stream.Fault(); fault != nil {
		return fault.Error()
	}
	return "its console ends with: " + m.console.String()
}

// Crash implements engine.Crasher.
func (m *machine) Crash() string {
	if words := m.lastWords(); m.stream.Fault() != nil || strings.Contains(words, "Kernel panic") {
		return "its machine crashed; " + words
	}
	return ""
}

// Destroy implements engine.Box.
func (m *machine) Destroy() error { return m.destroy() }

func (m *machine) end() (err error) {
	if m.launch.Disk != nil {
		err = m.flush()
	}
	defer m.stream.Close()
	return errors.Join(err, m.Box.Destroy())
}
