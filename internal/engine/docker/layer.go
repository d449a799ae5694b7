package docker

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/spec"
)

// volume returns the name of a volume that holds all of the layer.
//
// A volume can be neither renamed nor relabelled, so a copy gets a name of its
// own, glovebox-DIGEST-RANDOM, and only once it is complete does an empty volume,
// the seal glovebox-DIGEST, point to it. The daemon keeps the first seal, so
// processes need no lock, and nothing ever writes to a volume that a run reads.
func (d *Daemon) volume(ctx context.Context, layer spec.Layer, image string) (string, error) {
	if layer.Digest == "" {
		return "", fmt.Errorf("copy %s to the Docker daemon: it has no digest", layer.Path)
	}
	answer := d.copies.DoChan(layer.Digest, func() (any, error) {
		// Other runs may be waiting for the same copy.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
		defer cancel()
		return d.seal(ctx, layer, image)
	})
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case copied := <-answer:
		if copied.Err != nil {
			return "", d.explain("copy "+layer.Path+" to a volume", copied.Err)
		}
		return copied.Val.(string), nil
	}
}

// asLayers has mounts copied, since the daemon may be on another machine, and a bind mount would
// lead to the host's sockets. A copy serves until a name, a size, a mode or a time changes.
func asLayers(mounts []spec.Mount) (layers []spec.Layer, _ error) {
	for _, m := range mounts {
		digest := sha256.New()
		err := filepath.WalkDir(m.Source, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			} else if name == m.Source && !entry.IsDir() {
				return errors.New("it is one file")
			}
			info, err := entry.Info()
			if err == nil && name == m.Source && isClosedToSandboxes(info) {
				return errors.New("it is closed to other users, which a sandbox of root's is")
			} else if err == nil {
				fmt.Fprintf(digest, "%q %d %d %d\n", name, info.Size(), info.Mode(), info.ModTime().UnixNano())
			}
			return err
		})
		if err != nil {
			return nil, &spec.RefusedError{Cause: fmt.Sprintf("the docker engine cannot copy %s: %v", m.Source, err), Fix: "mount a folder that can be read"}
		}
		layers = append(layers, spec.Layer{Path: m.Path, Source: m.Source, Digest: fmt.Sprintf("%x", digest.Sum(nil))})
	}
	return layers, nil
}

func (d *Daemon) seal(ctx context.Context, layer spec.Layer, image string) (string, error) {
	seal := "glovebox-" + layer.Digest
	if found, err := d.api.VolumeInspect(ctx, seal, client.VolumeInspectOptions{}); err == nil {
		name := found.Volume.Labels[labelVolume]
		if d.isCopy(ctx, name) {
			return name, nil
		}
		d.removeVolume(seal)
	} else if !errdefs.IsNotFound(err) {
		return "", err
	}

	d.mu.Lock()
	d.hasCopy = true
	d.mu.Unlock()
	d.sweepVolumes(ctx) // or a server's copies would pile up until it stops
	d.removeOlderCopies(ctx, layer.Source, seal)
	name := seal + "-" + strings.ToLower(rand.Text()[:8])
	labels := ownerLabels()
	labels[labelSource] = layer.Source
	if _, err := d.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name, Labels: labels}); err != nil {
		return "", err
	}
	if err := d.fill(ctx, name, layer.Source, image); err != nil {
		d.removeVolume(name)
		return "", err
	}
	labels[labelVolume] = name
	sealed, err := d.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: seal, Labels: labels})
	winner := sealed.Volume.Labels[labelVolume]
	if winner != name {
		d.removeVolume(name)
	}
	return winner, err
}

var errCopyRemoved = errors.New("the Docker daemon's copy of the packages was removed as the run started; run again")

// isCopy is false for a volume that has been removed, also once a mount has
// made an empty one of that name, which has no labels.
func (d *Daemon) isCopy(ctx context.Context, name string) bool {
	found, err := d.api.VolumeInspect(ctx, name, client.VolumeInspectOptions{})
	return err == nil && found.Volume.Labels[labelSource] != ""
}

// fill copies through a container that is never started.
func (d *Daemon) fill(ctx context.Context, volume, source, image string) error {
	const target = "/glovebox"
	id, err := d.create(ctx, &container.Config{Image: image, Entrypoint: []string{"never-started"}},
		&container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{volumeMount(volume, target, false)}})
	if err != nil {
		return err
	}
	archive, sink := io.Pipe()
	defer archive.Close()
	go func() { sink.CloseWithError(pack(sink, source)) }()
	_, err = d.api.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: target, Content: archive})
	return errors.Join(err, d.remove(id))
}

func volumeMount(volume, target string, readOnly bool) mount.Mount {
	// Without NoCopy the daemon would put the image's own files into an empty volume.
	return mount.Mount{Type: mount.TypeVolume, Source: volume, Target: target, ReadOnly: readOnly, VolumeOptions: &mount.VolumeOptions{NoCopy: true}}
}

// removeVolume leaves a volume that a container uses for a later sweep.
func (d *Daemon) removeVolume(name string) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	_, _ = d.api.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
}

// isClosedToSandboxes follows the other engines, where root's sandboxes read what any user can, and a plain user's what that user can.
func isClosedToSandboxes(info fs.FileInfo) bool {
	return os.Geteuid() == 0 && (info.Mode()&0o4 == 0 || info.IsDir() && info.Mode()&0o1 == 0)
}

// openToAll lets the container's user, who owns no copy, read and execute what the owner can.
func openToAll(info fs.FileInfo) fs.FileMode {
	switch mode := info.Mode().Perm(); {
	case info.IsDir():
		return 0o755
	case mode&0o100 != 0:
		return mode | 0o555
	default:
		return mode | 0o444
	}
}

// pack writes a folder, or one file, as an archive of root's files. It follows no link, and leaves out sockets, pipes and devices.
func pack(to io.Writer, source string) error {
	folder, top := source, "."
	if info, err := os.Stat(source); err == nil && !info.IsDir() {
		folder, top = filepath.Split(source)
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewWriter(to)
	err = fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		// Python checks its bytecode against whole seconds, which the tar writer would round up.
		header := &tar.Header{Name: name, Mode: int64(openToAll(info)), ModTime: info.ModTime().Truncate(time.Second)}
		if name != top && isClosedToSandboxes(info) {
			header.Mode = int64(info.Mode().Perm())
		}
		switch {
		case entry.IsDir():
			header.Typeflag = tar.TypeDir
			return archive.WriteHeader(header)
		case entry.Type() == fs.ModeSymlink:
			header.Typeflag = tar.TypeSymlink
			header.Linkname, err = root.Readlink(name)
			return errors.Join(err, archive.WriteHeader(header))
		case !entry.Type().IsRegular():
			return nil
		}
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		header.Size = info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = io.Copy(archive, file)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
