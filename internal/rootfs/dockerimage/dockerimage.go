// Package dockerimage gets images into a Docker daemon, which keeps its own.
package dockerimage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/glovebox/glovebox/internal/engine/docker"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

// Get returns the Docker daemon's image that text names. One that the daemon
// lacks, or any if refresh is set, is pulled by the daemon or sent to it from an
// archive. The store only reads archives and shows progress; nothing is kept in it.
func Get(ctx context.Context, daemon *docker.Daemon, store *image.Store, text string, refresh bool) (spec.Image, image.Record, error) {
	ref, err := image.Parse(text)
	if err != nil {
		return spec.Image{}, image.Record{}, err
	}
	name, obtain := text, pull
	if image.IsArchive(text) {
		name, obtain = fmt.Sprintf("glovebox-archive:%.16x", sha256.Sum256([]byte(ref.String()+ref.Stamp()))), load
	}
	found, err := daemon.FindImage(ctx, name)
	if err == nil && (found == nil || refresh) {
		if err = obtain(ctx, daemon, store, ref, name); err == nil {
			found, err = daemon.FindImage(ctx, name)
		}
	}
	if err != nil {
		return spec.Image{}, image.Record{}, err
	} else if found == nil {
		return spec.Image{}, image.Record{}, fmt.Errorf("the Docker daemon took the image %s, and then did not have it", ref)
	}

	record := image.Record{Reference: ref.String(), Digest: found.ID, Size: found.Size, Created: found.Created}
	for _, pinned := range found.RepoDigests {
		if repository, digest, _ := strings.Cut(pinned, "@"); strings.HasPrefix(ref.String(), repository+":") || ref.String() == pinned {
			record.Digest = digest
		}
	}
	return spec.Image{Name: record.Name(), ID: found.ID, Created: found.Created, Env: found.Env}, record, nil
}

func pull(ctx context.Context, daemon *docker.Daemon, store *image.Store, ref image.Reference, name string) error {
	login, err := ref.RegistryAuth()
	if err != nil {
		return err
	}
	meter := image.NewMeter(store.Progress, ref.String())
	defer meter.Clear()
	return daemon.PullImage(ctx, name, login, meter.Show)
}

func load(ctx context.Context, daemon *docker.Daemon, store *image.Store, ref image.Reference, tag string) error {
	archive, sink := io.Pipe()
	exported := make(chan error, 1)
	go func() {
		err := store.Export(ctx, ref, tag, sink)
		sink.CloseWithError(err)
		exported <- err
	}()
	meter := image.NewMeter(store.Progress, ref.String())
	defer meter.Clear()
	err := daemon.LoadImage(ctx, ref.String(), archive, meter.Show)
	archive.Close()
	if cause := <-exported; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}
