package api_test

import (
	"archive/tar"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// tarOf gives each regular file its own name as content.
func tarOf(t testing.TB, headers ...tar.Header) string {
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		content := ""
		if h.Typeflag == 0 {
			content = h.Name
		}
		h.Size, h.Mode = int64(len(content)), h.Mode|0o600
		must(t, w.WriteHeader(&h))
		_, err := io.WriteString(w, content)
		must(t, err)
	}
	must(t, w.Close())
	return archive.String()
}

func namesInTar(t testing.TB, archive string) (names []string) {
	for r := tar.NewReader(strings.NewReader(archive)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		must(t, err)
		names = append(names, h.Name)
	}
}

func TestFilesCanBeManagedBesideACell(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	b := keep(s.Client, "")
	defer b.occupy()()

	b.Call(204, "PUT /files/d/a.html", "0123456789")
	b.Call(204, "PUT /files/d/run?mode=0755", "#!/bin/sh\necho ran")
	b.Call(204, "PUT /files/d/empty?folder=true&mode=700", "")
	b.Call(204, "PUT /files/.rc?in=home", "mine")
	b.want(200, "POST /commands", `{"command": "d/run; cat ~/.rc; ln -s a.html d/link; mkfifo d/pipe"}`, `"stdout":"ran\nmine"`)
	b.want(200, "GET /files/.rc?in=home", "", "mine")
	b.want(200, "GET /files/?stat=true", "", `"name":"workspace","kind":"folder"`)
	for _, entry := range []string{
		`"a.html","kind":"file","size":10,"mode":"0644"`, `"empty","kind":"folder","size":0,"mode":"0700"`, `"target":"a.html"`, `"pipe","kind":"other"`,
	} {
		b.want(200, "GET /files/d?list=true", "", entry)
	}

	for asked, want := range map[string]string{"2-4": "234 2-4", "7-": "789 7-9", "-2": "89 8-9", "8-99999999999999999999": "89 8-9"} {
		text, h := b.Call(206, "GET /files/d/a.html", "", "Range", "bytes="+asked)
		if got := text + " " + strings.TrimPrefix(h.Get("Content-Range"), "bytes "); got != want+"/10" ||
			h.Get("Content-Type") != "application/octet-stream" || !strings.HasPrefix(h.Get("Content-Disposition"), "attachment") {
			t.Errorf("the range %s is %s, with %v", asked, got, h)
		}
	}
	b.Call(416, "GET /files/d/a.html", "", "Range", "bytes=10-")
	b.Call(200, "GET /files/d/a.html", "", "Range", "bytes=0-1,3-4")

	archive, _ := b.Call(200, "GET /files/d?tar=true", "")
	b.Call(204, "PUT /files/copy?tar=true", archive)
	b.want(200, "POST /commands", `{"command": "copy/run; cat copy/link; ls -d copy/empty"}`, `"stdout":"ran\n0123456789copy/empty\n"`)
	b.Call(204, "PATCH /files/d/a.html", `{"path": "new/b", "mode": "0600"}`)
	b.want(200, "GET /files/new/b?stat=true", "", `"mode":"0600"`)
	b.Call(404, "GET /files/d/a.html?stat=true", "")
	b.Call(204, "DELETE /files/new/b", "")
	b.Call(422, "DELETE /files/d", "")
	b.Call(204, "DELETE /files/d?recursive=true", "")
	b.Call(404, "DELETE /files/d", "")

	chain, _ := s.Call(200, "GET /v1/audit?limit=1000", "")
	for _, kind := range []string{"file_written", "folder_made", "file_read", "tree_read", "tree_written", "file_moved", "mode_changed", "file_removed"} {
		if !strings.Contains(chain, "sandbox."+kind) {
			t.Errorf("the audit chain has no %s", kind)
		}
	}
	if strings.Contains(chain, "a.html") || !strings.Contains(chain, store.Digest([]byte("/workspace/d/a.html"))) {
		t.Error("the audit chain must name a path by its digest alone")
	}
}

func TestBadFileRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	policy := sandbox.Strict()
	policy.Limits.Input, policy.Limits.Output = 1000, 1000
	s := serve(t, options{Kept: keeping(), Profile: only(runs.Profile{Name: "p", Policy: policy})})
	b, other := keep(s.Client, ""), s.as("other", store.RoleRun)
	b.want(200, "POST /commands", `{"command": "head -c 2000 /dev/zero > big"}`, `"status":"ok"`)

	first := tar.Header{Name: "first"}
	for _, archive := range []string{
		tarOf(t, first, tar.Header{Name: "../up"}),
		tarOf(t, first, tar.Header{Name: "/tmp/absolute"}),
		tarOf(t, first, tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/tmp"}, tar.Header{Name: "link/through"}),
		tarOf(t, first, tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../outside"}),
		tarOf(t, first, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}),
		tarOf(t, first, tar.Header{Name: "cut"})[:1024+512+1],
		"not a tar",
	} {
		b.Call(422, "PUT /files/?tar=true", archive)
	}
	for route, body := range map[string]string{
		"GET /files/..%2Fetc?list=true": "", "GET /files/%2Fetc?list=true": "", "DELETE /files/..%2Ftmp": "", "PUT /files/..%2Fx?in=home": "",
		"DELETE /files/?recursive=true": "", "DELETE /files/big?recursve=true": "", "GET /files/big?in=etc": "", "GET /files/big?list=true": "",
		"GET /files/big?stat=true&tar=true": "", "PUT /files/x?mode=4755": "", "PUT /files/x?folder=true": "text", "PUT /files/x?tar=yes": "",
		"PATCH /files/big": `{"path": "../x", "mode": "0600"}`, "PATCH /files/big?in=workspace": `{}`,
	} {
		b.Call(422, route, body)
	}
	for _, route := range []string{"GET /files/big?stat=true", "GET /files/?tar=true", "PUT /files/x?folder=true", "DELETE /files/big"} {
		b.as(other).Call(404, route, "")
	}
	b.as(other).Call(404, "PATCH /files/big", `{"mode": "0600"}`)

	b.want(422, "PUT /files/x?mode=644", strings.Repeat("x", 1001), "limits.input_bytes")
	b.want(422, "GET /files/?tar=true", "", "limits.output_bytes")
	b.want(422, "GET /files/big", "", "limits.output_bytes")
	b.Call(206, "GET /files/big", "", "Range", "bytes=1000-")

	left := apitest.JSON[struct{ Entries []struct{ Name, Mode string } }](b.Client, 200, "GET /files/?list=true", "").Entries
	if len(left) != 1 || left[0].Name != "big" || left[0].Mode != "0644" {
		t.Errorf("the workspace has %v", left)
	}
}
