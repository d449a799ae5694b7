package docker

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// Containers and volumes say which process made them.
const (
	labelHost   = "glovebox.host"
	labelPID    = "glovebox.pid"
	labelSource = "glovebox.source" // of a volume: the folder that it is a copy of
	labelVolume = "glovebox.volume" // of a seal: the volume that is complete
)

func ownerLabels() map[string]string {
	return map[string]string{labelHost: thisHost(), labelPID: strconv.Itoa(os.Getpid())}
}

// thisHost names the space in which our process ids mean something.
func thisHost() string {
	name, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return name + " " + namespace
}

// orphaned is true only if the maker is known to be dead. Others may share the daemon.
func orphaned(labels map[string]string) bool {
	pid, err := strconv.Atoi(labels[labelPID])
	if err != nil || pid <= 0 || labels[labelHost] != thisHost() {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return runtime.GOOS == "windows" // where finding opens the process
	}
	defer process.Release() //nolint:errcheck // nothing to do about it
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// sweepLeftovers removes what killed supervisors left: containers that were
// paused or never started, since the others end by themselves. What fails here
// is tried again by the next process.
func (d *Daemon) sweepLeftovers() {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	found, err := d.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", labelPID)})
	if err != nil {
		return
	}
	for _, item := range found.Items {
		live := item.State == container.StateRunning || item.State == container.StatePaused
		if orphaned(item.Labels) || !live && time.Since(time.Unix(item.Created, 0)) > 24*time.Hour {
			_ = d.remove(item.ID)
		}
	}
	d.sweepVolumes(ctx)
}

// sweepVolumes makes the daemon's copies follow this host's cache: it removes
// those whose source is gone, and those that were never finished.
func (d *Daemon) sweepVolumes(ctx context.Context) {
	found, err := d.api.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("label", labelHost+"="+thisHost())})
	if err != nil {
		return
	}
	sealed := map[string]bool{}
	for _, volume := range found.Items {
		sealed[volume.Labels[labelVolume]] = true
	}
	for _, volume := range found.Items {
		_, err := os.Stat(volume.Labels[labelSource])
		unfinished := volume.Labels[labelVolume] == "" && !sealed[volume.Name] && orphaned(volume.Labels)
		if errors.Is(err, fs.ErrNotExist) || unfinished {
			d.removeVolume(volume.Name)
		}
	}
}

// removeOlderCopies removes what a source held before it changed. The daemon keeps a copy that is in use.
func (d *Daemon) removeOlderCopies(ctx context.Context, source, seal string) {
	found, _ := d.api.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("label", labelHost+"="+thisHost(), labelSource+"="+source)})
	for _, volume := range found.Items {
		if volume.Labels[labelSource] == source && !strings.HasPrefix(volume.Name, seal) {
			d.removeVolume(volume.Name)
		}
	}
}
