package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/spec"
)

// DefaultImage is what a run stands on when its policy names no image.
const DefaultImage = "python:3.12-slim"

// Image is one that the daemon has.
type Image struct {
	// ID is what the engine starts a container from.
	ID string
	// RepoDigests are the references, with digests, under which it was pulled.
	RepoDigests []string
	Size        int64
	// Created is zero if the image claims no time.
	Created time.Time
	Env     []string
}

// Progress is told how many bytes of a pull or a load have arrived.
type Progress func(done, total int64)

// FindImage returns the daemon's image of that name, or nil if it has none.
func (d *Daemon) FindImage(ctx context.Context, name string) (*Image, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := d.api.ImageInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, d.explain("find the image "+name, err)
	}
	img := &Image{ID: found.ID, RepoDigests: found.RepoDigests, Size: found.Size}
	img.Created, _ = time.Parse(time.RFC3339Nano, found.Created)
	if found.Config != nil {
		img.Env = found.Config.Env
	}
	return img, nil
}

// PullImage has the daemon fetch an image, with a login encoded as its API asks.
func (d *Daemon) PullImage(ctx context.Context, name, login string, progress Progress) error {
	messages, err := d.api.ImagePull(ctx, name, client.ImagePullOptions{RegistryAuth: login})
	if err == nil {
		err = follow(messages, progress)
	}
	if err != nil && ctx.Err() == nil {
		return &spec.RefusedError{
			Cause: fmt.Sprintf("the Docker daemon could not pull the image %s (%s)", name, words(err)),
			Fix:   fmt.Sprintf("check the name and run `docker pull %s`, or name another image", name),
		}
	}
	return err
}

// LoadImage sends the daemon an archive such as `docker save` writes. The name is only for errors.
func (d *Daemon) LoadImage(ctx context.Context, name string, archive io.Reader, progress Progress) error {
	messages, err := d.api.ImageLoad(ctx, archive)
	if err == nil {
		err = follow(messages, progress)
	}
	if err != nil && ctx.Err() == nil {
		return &spec.RefusedError{Cause: fmt.Sprintf("the Docker daemon could not load the image %s (%s)", name, words(err)), Fix: "get a fresh copy"}
	}
	return err
}

// follow reads the daemon's account of a pull or a load, where errors come too.
func follow(messages io.ReadCloser, progress Progress) error {
	defer messages.Close()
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
		progress(done, total)
	}
}
