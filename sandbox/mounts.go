package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

// lendFolders adds a policy's mounts to a box, as the host has them now.
func (r *Runner) lendFolders(box *engine.Spec, policy Policy) (err error) {
	for _, mount := range policy.Mounts {
		if mount.Source, err = folder.Resolve(mount.Source, r.config.Home); err != nil {
			return spec.Invalid("mounts", "%v", err)
		}
		if box.Image, err = image.MakeRoom(box.Image, mount.Path); err != nil {
			return spec.Invalid("mounts", "%v", err)
		}
		box.Mounts = append(box.Mounts, mount)
		// Last, so that it cannot replace the init's Python.
		search := slices.IndexFunc(box.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
		if filepath.Base(mount.Source) == "bin" {
			box.Env[search] += ":" + mount.Path
		} else if exists(filepath.Join(mount.Source, "bin")) {
			box.Env[search] += ":" + mount.Path + "/bin"
		}
	}
	return nil
}
