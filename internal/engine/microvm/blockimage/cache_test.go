//go:build linux

package blockimage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/erofs/go-erofs"
)

func must(t *testing.T, failures ...error) {
	t.Helper()
	if err := errors.Join(failures...); err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, name, content string, mode fs.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), mode), os.Chmod(name, mode))
}

func sourceFolder(t *testing.T) string {
	folder := t.TempDir()
	must(t, os.Chmod(folder, 0o755))
	return folder
}

func get(t *testing.T, c Cache, kind Kind, sources ...string) string {
	t.Helper()
	image, err := c.Get(t.Context(), sources, kind)
	must(t, err)
	return image
}

func TestAnImageHasItsSourcesAndNothingThatASandboxMayNotRead(t *testing.T) {
	folder, single, large := sourceFolder(t), filepath.Join(t.TempDir(), "one"), strings.Repeat("0123456789", 100_000)
	closed := fs.FileMode(0o000)
	if os.Geteuid() == 0 {
		closed = 0o700
	}
	write(t, folder+"/a b/é.txt", "\uFEFFtext\r\n", 0o644)
	write(t, folder+"/large", large, 0o755|fs.ModeSetuid)
	write(t, folder+"/key", "SECRET", closed)
	write(t, folder+"/private/open", "SECRET", 0o644)
	write(t, single, "alone", 0o644)
	write(t, single+".beside", "SECRET", 0o644)
	old := time.Unix(1_600_000_000, 5)
	must(t, os.Chmod(folder+"/private", closed), os.Symlink(single+".beside", folder+"/link"), syscall.Mkfifo(folder+"/pipe", 0o666), os.Chtimes(folder+"/large", old, old))
	defer os.Chmod(folder+"/private", 0o700) //nolint:errcheck // for the clean-up

	raw, err := os.ReadFile(get(t, Cache{Folder: t.TempDir()}, Edited, folder, single))
	must(t, err)
	image, err := erofs.Open(strings.NewReader(string(raw)))
	must(t, err)
	for name, want := range map[string]string{"0/a b/é.txt": "\uFEFFtext\r\n", "0/large": large, "0/key": "", "1": "alone"} {
		if got, err := fs.ReadFile(image, name); string(got) != want || err != nil {
			t.Errorf("%s holds %.20q, %v", name, got, err)
		}
	}
	if info, err := fs.Stat(image, "0/large"); err != nil || info.Mode()&0o7777 != 0o755 || !info.ModTime().Equal(old) {
		t.Errorf("the program is %v, %v", info, err)
	}
	if target, err := fs.ReadLink(image, "0/link"); target != single+".beside" {
		t.Errorf("the link leads to %q, %v", target, err)
	}
	if _, err := fs.Stat(image, "0/pipe"); err == nil || strings.Contains(string(raw), "SECRET") {
		t.Error("the image has a pipe, or what is closed to the sandbox")
	}
}

func TestAnImageServesUntilItsFilesChange(t *testing.T) {
	for _, kind := range []Kind{Edited, Installed} {
		c, folder := Cache{Folder: t.TempDir()}, sourceFolder(t)
		write(t, folder+"/lib/a.py", "1", 0o644)
		write(t, folder+"/tool", "1", 0o644)
		last := get(t, c, kind, folder)
		after := func(what string, wantNew bool, change func()) {
			time.Sleep(20 * time.Millisecond) // a tick of the clock that stamps files
			change()
			image := get(t, c, kind, folder)
			if (image != last) != wantNew {
				t.Errorf("kind %d, after %s: a new image is %t", kind, what, image != last)
			}
			last = image
		}
		after("nothing", false, func() {})
		after("new bytecode", kind == Edited, func() { write(t, folder+"/lib/__pycache__/a.pyc", "1", 0o644) })
		after("a new file", true, func() { write(t, folder+"/lib/b.py", "1", 0o644) })
		after("a replaced file", true, func() { must(t, os.Remove(folder+"/lib/b.py")); write(t, folder+"/lib/b.py", "2", 0o644) })
		after("an edit at the top", true, func() { write(t, folder+"/tool", "2", 0o644) })
		after("an edit below it", kind == Edited, func() { write(t, folder+"/lib/a.py", "2", 0o644) })
		after("an hour", kind == Installed, func() {
			notes, _ := filepath.Glob(c.Folder + "/*.folders")
			for _, name := range notes {
				must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-rescan)))
			}
		})

		if kept, _ := c.Prune(time.Hour); kept != 0 {
			t.Errorf("%d images that were just used were pruned", kept)
		} else if removed, size := c.Prune(0); removed < 3 || size == 0 {
			t.Errorf("pruned %d images of %d bytes", removed, size)
		} else if _, err := os.Stat(get(t, c, kind, folder)); err != nil {
			t.Errorf("after pruning: %v", err)
		}
	}
}

func TestAnImageGoesWithItsSource(t *testing.T) {
	c, gone := Cache{Folder: t.TempDir()}, sourceFolder(t)
	get(t, c, Installed, gone)
	kept := get(t, c, Installed, sourceFolder(t))
	files, _ := filepath.Glob(c.Folder + "/*")
	for _, name := range files {
		must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-2*rescan)))
	}
	must(t, os.Remove(gone))
	get(t, c, Edited, sourceFolder(t))
	if left, _ := filepath.Glob(c.Folder + "/*"); len(left) != 4 || !slices.Contains(left, kept) {
		t.Errorf("want two images with their locks, %s among them, and got %q", kept, left)
	}
}

// Some files of sysfs and FUSE have a size and no content.
func TestAFileThatEndsBeforeItsFirstByteIsAnError(t *testing.T) {
	folder := sourceFolder(t)
	write(t, folder+"/file", "text", 0o644)
	scanned, err := scan(t.Context(), []string{folder}, Edited)
	file, failure := os.Open(folder + "/file")
	must(t, err, failure)
	_, err = file.Seek(0, io.SeekEnd)
	must(t, err)
	if _, err := (&content{entry: scanned.entries["0/file"], ctx: t.Context(), file: file}).Read(make([]byte, 9)); err == nil {
		t.Error("the read gave nothing, and no error")
	}
}

func TestAFileThatIsSwappedAfterTheScanIsNotRead(t *testing.T) {
	folder, other := sourceFolder(t), filepath.Join(t.TempDir(), "other")
	write(t, folder+"/file", "public", 0o644)
	write(t, other, "SECRET", 0o600)
	scanned, err := scan(t.Context(), []string{folder}, Edited)
	must(t, err, os.Remove(folder+"/file"), os.Symlink(other, folder+"/file"))
	file, _ := scanned.Open("0/file")
	if got, err := io.ReadAll(file); len(got) > 0 || err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Errorf("read %q, %v", got, err)
	}
}
