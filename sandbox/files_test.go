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
)

// tarEntry is what a tree keeps of a file, a folder or a link. Text is the content or the target.
type tarEntry struct {
	Type    byte
	Name    string
	Mode    int64
	ModTime time.Time
	Text    string
}

func tarFile(name, text string) tarEntry {
	return tarEntry{Type: tar.TypeReg, Name: name, Mode: 0o644, Text: text}
}

func (l live) pack(entries ...tarEntry) *bytes.Buffer {
	var archive bytes.Buffer
	to := tar.NewWriter(&archive)
	for _, e := range entries {
		header := &tar.Header{Typeflag: e.Type, Name: e.Name, Mode: e.Mode, ModTime: e.ModTime, Format: tar.FormatPAX}
		if e.Type == tar.TypeReg {
			header.Size = int64(len(e.Text))
		} else {
			header.Linkname = e.Text
		}
		l.check(to.WriteHeader(header))
		_, _ = io.WriteString(to, e.Text[:header.Size]) // Close reports it
	}
	l.check(to.Close())
	return &archive
}

func (l live) readTree(folder string) (entries []tarEntry) {
	l.Helper()
	var archive bytes.Buffer
	l.check(l.box.ReadTree(l.Context(), folder, &archive))
	from := tar.NewReader(&archive)
	for header, err := from.Next(); !errors.Is(err, io.EOF); header, err = from.Next() {
		l.check(err)
		content, err := io.ReadAll(from)
		l.check(err)
		entries = append(entries, tarEntry{header.Typeflag, header.Name, header.Mode, header.ModTime, header.Linkname + string(content)})
	}
	return entries
}

func (l live) writeFile(name string, content []byte) error {
	return l.box.WriteFile(l.Context(), name, 0o644, int64(len(content)), bytes.NewReader(content))
}

func (l live) wantFile(name string, want []byte) {
	l.Helper()
	var got bytes.Buffer
	if err := l.box.ReadFile(l.Context(), name, &got); err != nil || !bytes.Equal(got.Bytes(), want) {
		l.Errorf("%s holds %d bytes, %.40q; want %d, %.40q: %v", name, got.Len(), got.Bytes(), len(want), want, err)
	}
}

var fileCases = []liveCase{
	{"a file goes in and comes out", func(l live) {
		for _, size := range []int{3<<20 + 1, 65536, 65535, 1, 0} {
			l.check(l.writeFile("new/folders/\xff file", noise(size)))
			l.wantFile("/workspace/new/folders/\xff file", noise(size))
		}
		const script = "#!/bin/sh\nfind $0 -printf %m\n"
		l.check(l.box.WriteFile(l.Context(), "/tmp/script", 0o750|fs.ModeSetuid, int64(len(script)), strings.NewReader(script)))
		l.prints(shell("/tmp/script"), "750")
	}},
	{"a write that fails leaves the old file and nothing else", func(l live) {
		l.check(l.writeFile("whole/file", []byte("old")))
		for _, c := range []struct {
			announced, real int
			field           string
		}{
			{10, 9, "files"}, {10, 11, "files"}, {1 << 20, 1<<20 - 1, "files"}, {100_000, 200_000, "files"},
			{20 << 20, 20 << 20, "limits.scratch_bytes"}, {25 << 20, 0, "limits.input_bytes"}, {-1, 0, "limits.input_bytes"},
		} {
			l.wantBadRequest(l.box.WriteFile(l.Context(), "whole/file", 0o644, int64(c.announced), bytes.NewReader(make([]byte, c.real))), c.field)
			l.prints(shell("find whole -type f; head -c 9 whole/file"), "whole/file\nold")
		}
		for _, name := range []string{"whole", "whole/file/below", "/usr/glovebox-test-file", strings.Repeat("n", 300)} {
			l.wantBadRequest(l.writeFile(name, nil), "files")
		}
		l.wantBadRequest(l.writeFile("a\x00b", nil), "path")
	}},
	{"only a regular file within the limit is read", func(l live) {
		l.prints(shell("mkdir odd; cd odd; echo x > file; ln -s file link; mkfifo pipe; truncate -s 9M big; echo x > locked; chmod 0 locked"), "")
		for _, name := range []string{"odd", "odd/link", "odd/pipe", "odd/big", "odd/locked", "/dev/zero"} {
			l.wantBadRequest(l.box.ReadFile(l.Context(), name, io.Discard), "files")
		}
		for _, err := range []error{l.box.ReadFile(l.Context(), "absent", io.Discard), l.box.ReadTree(l.Context(), "absent", io.Discard)} {
			if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent") {
				l.Errorf("reading what is absent: %v", err)
			}
		}
		l.wantBadRequest(l.box.ReadTree(l.Context(), "odd/file", io.Discard), "path")
		l.wantBadRequest(l.box.ReadTree(l.Context(), "odd", io.Discard), "limits.output_bytes")
		l.prints(shell("rm odd/big"), "")
		l.wantBadRequest(l.box.ReadTree(l.Context(), "odd", io.Discard), "files")
		l.prints(shell("rm -f odd/locked"), "")
		if got := l.readTree("odd"); len(got) != 2 || got[0].Name != "file" || got[1].Name != "link" {
			l.Errorf("a tree with a pipe came out as %v", got)
		}
	}},
	{"a tree keeps its modes, times, empty folders and links", func(l live) {
		then := time.Unix(1_000_000_000, 123_456_789)
		tree := []tarEntry{
			{tar.TypeDir, "a/", 0o555, then, ""},
			{tar.TypeReg, "a.txt", 0o400, then.Add(time.Hour), ""},
			{tar.TypeDir, "a/empty/", 0o700, then.Add(time.Minute), ""},
			{tar.TypeReg, "a/run", 0o755, then.Add(time.Second), string(noise(200_000))},
			{tar.TypeSymlink, "dangling", 0o777, then, "/absent"},
			{tar.TypeSymlink, "link", 0o777, then, "a"},
			{tar.TypeReg, strings.Repeat("long é\xff", 20), 0o666, then.AddDate(50, 0, 0), "x"},
		}
		l.check(l.box.WriteTree(l.Context(), "tree/below", l.pack(tree...)))
		l.prints(shell(`cd tree/below; find a link/run -prune -printf '%m %Ts %y\n'; readlink link`), "555 1000000000 d\n755 1000000001 f\na\n")
		if diff := cmp.Diff(tree, l.readTree("tree/below")); diff != "" {
			l.Error(diff)
		}
	}},
	{"an archive of a whole folder fits any folder", func(l live) {
		for _, folder := range []string{".", "/tmp", "fresh"} {
			l.check(l.box.WriteTree(l.Context(), folder, l.pack(tarEntry{Type: tar.TypeDir, Name: "./", Mode: 0o755}, tarEntry{Type: tar.TypeReg, Name: "./tool", Mode: 0o6755})))
			l.prints(shell(`find "$1/tool" -printf %m`, folder), "755")
		}
		l.check(l.box.WriteTree(l.Context(), "nothing", l.pack()))
		if got := l.readTree("nothing"); got != nil {
			l.Errorf("an empty tree came out as %v", got)
		}
	}},
	{"nothing of an archive is stored from its faulty entry on", func(l live) {
		good := tarFile("good", "1")
		for name, c := range map[string]struct {
			archive io.Reader
			field   string
		}{
			"parent":   {l.pack(good, tarFile("a/../../escaped", "")), "files"},
			"absolute": {l.pack(good, tarFile("/workspace/bad/escaped", "")), "files"},
			"by link":  {l.pack(good, tarEntry{Type: tar.TypeSymlink, Name: ".up", Text: ".."}, tarFile(".up/escaped", "")), "files"},
			"device":   {l.pack(good, tarEntry{Type: tar.TypeChar, Name: "null"}), "files"},
			"clash":    {l.pack(good, tarFile("good/below", "")), "files"},
			"cut":      {io.LimitReader(l.pack(good, tarFile("cut", string(noise(200_000)))), 100_000), "files"},
			"garbage":  {io.MultiReader(io.LimitReader(l.pack(good), 1024), bytes.NewReader(noise(2000))), "files"},
			"too big":  {l.pack(good, tarFile("big", strings.Repeat("x", 24<<20))), "limits.input_bytes"},
		} {
			l.wantBadRequest(l.box.WriteTree(l.Context(), "bad/"+name, c.archive), c.field)
			l.prints(shell(`mkdir -p bad; find bad -type f ! -path "bad/$1/good" -print -o -type f -delete`, name), "")
		}
	}},
}
