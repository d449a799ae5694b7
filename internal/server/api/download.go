package api

import (
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/sandbox"
)

func downloadOperation(id, path, summary string) huma.Operation {
	return huma.Operation{
		OperationID: id, Method: http.MethodGet, Path: path, Summary: summary, Parameters: pathParameters("id", "path"),
		Responses: map[string]*huma.Response{"200": {Description: "The file", Content: binaryContent("application/octet-stream")}},
	}
}

// sendFile answers with a file that came out of a sandbox, or went into one.
func (s *Server) sendFile(w http.ResponseWriter, r *http.Request, file sandbox.File) error {
	content, err := file.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	setDownloadHeaders(w.Header(), file)
	// After a failure the answer falls short of its length, which every client notices.
	if _, err := io.CopyBuffer(w, content, make([]byte, min(file.Len()+1, writeSize))); err != nil && r.Context().Err() == nil {
		s.Log.Warn("send a file", "sha256", file.SHA256, "error", err)
	}
	return nil
}

// setDownloadHeaders makes sure that a browser saves a sandbox's file and never runs it.
func setDownloadHeaders(h http.Header, f sandbox.File) {
	kind := "application/octet-stream"
	if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, f.MIME) {
		kind = f.MIME
	}
	h.Set("Content-Type", kind)
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(f.Path)}))
	h.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Content-Length", strconv.FormatInt(f.Size, 10))
	h.Set("ETag", `"`+f.SHA256+`"`)
}
