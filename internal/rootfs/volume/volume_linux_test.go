package volume

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/testenv"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// filled returns a volume whose workspace a script has filled. Beside it is the file outside/canary, which must stay as it is.
func filled(t *testing.T, script string) string {
	top := t.TempDir()
	canary := filepath.Join(top, "outside", "canary")
	v, err := Open(t.Context(), top+"/disk")
	must(t, err)
	must(t, v.Close(), os.Mkdir(filepath.Dir(canary), 0o755), os.WriteFile(canary, bytes.Repeat([]byte("canary"), 1<<20), 0o600))
	fill := exec.CommandContext(t.Context(), "sh", "-ec", "umask 022\n"+script)
	fill.Dir = v.path + "/workspace"
	if said, err := fill.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	t.Cleanup(func() {
		must(t, Remove(v.path), Remove(v.path))
		if _, err := os.Lstat(v.path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the volume is still there: %v", err)
		}
		if info, err := os.Stat(canary); err != nil || info.Mode() != 0o600 {
			t.Errorf("the canary: %v, %v", info, err)
		}
	})
	return v.path
}

// dig makes a chain of folders.
func dig(t *testing.T, folder string, depth int) {
	fd, err := unix.Open(folder, folderFlags, 0)
	for range depth {
		must(t, err, unix.Mkdirat(fd, "d", 0o755))
		above := fd
		fd, err = unix.Openat(above, "d", folderFlags, 0)
		unix.Close(above)
	}
	must(t, err, unix.Close(fd))
}

func TestTreeIsReadWithinItsFolderWhateverItHolds(t *testing.T) {
	path := filled(t, `ln -s ../../outside folder-link; ln -s ../../outside/canary file-link; mkfifo pipe
		head -c 1M /dev/urandom >a; ln a b; chmod 4755 a; truncate -s 8M sparse
		mkdir locked; echo secret >locked/file; chmod 0 locked/file locked; echo home >../home/note`)
	if usage, _, err := measure(t.Context(), path); err != nil || usage.Files != 9 || usage.Bytes < 1<<20 || usage.Bytes > 1<<20+64<<10 {
		t.Errorf("measured %+v, %v", usage, err)
	}
	var archive bytes.Buffer
	must(t, Pack(path, &archive))
	var got []string
	for from := tar.NewReader(&archive); ; {
		h, err := from.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		content, err := io.ReadAll(from)
		must(t, err)
		if len(content) > 10 {
			content = fmt.Append(nil, len(content))
		}
		got = append(got, strings.TrimSpace(fmt.Sprintf("%c %o %s %s%s", h.Typeflag, h.Mode, h.Name, h.Linkname, content)))
	}
	want := []string{
		"5 755 home/", "0 644 home/note home", "5 755 workspace/", "0 755 workspace/a 1048576", "1 755 workspace/b workspace/a",
		"2 777 workspace/file-link ../../outside/canary", "2 777 workspace/folder-link ../../outside",
		"5 0 workspace/locked/", "0 0 workspace/locked/file secret", "0 644 workspace/sparse 8388608",
	}
	if !slices.Equal(got, want) {
		t.Errorf("packed\n%s", strings.Join(got, "\n"))
	}
	if info, err := os.Stat(path + "/workspace/locked"); err != nil || info.Mode().Perm() != 0 {
		t.Errorf("the locked folder: %v, %v", info, err)
	}
}

func TestTreeOfAnyDepthIsMeasuredAndRemoved(t *testing.T) {
	var before unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &before), unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 128, Max: before.Max}))
	t.Cleanup(func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &before)) })
	path := filled(t, "touch z")
	dig(t, path+"/workspace", 5000)
	if usage, _, err := measure(t.Context(), path); err != nil || usage.Files != 5001 {
		t.Errorf("measured %+v, %v", usage, err)
	}
	if err := Pack(path, io.Discard); !errors.Is(err, ErrUnpackable) {
		t.Errorf("packing: %v", err)
	}
}

func TestVastSparseFileIsNotPacked(t *testing.T) {
	if err := Pack(filled(t, "truncate -s 2G sparse"), io.Discard); !errors.Is(err, ErrUnpackable) {
		t.Errorf("got %v", err)
	}
}

func TestFolderThatMovesUpDoesNotLeadAWalkOut(t *testing.T) {
	path := filled(t, "")
	const depth = openLevels + 10
	dig(t, path+"/workspace", depth)
	w := &walker{need: 0o500}
	w.visit = func(*entry) error {
		if len(w.levels) > depth {
			must(t, os.Rename(path+"/workspace"+strings.Repeat("/d", depth-1), path+"/workspace/moved"))
		}
		return nil
	}
	if err := w.walk(t.Context(), path, folderNames()); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
}

func TestAsAPlainUser(t *testing.T) { testenv.RunAs(t, 54321, nil, "^TestTree") }
