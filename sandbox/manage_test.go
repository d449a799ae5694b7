package sandbox_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox/glovebox/sandbox"
)

var manageCases = []liveCase{
	{"a folder is listed and its entries described", func(l live) {
		l.prints(shell("mkdir -m 750 d d/sub; cd d; printf 12345 > file; chmod 640 file; ln -s file link; mkfifo -m 600 pipe; touch -hd @1000 *"), "")
		then := time.Unix(1000, 0)
		want := []sandbox.FileInfo{
			{Name: "file", Mode: 0o640, Size: 5, ModTime: then},
			{Name: "link", Mode: fs.ModeSymlink | 0o777, ModTime: then, Target: "file"},
			{Name: "pipe", Mode: fs.ModeIrregular | 0o600, ModTime: then},
			{Name: "sub", Mode: fs.ModeDir | 0o750, ModTime: then},
		}
		got, err := l.box.ReadDir(l.Context(), "d")
		l.check(err)
		for _, entry := range want {
			info, err := l.box.Stat(l.Context(), "d/"+entry.Name)
			l.check(err)
			got = append(got, info)
		}
		if diff := cmp.Diff(append(want, want...), got); diff != "" {
			l.Error(diff)
		}
		_, err = l.box.ReadDir(l.Context(), "d/file")
		l.wantBadRequest(err, "path")
	}},
	{"what is absent is told apart", func(l live) {
		ctx := l.Context()
		_, stat := l.box.Stat(ctx, "absent")
		_, list := l.box.ReadDir(ctx, "absent")
		for i, err := range []error{
			stat, list, l.box.Chmod(ctx, "absent", 0), l.box.Move(ctx, "absent", "x/y"), l.box.Remove(ctx, "absent/below", true),
			l.box.ReadRange(ctx, "absent", 0, 1, io.Discard),
		} {
			if !errors.Is(err, fs.ErrNotExist) {
				l.Errorf("operation %d: %v", i, err)
			}
		}
	}},
	{"a range is read from a file past the limit on outputs", func(l live) {
		l.prints(shell("truncate -s 9M big; printf abcdef >> big"), "")
		for _, c := range []struct {
			offset, length int64
			want           string
		}{{9<<20 + 1, 2, "bc"}, {9<<20 + 4, 9, "ef"}, {9 << 20, -1, "abcdef"}, {1 << 62, 1, ""}, {0, 0, ""}} {
			var got strings.Builder
			if err := l.box.ReadRange(l.Context(), "big", c.offset, c.length, &got); err != nil || got.String() != c.want {
				l.Errorf("%+v: got %q, %v", c, &got, err)
			}
		}
		l.wantBadRequest(l.box.ReadRange(l.Context(), "big", 0, -1, io.Discard), "files")
		l.check(l.box.Remove(l.Context(), "big", false))
	}},
	{"folders are made, moved and removed", func(l live) {
		ctx := l.Context()
		l.check(errors.Join(l.box.Mkdir(ctx, "m/a", 0o777), l.box.Mkdir(ctx, "m/a", 0o700), l.writeFile("m/f", nil)))
		l.check(errors.Join(l.box.Chmod(ctx, "m/f", 0o711), l.box.Move(ctx, "m/f", "m/new/g")))
		l.prints(shell("find m/a m/new/g -printf '%m\\n'; echo kept > keep; ln -s /workspace m/up; chmod 0 m/a; chmod 500 m/new"), "777\n711\n")
		l.prints(python("import os\nos.chdir('m')\nfor _ in range(60): os.mkdir('n' * 100); os.chdir('n' * 100)"), "")
		for _, err := range []error{l.box.Remove(ctx, "m", false), l.box.Remove(ctx, "", true), l.box.Mkdir(ctx, "keep", 0o755), l.box.Chmod(ctx, "m/up", 0)} {
			l.wantBadRequest(err, "path")
		}
		l.check(l.box.Remove(ctx, "m", true))
		l.prints(shell("test ! -e m && cat keep"), "kept\n")
	}},
	{"no link leads the init to its own entries in /proc", func(l live) {
		ctx := l.Context()
		l.prints(shell("ln -s /proc/self own; ln -s /proc/self/fd/1 stream"), "")
		_, stat := l.box.Stat(ctx, "own/fd/1")
		_, list := l.box.ReadDir(ctx, "own/fd")
		for i, err := range []error{
			stat, list, l.box.ReadFile(ctx, "own/environ", io.Discard), l.box.ReadRange(ctx, "own/maps", 0, 9, io.Discard),
			l.box.ReadFile(ctx, "stream", io.Discard), l.box.ReadTree(ctx, "own", io.Discard), l.writeFile("own/comm", []byte("x")),
			l.box.Chmod(ctx, "own/fd/1", 0o600), l.box.Chmod(ctx, "stream", 0o600),
		} {
			if !errors.As(err, new(*sandbox.RequestError)) {
				l.Errorf("operation %d: %v", i, err)
			}
		}
	}},
	{"an archive is checked without a sandbox", func(l live) {
		link := tarEntry{Type: tar.TypeSymlink, Name: "link", Text: "/tmp"}
		l.check(sandbox.CheckTree(l.pack(link, tarFile("a/b", "x"), tarEntry{Type: tar.TypeLink, Name: "c", Text: "./a/b"}), l.policy.Limits))
		for _, bad := range []tarEntry{
			tarFile("../x", ""), tarFile("/x", ""), tarFile("link/x", ""), tarFile(".", ""), tarFile(strings.Repeat("n", 256), ""),
			{Type: tar.TypeDir, Name: "link"}, {Type: tar.TypeLink, Name: "hard", Text: "../x"}, {Type: tar.TypeFifo, Name: "pipe"},
		} {
			l.wantBadRequest(sandbox.CheckTree(l.pack(link, bad), l.policy.Limits), "files")
		}
		l.wantBadRequest(sandbox.CheckTree(io.LimitReader(l.pack(tarFile("cut", "0123456789")), 515), l.policy.Limits), "files")
	}},
	{"an export past the limit on outputs makes a copy of the sandbox", func(l live) {
		l.prints(shell("head -c 9M /dev/zero > large; ln large same; mkdir ~/.tool; echo set > ~/.tool/rc"), "")
		var archive bytes.Buffer
		l.check(l.box.Export(l.Context(), &archive))
		policy := l.policy
		policy.Limits.Input = 1 << 20
		second := openLive(l.T, l.runner, sandbox.Request{Policy: policy})
		second.check(second.box.Import(l.Context(), &archive))
		second.prints(shell("find same -printf '%s %n\\n'; cat ~/.tool/rc"), "9437184 2\nset\n")
		second.wantBadRequest(second.box.Import(l.Context(), l.pack(tarFile("tmp/x", ""))), "files")
	}},
}
