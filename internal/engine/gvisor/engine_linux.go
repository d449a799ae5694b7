package gvisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
	"github.com/glovebox/glovebox/internal/spec"
)

type runsc struct {
	program string
	dir     string // holds a bundle for each sandbox
	sweep   sync.Once
}

// New returns the engine, which keeps its bundles below Glovebox's home.
func New(home string) (engine.Engine, error) {
	program, err := exec.LookPath("runsc")
	if err != nil {
		return nil, &spec.RefusedError{
			Cause: "the gvisor engine needs runsc, which is not on the PATH",
			Fix:   "install it with `apt install runsc`, or as https://gvisor.dev/docs/user_guide/install/ says",
		}
	}
	dir, err := filepath.Abs(filepath.Join(home, "gvisor"))
	return &runsc{program: program, dir: dir}, err
}

// command names only flags that both Debian's runsc of 2022 and current releases have.
func (r *runsc) command(bundle string) *exec.Cmd {
	cmd := exec.Command(r.program,
		"--root", filepath.Join(bundle, "state"),
		"--network=none",                 // loopback, inside gVisor's own stack
		"--ignore-cgroups",               // runsc starts inside ours, so its helpers count too
		"--overlay2=none",                // nothing is written to the root, so it needs no file on the host
		"--file-access-mounts=exclusive", // the image does not change, so gVisor may cache it
		"--oci-seccomp",                  // older releases ignore the bundle's filter without it
	)
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the caller's terminal
	if os.Geteuid() == 0 {
		// Newer versions mount a namespace below --root, which must end with them.
		cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	} else {
		cmd.Args = append(cmd.Args, "--rootless")
	}
	// Unlike create and start, run has gVisor's processes killed when it dies, as it is when we do.
	cmd.Args = append(cmd.Args, "run", "--bundle", bundle, filepath.Base(bundle))
	return cmd
}

// Start implements engine.Engine.
func (r *runsc) Start(_ context.Context, launch engine.Spec) (engine.Box, error) {
	if launch.Disk != nil && os.Geteuid() != 0 {
		return nil, &spec.RefusedError{
			Cause: "the gvisor engine can give a sandbox a disk only as root, since runsc --rootless cannot make files that belong to the sandbox's user",
			Fix:   "use the native engine for a persistent sandbox or a project's folder, or run as root",
		}
	}
	r.sweep.Do(r.sweepBundles)
	bundle := filepath.Join(r.dir, "glovebox-"+strings.ToLower(rand.Text()[:16]))
	b := &box{lock: lockOn(bundle)}
	err := os.MkdirAll(bundle, 0o700)
	if err == nil {
		err = b.lock.Lock()
	}
	if err == nil {
		err = writeBundle(bundle, launch)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("write the bundle for runsc: %w", err), b.removeBundle())
	}
	onHost := launch
	onHost.Limits.Processes = HostProcesses(launch.Limits.Processes)
	explain := func(said string) error { return b.explain(launch, said) }
	b.Box, err = cgroup.Start(onHost, explain, withOverlays(bundle, launch.Disk, cgroup.Command(r.command(bundle))))
	if err != nil {
		return nil, errors.Join(err, b.removeBundle())
	}
	return b, nil
}

// sweepBundles removes the bundles of killed supervisors, which have lost their locks.
func (r *runsc) sweepBundles() {
	bundles, _ := os.ReadDir(r.dir)
	for _, entry := range bundles {
		bundle := filepath.Join(r.dir, entry.Name())
		// A bundle is locked before it is filled, so an empty one may be about to be.
		if files, _ := os.ReadDir(bundle); len(files) == 0 {
			continue
		}
		lock := lockOn(bundle)
		if free, _ := lock.TryLock(); free {
			os.RemoveAll(bundle)
		}
		lock.Close()
	}
}

func lockOn(folder string) *flock.Flock { return flock.New(folder, flock.SetFlag(os.O_RDONLY)) }

type box struct {
	*cgroup.Box
	lock *flock.Flock // on the bundle
}

func (b *box) explain(launch engine.Spec, said string) error {
	switch usage, _ := b.Usage(); {
	case usage.OOMKills > 0:
		return &spec.RefusedError{Cause: "gVisor ran out of memory as it started", Fix: "allow at least 64 MiB"}
	case LacksProgram(said, launch.Argv[0]):
		return engine.NoProgram(launch)
	case strings.Contains(said, "re-executing self"):
		return &spec.RefusedError{Cause: "runsc cannot create a user namespace (" + said + ")", Fix: "allow user namespaces for runsc, or run as root"}
	}
	return &spec.RefusedError{Cause: fmt.Sprintf("runsc ended before the sandbox was up (%.600s)", said), Fix: "check that `runsc --network=none do true` works, with a release from 2023 or later"}
}

// Destroy kills through the cgroup. All that runsc made is in there or in the
// bundle, so `runsc delete` would have nothing to add.
func (b *box) Destroy() error { return errors.Join(b.Box.Destroy(), b.removeBundle()) }

func (b *box) removeBundle() error { return errors.Join(os.RemoveAll(b.lock.Path()), b.lock.Close()) }
