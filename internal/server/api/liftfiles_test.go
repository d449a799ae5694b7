package api

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/sandbox"
)

// lift reads a run request as a large one is read.
func lift(t *testing.T, body io.Reader) (in runRequest, err error) {
	lifted := &liftedFiles{in: bufio.NewReaderSize(body, 16), spool: spool.New(t.TempDir()), files: map[string]sandbox.File{}, reserve: func(int) error { return nil }}
	text, err := io.ReadAll(lifted)
	if err == nil {
		err = decodeJSON("body", text, &in)
	}
	lifted.restore(in.Files)
	return in, err
}

func FuzzLiftedFilesAreThoseThatWereSent(f *testing.F) {
	for _, body := range []string{
		`{"code": "x", "files": [{"path": "a", "content_base64": "aGk+Pz8/"}, {"content_base64" : "", "path": "b"}, {"path": "d", "folder": true}]}`,
		`{"files": [{"mode": "0755", "content_base64": "aGk\u002bPz8\/\r\naGk=", "path": "content_base64"}]}`,
		`{"params": {"files": [{"content_base64": "aGk="}], "a": {"content_base64": "aGk="}}, "code": "\"files\": [{\"content_base64\": \"\\"}`,
		`{"files": [{"path": "a", "content_base64": "aGk="}], "files": [{"path": "b", "Content_Base64": "eA==", "content_base64": null}]}`,
		`{"files": [{"content_base64": "aGk"}]}`, `{"files": [{"content_base64": "aG*="}]}`, `{"files": [{"content_base64": "aGk=`, `{"files": [{"content_base64": "\x"}]}`,
		`{"files": [{"content_base64": "aGk=aGk="}]}`, "{\"files\": [{\"content_base64\": \"aG\nk=\"}]}",
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		var plain runRequest
		want := decodeJSON("body", []byte(body), &plain)
		got, err := lift(t, iotest.OneByteReader(strings.NewReader(body)))
		if (err == nil) != (want == nil) {
			t.Fatalf("streamed: %v; whole: %v", err, want)
		} else if err != nil {
			return
		}
		for i, file := range got.Files {
			if file.uploaded != nil {
				got.Files[i].Content, got.Files[i].uploaded = file.uploaded.Content, nil
			}
		}
		if diff := cmp.Diff(plain, got, cmp.AllowUnexported(runRequest{}, inputFile{}), cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	})
}
