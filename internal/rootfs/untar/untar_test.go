//go:build unix

package untar

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var roomy = Limits{Bytes: 1 << 20, Entries: 100}

// archive builds a tar from entries such as "dir/", "file=text", "link->target" and "hard=>target".
func archive(t *testing.T, entries ...string) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		name, text, _ := strings.Cut(entry, "=")
		header := tar.Header{Name: name, Size: int64(len(text))}
		if name, target, ok := strings.Cut(entry, "->"); ok {
			header = tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			header = tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeLink}
		}
		if err := w.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(w, text[:header.Size])
	}
	w.Close()
	return &out
}

func listing(t *testing.T, dir string) (entries []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		if err != nil || path == dir {
			return err
		} else if d.IsDir() {
			entries = append(entries, name+"/")
		} else if target, err := os.Readlink(path); err == nil {
			entries = append(entries, name+"->"+target)
		} else {
			text, _ := os.ReadFile(path)
			entries = append(entries, name+"="+string(text))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func TestLayers(t *testing.T) {
	for name, c := range map[string]struct{ lower, upper, want []string }{
		"names as tools write them": {nil, []string{"./", "/a=1", "./b//é c=2"}, []string{"a=1", "b/", "b/é c=2"}},
		"whiteout":                  {[]string{"a/b=1", "c=2"}, []string{".wh.a", ".wh.absent"}, []string{"c=2"}},
		"whiteout spares its layer": {[]string{"a=1"}, []string{"a=2", ".wh.a"}, []string{"a=2"}},
		"opaque first":              {[]string{"a/b/c=1"}, []string{"a/.wh..wh..opq", "a/b/d=2"}, []string{"a/", "a/b/", "a/b/d=2"}},
		"opaque last":               {[]string{"a/b/c=1"}, []string{"a/b/d=2", "a/.wh..wh..opq"}, []string{"a/", "a/b/", "a/b/d=2"}},
		"kinds change":              {[]string{"a/b=1", "c=2"}, []string{"a=3", "c/"}, []string{"a=3", "c/"}},
		"through an inner link":     {[]string{"usr/lib/", "lib->usr/lib"}, []string{"lib/a=1"}, []string{"lib->usr/lib", "usr/", "usr/lib/", "usr/lib/a=1"}},
		"hard link keeps its text":  {[]string{"a=1", "b=>a"}, []string{"a=2"}, []string{"a=2", "b=1"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			tree, err := Open(dir, roomy)
			if err != nil {
				t.Fatal(err)
			}
			if err := errors.Join(tree.Layer(archive(t, c.lower...)), tree.Layer(archive(t, c.upper...)), tree.Close()); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, listing(t, dir)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNothingOutsideTheFolderIsTouched(t *testing.T) {
	outside := t.TempDir()
	canary := filepath.Join(outside, "canary")
	if err := os.WriteFile(canary, []byte("alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	up := "../" + filepath.Base(outside)
	for _, entries := range [][]string{
		{up + "/new=1"},
		{"l->" + outside, "l/new=1"},
		{"l->" + up, "l/deep/new=1"},
		{"l->" + up, "l/.wh.canary"},
		{"l->" + up, "l/.wh..wh..opq"},
		{"l->" + up, "h=>l/canary"},
		{"h=>" + up + "/canary"},
		{"h=>" + canary},
		{".wh..."},
		{"l->l", "l/new=1"},
		{strings.Repeat("a/", maxDepth+1)},
	} {
		tree, err := Open(t.TempDir(), roomy)
		if err != nil {
			t.Fatal(err)
		}
		if err := tree.Layer(archive(t, entries...)); err == nil {
			t.Errorf("%q was accepted", entries)
		}
		tree.Close()
	}
	if _, err := Extract(t.TempDir(), archive(t, "l->"+canary, "l=replaced"), roomy); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff([]string{"canary=alive"}, listing(t, outside)); diff != "" {
		t.Error(diff)
	}
}

func TestLimits(t *testing.T) {
	limits := Limits{Bytes: 4, Entries: 3}
	if size, err := Extract(t.TempDir(), archive(t, "a=12", "b=34", ".wh.c"), limits); size != 4 || err != nil {
		t.Errorf("at the limits: %d bytes, %v", size, err)
	}
	oneHeader := archive(t, strings.Repeat("n", 200)+"=1").Bytes()[:1024]
	for name, r := range map[string]io.Reader{
		"bytes":           archive(t, "a=12", "b=345"),
		"entries":         archive(t, "a", "b", "c", "d"),
		"implied folders": archive(t, "a/b/c/d"),
		"endless headers": bytes.NewReader(bytes.Repeat(oneHeader, 1000)),
	} {
		if _, err := Extract(t.TempDir(), r, limits); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Extract(t.TempDir(), io.LimitReader(archive(t, "a=1234"), 514), limits); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut archive: %v", err)
	}
}

func TestNoPrivilegeSurvivesAndAllIsReadable(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	then := time.Unix(1_600_000_000, 0)
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, header := range []tar.Header{
		{Name: "closed/", Mode: 0},
		{Name: "closed/implied/setuid", Mode: 0o6700, ModTime: then},
		{Name: "private", Mode: 0o600, Uid: 4242},
		{Name: "device", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3},
		{Name: "pipe", Typeflag: tar.TypeFifo},
	} {
		if err := w.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	if _, err := Extract(dir, &out, roomy); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		".": "drwxr-xr-x", "closed": "drwxr-xr-x", "closed/implied": "drwxr-xr-x",
		"closed/implied/setuid": "-rwxr-xr-x", "private": "-rw-r--r--", "device": "", "pipe": "",
	} {
		got := ""
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			got = fmt.Sprint(info.Mode())
			if info.Mode() == 0o755 && !info.ModTime().Equal(then) {
				t.Errorf("%s was modified at %v", name, info.ModTime())
			}
		}
		if got != want {
			t.Errorf("%s: mode %q, want %q", name, got, want)
		}
	}
}
