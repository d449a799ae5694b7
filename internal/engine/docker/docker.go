// Package docker runs sandboxes as containers, through the Engine API of Docker
// or Podman. The daemon may be in a virtual machine or on another host, so no
// path of this machine is ever handed to it.
package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"
	"golang.org/x/sync/singleflight"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

// requestTimeout bounds each request that a healthy daemon answers at once.
const requestTimeout = 30 * time.Second

// Daemon is a connection to a daemon. It is safe for concurrent use.
type Daemon struct {
	api *client.Client

	mu   sync.Mutex
	info *system.Info // of the last check that passed

	copies   singleflight.Group // of layers, by digest
	sweep    sync.Once
	sweeping sync.WaitGroup
	hasCopy  bool // under mu
}

// Connect finds the daemon as Docker's own client would. It sends nothing yet.
func Connect() (*Daemon, error) {
	options, err := locate()
	if err != nil {
		return nil, err
	}
	api, err := client.New(options...)
	if err != nil {
		return nil, &spec.RefusedError{Cause: "find the Docker daemon: " + err.Error(), Fix: "correct DOCKER_HOST or the Docker context"}
	}
	if strings.HasPrefix(api.DaemonHost(), "ssh:") {
		return nil, &spec.RefusedError{
			Cause: "the Docker daemon at " + api.DaemonHost() + " needs ssh, which Glovebox does not start",
			Fix:   "forward its socket with `ssh -L`, and set DOCKER_HOST to the local end",
		}
	}
	return &Daemon{api: api}, nil
}

// Engine returns the engine that starts containers under the named OCI runtime,
// or under the daemon's default. Engines for the same runtime are equal.
func (d *Daemon) Engine(runtime string) engine.Engine { return runtimeEngine{d, runtime} }

type runtimeEngine struct {
	*Daemon
	runtime string
}

// Close waits for the sweep, and drops the copies of layers that are gone.
func (d *Daemon) Close() error {
	d.sweeping.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hasCopy {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		d.sweepVolumes(ctx)
	}
	return d.api.Close()
}

// SeparateKernel says whether the runtime's name is one of gVisor's or of Kata's,
// such as runsc, runsc-kvm, kata-runtime or io.containerd.kata.v2.
func SeparateKernel(runtime string) bool { return IsGVisor(runtime) || hasWord(runtime, "kata") }

// IsGVisor says whether the runtime's name is one of gVisor's.
func IsGVisor(runtime string) bool { return hasWord(runtime, "runsc") || hasWord(runtime, "gvisor") }

func hasWord(name, word string) bool {
	return slices.Contains(strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("-_.", r) }), word)
}

// check refuses a daemon that would start a container without one of the walls.
func (d *Daemon) check(ctx context.Context) (*system.Info, error) {
	d.mu.Lock()
	known := d.info
	d.mu.Unlock()
	if known != nil {
		return known, nil
	}
	answer, err := d.api.Info(ctx, client.InfoOptions{})
	if err == nil && isPodman(&answer.Info) {
		err = d.noteRootless(ctx, &answer.Info)
	}
	if err != nil {
		return nil, d.explain("say what it can do", err)
	}
	if err := capable(answer.Info); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.info = &answer.Info
	return d.info, nil
}

const delegate = "enable that cgroup controller on its host; a rootless daemon needs cgroup v2 and `Delegate=cpu memory pids` for user@.service"

// rootless is among such a daemon's security options.
const rootless = "name=rootless"

func capable(info system.Info) error {
	canFilter := slices.ContainsFunc(info.SecurityOptions, func(option string) bool { return strings.HasPrefix(option, "name=seccomp") })
	// Podman looks for CPU quotas only where cgroup v1 has them. On v2 its
	// runtime fails the start if it cannot set one.
	podmanV2 := isPodman(&info) && info.CgroupVersion == "2"
	// Without these, rootless Podman accepts limits, may even show them, and sets none.
	delegated := !slices.Contains(info.SecurityOptions, rootless) || info.CgroupVersion == "2" && info.CgroupDriver == "systemd"
	for _, need := range []struct {
		met       bool
		what, fix string
	}{
		{info.OSType == "linux", "run Linux containers", "switch it to Linux containers"},
		{delegated, "set limits while it is rootless", "give it cgroup v2 and the systemd cgroup driver, or run it as root"},
		{info.MemoryLimit, "limit memory", delegate},
		{info.SwapLimit, "keep a container out of swap", "boot its host with swapaccount=1"},
		{info.CPUCfsQuota || podmanV2, "limit CPU time", delegate},
		{info.PidsLimit, "limit processes", delegate},
		{canFilter, "filter system calls", "use a daemon and a kernel that were built with seccomp"},
	} {
		if !need.met {
			return &spec.RefusedError{Cause: "the Docker daemon cannot " + need.what, Fix: need.fix}
		}
	}
	return nil
}

// explain words the failure of a request.
func (d *Daemon) explain(action string, err error) error {
	switch {
	case strings.Contains(err.Error(), "permission denied while trying to connect"): // the client drops the errno
		return &spec.RefusedError{
			Cause: "this user may not use the Docker daemon at " + d.api.DaemonHost(),
			Fix:   "use a rootless daemon, or join the docker group, which amounts to root on that host",
		}
	case errors.Is(err, context.DeadlineExceeded):
		return &spec.RefusedError{Cause: fmt.Sprintf("the Docker daemon at %s was asked to %s and did not answer", d.api.DaemonHost(), action), Fix: "restart it"}
	case client.IsErrConnectionFailed(err) && strings.Contains(err.Error(), "tls: "):
		_, why, _ := strings.Cut(words(err), "tls: ")
		return &spec.RefusedError{
			Cause: fmt.Sprintf("TLS to the Docker daemon at %s failed (%s)", d.api.DaemonHost(), why),
			Fix:   "check ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH or in the context",
		}
	case client.IsErrConnectionFailed(err):
		return &spec.RefusedError{
			Cause: "no Docker daemon answers at " + d.api.DaemonHost(),
			Fix:   "start Docker or Podman's socket, or set DOCKER_HOST to one that runs",
		}
	}
	return fmt.Errorf("the Docker daemon at %s: %s: %w", d.api.DaemonHost(), action, err)
}

// words returns what the daemon said, on one line.
func words(err error) string {
	return strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "Error response from daemon: ")), " ")
}
