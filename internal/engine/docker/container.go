package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/gvisor"
	"github.com/glovebox/glovebox/internal/spec"
)

// nobody has an entry in nearly every image's /etc/passwd, which we cannot
// change here, and owns nothing on the daemon's host. User 1000 usually does.
const nobody = "65534:65534"

// owned keeps a scratch folder writable when the image has one of that name,
// whose mode older versions of runc put in place of ours.
const owned = "uid=65534,gid=65534"

// Start implements engine.Engine.
func (e runtimeEngine) Start(ctx context.Context, launch engine.Spec) (engine.Box, error) {
	if launch.Disk != nil {
		return nil, &spec.RefusedError{
			Cause: "the docker engine cannot give a sandbox a disk, since the daemon's files are out of reach of Glovebox's bounds",
			Fix:   "use the native or the gvisor engine for a persistent sandbox or a project's folder",
		}
	}
	e.sweep.Do(func() { e.sweeping.Go(e.sweepLeftovers) })
	b, err := e.start(ctx, launch)
	if errors.Is(err, errCopyRemoved) {
		return e.start(ctx, launch)
	}
	return b, err
}

func (e runtimeEngine) start(ctx context.Context, launch engine.Spec) (engine.Box, error) {
	lent, err := asLayers(launch.Mounts)
	if err != nil {
		return nil, err
	}
	var layers []mount.Mount
	for _, layer := range slices.Concat(launch.Layers, lent) {
		volume, err := e.volume(ctx, layer, launch.Image.ID)
		if err != nil {
			return nil, err
		}
		layers = append(layers, volumeMount(volume, layer.Path, true))
	}

	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	info, err := e.check(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := e.api.ImageInspect(ctx, launch.Image.ID)
	if err != nil {
		return nil, e.explain("find the image "+launch.Image.Name, err)
	}
	config, host := confine(launch, info, e.runtime)
	host.Mounts = layers
	if stored.Config != nil {
		maskFolders(host, slices.Collect(maps.Keys(stored.Config.Volumes))...)
	}
	if isPodman(info) {
		adaptToPodman(host)
	}
	id, err := e.create(ctx, config, host)
	if err != nil {
		return nil, err
	}
	// From here on the container keeps its volumes from being removed.
	for _, layer := range layers {
		if !e.isCopy(ctx, layer.Source) {
			defer e.removeVolume(layer.Source)
			return nil, errors.Join(errCopyRemoved, e.remove(id))
		}
	}
	b := newBox(e.Daemon, id)
	if err := b.start(ctx, launch, e.runtime); err != nil {
		return nil, errors.Join(err, b.Destroy())
	}
	return b, nil
}

// confine holds every wall of a container.
func confine(launch engine.Spec, info *system.Info, runtime string) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		Image:      launch.Image.ID,
		Entrypoint: launch.Argv,
		Env:        launch.Env,
		User:       nobody,
		Hostname:   spec.Hostname,
		WorkingDir: "/",
		// With StdinOnce the init's input closes when our connection does, however
		// we die. The init then exits, and AutoRemove does the rest.
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
	}
	limits := launch.Limits
	scratch := fmt.Sprintf("rw,exec,nosuid,nodev,mode=1777,%s,size=%d", owned, limits.Scratch)
	host := &container.HostConfig{
		Runtime:        runtime,
		AutoRemove:     true,
		Init:           new(false),
		NetworkMode:    "none",
		IpcMode:        container.IPCModePrivate,
		ReadonlyRootfs: true,
		Tmpfs:          map[string]string{spec.Workspace: scratch, spec.HomeOf(launch.User): scratch, spec.Tmp: scratch},
		ShmSize:        limits.Scratch,
		CapDrop:        []string{"ALL"},
		SecurityOpt:    []string{"no-new-privileges"},
		// A log would keep inputs and outputs on the daemon's disk.
		LogConfig: container.LogConfig{Type: "none"},
		Resources: container.Resources{
			Memory:     limits.Memory,
			MemorySwap: limits.Memory, // memory and swap together
			// The daemon rejects more CPUs than it has.
			CPUShares: map[bool]int64{true: engine.LowPriorityShares}[limits.LowPriority],
			NanoCPUs:  int64(min(limits.CPUs, float64(info.NCPU)) * 1e9),
			PidsLimit: new(int64(limits.Processes)),
			Ulimits:   []*container.Ulimit{{Name: "core"}, {Name: "nofile", Soft: 4096, Hard: 4096}},
		},
	}
	// Docker Desktop has had no filter by default. A daemon that can say so also knows this name.
	if slices.Contains(info.SecurityOptions, "name=seccomp,profile=unconfined") {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp=builtin")
	}
	if IsGVisor(cmp.Or(runtime, info.DefaultRuntime)) {
		host.Ulimits = append(host.Ulimits, &container.Ulimit{Name: "nproc", Soft: *host.PidsLimit, Hard: *host.PidsLimit})
		host.PidsLimit = new(int64(gvisor.HostProcesses(limits.Processes)))
	}
	return config, host
}

// maskFolders hides folders that the daemon would make writable with no limit, as it
// does an image's VOLUME.
func maskFolders(host *container.HostConfig, folders ...string) {
	for _, folder := range folders {
		if folder = path.Join("/", folder); host.Tmpfs[folder] == "" {
			host.Tmpfs[folder] = "ro,size=4096"
		}
	}
}

func (d *Daemon) create(ctx context.Context, config *container.Config, host *container.HostConfig) (string, error) {
	name := "glovebox-" + strings.ToLower(rand.Text())
	config.Labels = ownerLabels()
	// The daemon finishes a request that its client gave up, so giving up here
	// would leave a container that does not exist yet when we remove it.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	made, err := d.api.ContainerCreate(steady, client.ContainerCreateOptions{Name: name, Config: config, HostConfig: host})
	switch {
	case errdefs.IsInvalidArgument(err) && strings.Contains(err.Error(), "runtime"):
		return "", &spec.RefusedError{
			Cause: fmt.Sprintf("the Docker daemon has no runtime %q", host.Runtime),
			Fix:   `register it under "runtimes" in the daemon's daemon.json`,
		}
	case errdefs.IsInvalidArgument(err):
		return "", &spec.RefusedError{Cause: "the Docker daemon refuses the container: " + words(err), Fix: "change that limit or setting"}
	case err != nil:
		return "", d.explain("create a container", err)
	}
	// A daemon drops a limit that its kernel lacks, and only warns.
	for _, warning := range made.Warnings {
		if strings.Contains(strings.ToLower(warning), "limit") || strings.Contains(warning, "discarded") {
			refusal := &spec.RefusedError{Cause: "the Docker daemon warns: " + warning, Fix: "enable that cgroup controller on its host"}
			return "", errors.Join(refusal, d.remove(made.ID))
		}
	}
	return made.ID, nil
}

// remove kills and removes a container, also after its caller has given up.
func (d *Daemon) remove(id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		_, err := d.api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		// While AutoRemove is at it, Docker answers with a conflict and Podman with a fault.
		if !errdefs.IsConflict(err) && !errdefs.IsInternal(err) {
			return d.explain(fmt.Sprintf("remove the container %.12s", id), err)
		}
		time.Sleep(pause)
	}
}
