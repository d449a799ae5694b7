package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

// lendFolders adds a policy's mounts to a box, as the host has them now.
func (r *Runner) lendFolders(box *engine.Spec, policy Policy) (err error) {
	for _, mount := range policy.Mounts {
		if mount.Source, err = r.checkSource(mount.Source); err != nil {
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

// checkSource returns the real path of what is to be shown to a sandbox.
func (r *Runner) checkSource(name string) (string, error) {
	source, err := filepath.EvalSymlinks(name)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%q is neither a folder nor a regular file", name)
	}
	// The home may not have been made yet, and a folder can have several paths.
	if err := os.MkdirAll(r.config.Home, 0o700); err != nil {
		return "", err
	}
	home, err := filepath.Abs(r.config.Home)
	if err == nil {
		home, err = filepath.EvalSymlinks(home)
	}
	homeInfo, statErr := os.Stat(home)
	if err := errors.Join(err, statErr); err != nil {
		return "", err
	}
	if isAtOrBelow(home, info) || isAtOrBelow(source, homeInfo) {
		return "", fmt.Errorf("%q would show Glovebox's home, which holds its keys and its record; name a folder beside %s", name, home)
	}
	return source, nil
}

func isAtOrBelow(name string, folder fs.FileInfo) bool {
	for ; ; name = filepath.Dir(name) {
		if info, err := os.Stat(name); err == nil && os.SameFile(info, folder) {
			return true
		} else if name == filepath.Dir(name) {
			return false
		}
	}
}
