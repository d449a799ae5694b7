//go:build unix

package filecopy

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The destination is deep enough that no path of four steps, taken twice, can leave the test's own folder.
func TestNoArchiveWritesOrLinksOutsideItsFolder(t *testing.T) {
	base := t.TempDir()
	path := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a", "b", ".", "..", "old"}), 1, 3),
		func(steps []string) string { return strings.Join(steps, "/") })
	header := rapid.Custom(func(t *rapid.T) tar.Header {
		h := tar.Header{Name: path.Draw(t, "name"), Mode: 0o6755}
		if h.Typeflag = rapid.SampledFrom([]byte{tar.TypeSymlink, tar.TypeSymlink, tar.TypeReg, tar.TypeDir, tar.TypeLink}).Draw(t, "kind"); h.Typeflag != tar.TypeReg {
			h.Linkname = path.Draw(t, "target")
		}
		return h
	})
	rapid.Check(t, func(t *rapid.T) {
		top, err := os.MkdirTemp(base, "")
		must(t, err)
		above := filepath.Join(top, strings.Repeat("up/", 8))
		to := filepath.Join(above, "to")
		must(t, os.MkdirAll(to, 0o755))
		must(t, os.Symlink("..", filepath.Join(to, "old"))) // the user's own
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, h := range rapid.SliceOfN(header, 1, 8).Draw(t, "entries") {
			must(t, w.WriteHeader(&h))
		}
		must(t, w.Close())
		parent, err := os.OpenRoot(above)
		must(t, err)
		defer parent.Close()
		_ = Unpack(parent, "to", 0o755, &archive, func(string, string) {}) // it may refuse

		must(t, filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			must(t, err)
			info, err := entry.Info()
			must(t, err)
			target, _ := os.Readlink(name)
			reached, err := filepath.EvalSymlinks(name)
			switch {
			case !strings.HasPrefix(name, to) && entry.Name() != "up" && name != top:
				t.Fatalf("%s was written", name)
			case info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0:
				t.Fatalf("%s has the mode %s", name, info.Mode())
			case target != "" && err == nil && !strings.HasPrefix(reached, to) && name != filepath.Join(to, "old"):
				t.Fatalf("%s leads to %s", name, reached)
			}
			return nil
		}))
	})
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
