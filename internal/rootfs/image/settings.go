package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

// keepRetired is how long a copy of /etc outlasts its successor, for the sandboxes that still have it.
const keepRetired = 30 * 24 * time.Hour

// seldomChanged are copied too, since each mount adds to the start of every sandbox.
var seldomChanged = []string{"/etc/matplotlibrc", "/etc/mime.types", "/etc/protocols", "/etc/services", "/etc/os-release"}

// WithPackagedSettings adds to the system image what packaged.go's rule shows. Its /etc is then
// a copy in Glovebox's home, which is made again when dpkg has run, so that a setting that is
// changed later never appears. Without dpkg, or without room in the home, nothing is added.
func WithPackagedSettings(img spec.Image, home string) spec.Image {
	return withSettingsAt("", img, home)
}

func withSettingsAt(root string, img spec.Image, home string) spec.Image {
	status, err := os.Stat(root + dpkgFolder + "/status")
	if err != nil {
		return img
	}
	// The mount points are part of the copy.
	folder, err := filepath.Abs(filepath.Join(home, "system", fmt.Sprintf("%x-%x-%x", status.ModTime().UnixNano(), status.Size(), len(img.Binds))))
	if err != nil {
		return img
	}
	notes, err := os.ReadFile(filepath.Join(folder, "notes"))
	if err != nil {
		if untar.MakeWhole(folder, func(part string) error { return copySettings(root, img, part) }) == nil {
			removeRetired(filepath.Dir(folder))
		}
		if notes, err = os.ReadFile(filepath.Join(folder, "notes")); err != nil {
			return img
		}
	}
	for line := range strings.SplitSeq(string(notes), "\n") {
		if strings.HasPrefix(line, "/etc/") {
			img.Withheld = append(img.Withheld, line)
		} else if _, err := os.Stat(root + line); line != "" && err == nil {
			img.Binds[line] = root + line
		}
	}
	img.Binds["/etc"], img.Files = filepath.Join(folder, "etc"), nil
	delete(img.Links, localTime)
	for _, name := range seldomChanged {
		delete(img.Binds, name)
	}
	return img
}

// copySettings fills a folder with the copy of /etc, and with notes that name the withheld files and the folders of data.
func copySettings(root string, img spec.Image, folder string) error {
	found, err := findPackaged(root, func(name string) bool {
		_, made := img.Files[name]
		return made || img.Binds[name] != "" || img.Links[name] != ""
	})
	if err != nil {
		return err
	}
	found.links[localTime] = img.Links[localTime]
	for name, content := range img.Files {
		found.files[name] = []byte(content)
	}
	for _, name := range seldomChanged {
		if content, err := os.ReadFile(root + name); err == nil {
			found.files[name] = content
		}
	}
	for name, source := range img.Binds {
		if info, err := os.Stat(source); err != nil || !strings.HasPrefix(name, "/etc/") {
			continue
		} else if info.IsDir() {
			found.folders = append(found.folders, name)
		} else if found.files[name] == nil {
			found.files[name] = []byte{}
		}
	}
	notes := strings.Join(slices.Concat(found.withheld, found.data), "\n")
	return errors.Join(found.write(folder), os.WriteFile(filepath.Join(folder, "notes"), []byte(notes), 0o600))
}

// write sets each mode itself, since the sandbox's user may not be ours, and our umask must not shut it out.
func (p *packaged) write(to string) error {
	var failures []error
	made := map[string]bool{"/": true}
	var mkdir func(name string)
	mkdir = func(name string) {
		if !made[name] {
			made[name] = true
			mkdir(path.Dir(name))
			failures = append(failures, os.Mkdir(to+name, 0o755), os.Chmod(to+name, 0o755))
		}
	}
	for _, name := range p.folders {
		mkdir(name)
	}
	for name, content := range p.files {
		mkdir(path.Dir(name))
		mode, modified := fs.FileMode(0o644), time.Time{}
		if original := p.originals[name]; original != nil { // Python's bytecode for sitecustomize.py goes by its time
			mode, modified = mode|original.Mode()&0o111, original.ModTime()
		}
		failures = append(failures, os.WriteFile(to+name, content, mode), os.Chmod(to+name, mode), os.Chtimes(to+name, time.Time{}, modified))
	}
	// Last, so that nothing is written through one.
	for name := range p.links {
		mkdir(path.Dir(name))
	}
	for name, target := range p.links {
		if !made[name] {
			failures = append(failures, os.Symlink(target, to+name))
		}
	}
	return errors.Join(failures...)
}

// removeRetired relies on the names, which sort by the time at which dpkg ran.
func removeRetired(copies string) {
	entries, _ := os.ReadDir(copies)
	for i := 1; i < len(entries); i++ {
		if successor, err := entries[i].Info(); err == nil && time.Since(successor.ModTime()) > keepRetired && !strings.HasPrefix(successor.Name(), untar.PartPrefix) {
			os.RemoveAll(filepath.Join(copies, entries[i-1].Name()))
		}
	}
}
