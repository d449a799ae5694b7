//go:build linux && amd64

package microvm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/microvm/blockimage"
	"github.com/glovebox/glovebox/internal/engine/microvm/inside"
	"github.com/glovebox/glovebox/internal/spec"
)

// layout turns the host's folders that a sandbox is to see into images, and their paths into the machine's.
type layout struct {
	engine *Engine
	ctx    context.Context
	// images are the files of the read-only devices.
	images []string
	err    error
}

// findImages gives the plan its read-only devices, and the order its launch.
func (e *Engine) findImages(ctx context.Context, p *plan, order *inside.Order, launch engine.Spec) error {
	l := &layout{engine: e, ctx: ctx}
	order.Launch = l.translate(launch)
	order.Images = len(l.images)
	if l.add(blockimage.Program, self); l.err != nil {
		return cmp.Or[error](ctx.Err(), &spec.RefusedError{
			Cause: "the microvm engine cannot copy the sandbox's files into a block device: " + l.err.Error(),
			Fix:   "try again when that is mended, or name a smaller image with --image",
		})
	} else if !utf8.ValidString(fmt.Sprint(order.Launch)) { // JSON would change it
		return &spec.RefusedError{Cause: "the microvm engine cannot make a mount or a link whose path is not UTF-8", Fix: "name another place, as in PATH:/mnt/data"}
	}
	p.program, p.images = l.images[order.Images], l.images[:order.Images]
	return nil
}

// add makes one image of the sources, and returns where the machine has each.
func (l *layout) add(kind blockimage.Kind, sources ...string) (places []string) {
	if len(sources) == 0 {
		return nil
	}
	for i := range sources {
		places = append(places, fmt.Sprint(inside.ImagePath(len(l.images)), "/", i))
	}
	if l.err == nil {
		var image string
		image, l.err = l.engine.cache.Get(l.ctx, sources, kind)
		l.images = append(l.images, image)
	}
	return places
}

// translate returns the launch as the native engine in the machine is to get it.
func (l *layout) translate(launch engine.Spec) engine.Spec {
	launch.Image.Binds = l.translateBinds(launch.Image)
	launch.Layers, launch.Mounts = slices.Clone(launch.Layers), slices.Clone(launch.Mounts)
	for i, layer := range launch.Layers {
		launch.Layers[i].Source = l.add(blockimage.Installed, layer.Source)[0]
	}
	var lent []string
	for _, mount := range launch.Mounts {
		lent = append(lent, mount.Source)
	}
	for i, place := range l.add(blockimage.Edited, lent...) {
		launch.Mounts[i].Source = place
	}

	lasting := inside.ScratchPath
	if launch.Disk != nil {
		lasting = inside.DiskPath
	}
	launch.Freezable, launch.Disk = true, &engine.Disk{Note: "/note", Folders: map[string]string{
		spec.Tmp: inside.ScratchPath + "/tmp", spec.Workspace: lasting + "/workspace", spec.HomeOf(launch.User): lasting + "/home",
	}}
	return launch
}

// translateBinds gives the image's bulk a device of its own, so that no mount or user of one sandbox has it copied again.
func (l *layout) translateBinds(image spec.Image) map[string]string {
	binds, bulk := map[string]string{}, l.add(blockimage.Installed, image.Bulk...)
	var rest, sources []string
	for _, name := range slices.Sorted(maps.Keys(image.Binds)) {
		source := image.Binds[name]
		if i := slices.IndexFunc(image.Bulk, func(folder string) bool { return spec.Within(source, folder) }); i >= 0 {
			binds[name] = path.Join(bulk[i], strings.TrimPrefix(source, image.Bulk[i]))
		} else {
			rest, sources = append(rest, name), append(sources, source)
		}
	}
	for i, place := range l.add(blockimage.Edited, sources...) {
		binds[rest[i]] = place
	}
	return binds
}
