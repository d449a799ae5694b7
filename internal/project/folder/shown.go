package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/glovebox/glovebox/internal/spec"
)

// Resolve returns the real path of a file or a folder that is to be shown to a sandbox. It refuses what would show Glovebox's home.
func Resolve(name, home string) (string, error) {
	source, info, err := follow(name)
	if err != nil {
		return "", err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%q is neither a folder nor a regular file", name)
	}
	// The home may not have been made yet, and a folder can have several paths.
	if err := os.MkdirAll(home, 0o700); err != nil {
		return "", err
	}
	home, homeInfo, err := follow(home)
	if err != nil {
		return "", err
	} else if isAtOrBelow(home, info) || isAtOrBelow(source, homeInfo) {
		return "", fmt.Errorf("%q would show Glovebox's home, which holds its keys and its record; name a folder beside %s, or move GLOVEBOX_HOME", name, home)
	}
	return source, nil
}

func follow(name string) (resolved string, _ fs.FileInfo, err error) {
	if resolved, err = filepath.Abs(name); err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return "", nil, err
	}
	info, err := os.Stat(resolved)
	return resolved, info, err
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

// A project may be none of these, nor hold one. It may lie below the first kind, but not the second.
var (
	systemFolders = []string{spec.Tmp, spec.Home, "/etc", "/var/tmp", "/usr/local/bin", "/usr/share"}
	closedFolders = []string{"/proc", "/sys", "/dev", "/glovebox", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/bin", "/lib", "/lib64"}
)

// ResolveProject is Resolve for a folder that is to be shown copy-on-write, at its own path.
func ResolveProject(name, home string) (string, error) {
	source, info, err := follow(name)
	covers := func(folder string) bool { return spec.Within(folder, source) }
	switch {
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%q is not a folder", name)
	case source == "/":
		return "", errors.New("/ is the whole machine, with every key on it; name a project's folder")
	case holdsAHome(source, info):
		return "", fmt.Errorf("%s is, or holds, a home folder, with its owner's keys and settings; name a project's folder below it", source)
	case slices.ContainsFunc(systemFolders, covers), slices.ContainsFunc(closedFolders, func(f string) bool { return covers(f) || spec.Within(source, f) }):
		return "", fmt.Errorf("%s would cover a folder that the sandbox itself needs; name a project's folder", source)
	}
	if source, err = Resolve(source, home); err != nil {
		return "", err
	} else if point := mountBelow(source); point != "" {
		return "", fmt.Errorf("another filesystem is mounted at %s, and an overlay cannot show it; unmount it, or name a folder without one", point)
	}
	return source, nil
}

// holdsAHome knows the usual places, this user's home, and that of the folder's owner.
func holdsAHome(source string, info fs.FileInfo) bool {
	homes := []string{"/root", os.Getenv("HOME")}
	if dir, err := Open(source); err == nil {
		defer dir.Close()
		status, _ := dir.Lstat(".")
		if owner, err := user.LookupId(strconv.Itoa(status.UID)); err == nil {
			homes = append(homes, owner.HomeDir)
		}
	}
	return source == "/home" || path.Dir(source) == "/home" || slices.ContainsFunc(homes, func(home string) bool {
		resolved, _, err := follow(home)
		return home != "" && err == nil && isAtOrBelow(resolved, info)
	})
}
