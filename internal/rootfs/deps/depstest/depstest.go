// Package depstest gives tests a package index on loopback, with real wheels.
package depstest

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
	"github.com/glovebox/glovebox/internal/testenv"
)

const debian = "/usr/lib/python3/dist-packages"

// Index serves six, python-dateutil, "greeting" 1.0 (whose TEXT is "hello 1.0")
// and more, until the test ends. The system image has the first two as well, so
// only greeting proves by its import that an install took place.
func Index(t testing.TB, more ...localindex.File) *localindex.Index {
	t.Helper()
	files, err := Debian()
	if err != nil {
		testenv.Missing(t, "install python3-six and python3-dateutil: %v", err)
	}
	index, err := localindex.Start(append(append(files, Greeting("1.0")), more...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(index.Close)
	return index
}

// Greeting returns a wheel of one small module.
func Greeting(version string) localindex.File {
	return localindex.Wheel("greeting", version, map[string]string{"greeting.py": "TEXT = 'hello " + version + "'\n"})
}

// Debian repacks the machine's six and dateutil as wheels, in that order.
func Debian() ([]localindex.File, error) {
	six, err := repack("six", "six.py")
	if err != nil {
		return nil, err
	}
	dateutil, err := repack("python-dateutil", "dateutil", "six>=1.5")
	return []localindex.File{six, dateutil}, err
}

func repack(project, top string, requires ...string) (localindex.File, error) {
	packages := os.DirFS(debian)
	prefix := strings.ReplaceAll(project, "-", "_") + "-"
	found, _ := fs.Glob(packages, prefix+"*-info")
	if len(found) == 0 {
		return localindex.File{}, &fs.PathError{Op: "find", Path: project, Err: fs.ErrNotExist}
	}
	files := map[string]string{}
	err := fs.WalkDir(packages, top, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && path.Ext(name) == ".py" {
			var content []byte
			content, err = fs.ReadFile(packages, name)
			files[name] = string(content)
		}
		return err
	})
	version := strings.TrimSuffix(strings.TrimPrefix(found[0], prefix), path.Ext(found[0]))
	return localindex.Wheel(project, version, files, requires...), err
}

// Pip returns Debian's wheel of pip.
func Pip(t testing.TB) localindex.File {
	t.Helper()
	wheels := os.DirFS("/usr/share/python-wheels")
	found, _ := fs.Glob(wheels, "pip-*.whl")
	if len(found) == 0 {
		testenv.Missing(t, "install python3-pip-whl")
	}
	content, err := fs.ReadFile(wheels, found[0])
	if err != nil {
		t.Fatal(err)
	}
	return localindex.File{Project: "pip", Name: found[0], Content: content}
}
