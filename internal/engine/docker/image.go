package docker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

// DefaultImage is what a run stands on when its policy names no image.
const DefaultImage = "python:3.12-slim"

// Image returns the daemon's image that text names. One that the daemon lacks,
// or any if refresh is set, is pulled by the daemon or sent to it from an archive.
// The store only reads archives and shows progress; nothing is kept in it.
func (d *Daemon) Image(ctx context.Context, store *image.Store, text string, refresh bool) (spec.Image, image.Record, error) {
	ref, err := image.Parse(text)
	if err != nil {
		return spec.Image{}, image.Record{}, err
	}
	name, obtain := text, d.pull
	if image.IsArchive(text) {
		name, obtain = fmt.Sprintf("glovebox-archive:%.16x", sha256.Sum256([]byte(ref.String()+ref.Stamp()))), d.load
	}
	found, err := d.inspect(ctx, name)
	if errdefs.IsNotFound(err) || err == nil && refresh {
		if err := obtain(ctx, store, ref, name); err != nil {
			return spec.Image{}, image.Record{}, err
		}
		found, err = d.inspect(ctx, name)
	}
	if err != nil {
		return spec.Image{}, image.Record{}, d.explain("find the image "+text, err)
	}

	record := image.Record{Reference: ref.String(), Digest: found.ID, Size: found.Size}
	record.Created, _ = time.Parse(time.RFC3339Nano, found.Created) // zero if the image claims no time
	for _, pinned := range found.RepoDigests {
		if repository, digest, _ := strings.Cut(pinned, "@"); strings.HasPrefix(ref.String(), repository+":") || ref.String() == pinned {
			record.Digest = digest
		}
	}
	img := spec.Image{Name: record.Name(), ID: found.ID, Created: record.Created}
	if found.Config != nil {
		img.Env = found.Config.Env
	}
	return img, record, nil
}

func (d *Daemon) inspect(ctx context.Context, name string) (client.ImageInspectResult, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return d.api.ImageInspect(ctx, name)
}

func (d *Daemon) pull(ctx context.Context, store *image.Store, ref image.Reference, name string) error {
	login, err := ref.RegistryAuth()
	if err != nil {
		return err
	}
	messages, err := d.api.ImagePull(ctx, name, client.ImagePullOptions{RegistryAuth: login})
	if err == nil {
		err = follow(messages, image.NewMeter(store.Progress, ref.String()))
	}
	if err != nil && ctx.Err() == nil {
		return &spec.RefusedError{
			Cause: fmt.Sprintf("the Docker daemon could not pull the image %s (%s)", ref, words(err)),
			Fix:   fmt.Sprintf("check the name and run `docker pull %s`, or name another image", ref),
		}
	}
	return err
}

func (d *Daemon) load(ctx context.Context, store *image.Store, ref image.Reference, tag string) error {
	archive, sink := io.Pipe()
	exported := make(chan error, 1)
	go func() {
		err := store.Export(ctx, ref, tag, sink)
		sink.CloseWithError(err)
		exported <- err
	}()
	messages, err := d.api.ImageLoad(ctx, archive)
	if err == nil {
		err = follow(messages, image.NewMeter(store.Progress, ref.String()))
	}
	archive.Close()
	if cause := <-exported; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	if err != nil && ctx.Err() == nil {
		return &spec.RefusedError{Cause: fmt.Sprintf("the Docker daemon could not load the image %s (%s)", ref, words(err)), Fix: "get a fresh copy"}
	}
	return err
}

// follow reads the daemon's account of a pull or a load, where errors come too.
func follow(messages io.ReadCloser, meter *image.Meter) error {
	defer messages.Close()
	defer meter.Clear()
	layers := map[string]jsonstream.Progress{}
	for decoder := json.NewDecoder(messages); ; {
		var message jsonstream.Message
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return message.Error
		case message.Progress == nil || message.Progress.Total == 0 || message.Status == "Extracting":
			continue
		}
		layers[message.ID] = *message.Progress
		var done, total int64
		for _, layer := range layers {
			done, total = done+layer.Current, total+layer.Total
		}
		meter.Show(done, total)
	}
}
