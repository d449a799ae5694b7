package image

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

// writeEtc gives an unpacked image the sandbox's user, host names and resolver.
// Doing it once, on disk, lets /etc be one mount rather than a hundred.
func writeEtc(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := errors.Join(root.MkdirAll("etc", 0o755), root.Chmod("etc", 0o755)); err != nil {
		return err
	}
	for name, content := range etcFiles() {
		name = strings.TrimPrefix(name, "/")
		// The image's own entry may be a link to another file.
		if err := errors.Join(root.RemoveAll(name), root.WriteFile(name, []byte(content), 0o644), root.Chmod(name, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// view describes an unpacked image to the engines. A link is never bound, since
// the host would follow it, and the image's say over where it leads is total.
func view(found entry, tree string) (spec.Image, error) {
	img := spec.Image{
		Name: found.Name(), ID: found.Digest, Created: found.Created, Env: found.Env,
		Binds: map[string]string{}, Links: map[string]string{}, Bulk: []string{tree},
	}
	for folders := []string{"/"}; len(folders) > 0; folders = folders[1:] {
		files, err := os.ReadDir(filepath.Join(tree, folders[0]))
		if err != nil {
			return img, fmt.Errorf("read the image %s: %w", found.Reference, err)
		}
		if len(files) > maxMounts {
			return img, &spec.RefusedError{
				Cause: fmt.Sprintf("the image %s has more than %d entries in %s", found.Reference, maxMounts, folders[0]),
				Fix:   "move them into a folder",
			}
		}
		for _, file := range files {
			inside := path.Join(folders[0], file.Name())
			switch inside {
			case "/proc", "/sys", "/dev", "/glovebox", spec.Tmp, spec.Workspace, spec.Home:
				continue // the engine's own
			case path.Dir(spec.Home):
				if file.IsDir() {
					folders = append(folders, inside)
				}
				continue
			}
			if host := filepath.Join(tree, inside); file.Type()&os.ModeSymlink == 0 {
				img.Binds[inside] = host
			} else if img.Links[inside], err = os.Readlink(host); err != nil {
				return img, err
			}
		}
	}
	return img, nil
}

// maxMounts bounds the work that an image can add to the start of every sandbox.
const maxMounts = 256

// MakeRoom returns an image that has nothing at a path, so that a mount can go there.
// A read-only folder above that path is shown entry by entry instead.
func MakeRoom(img spec.Image, place string) (spec.Image, error) {
	img.Binds, img.Links, img.Files = maps.Clone(img.Binds), maps.Clone(img.Links), maps.Clone(img.Files)
	for above, rest := "", place[1:]; strings.Contains(rest, "/"); {
		name, below, _ := strings.Cut(rest, "/")
		above, rest = above+"/"+name, below
		if target := img.Links[above]; target != "" {
			return img, fmt.Errorf("the image's %s is a link to %s; name the place by that path", above, target)
		}
		source, bound := img.Binds[above]
		if !bound {
			continue
		}
		delete(img.Binds, above)
		files, err := os.ReadDir(source)
		if err != nil || len(files) > 2*maxMounts {
			return img, fmt.Errorf("nothing can be added to the image's %s, which is no folder or a large one; name another place, as in PATH:/mnt/data", above)
		}
		for _, file := range files {
			inside, host := above+"/"+file.Name(), filepath.Join(source, file.Name())
			if _, taken := img.Binds[inside]; taken {
				continue
			} else if file.Type()&os.ModeSymlink == 0 {
				img.Binds[inside] = host
			} else if img.Links[inside], err = os.Readlink(host); err != nil {
				return img, err
			}
		}
	}
	for _, entries := range []map[string]string{img.Binds, img.Links, img.Files} {
		maps.DeleteFunc(entries, func(inside, _ string) bool { return spec.Within(inside, place) })
	}
	return img, nil
}
