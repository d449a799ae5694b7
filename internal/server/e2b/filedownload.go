package e2b

import (
	"cmp"
	"compress/gzip"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

func (s *server) downloadFile(w http.ResponseWriter, r *http.Request) error {
	// The content waits in a spool, so that it is in the record before it leaves, and a slow client holds up nothing.
	download := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer download.Close()
	var file sandbox.File
	var details sandbox.FileDetails
	err := s.withFiles(r.Context(), r.URL.Query().Get("path"), func(files *sandboxes.Files, at string) (err error) {
		if details, err = inspectFile(r.Context(), files, at); err != nil {
			return err
		} else if finalMode(details).IsDir() {
			return refuse(http.StatusBadRequest, "%.200q is a directory", at)
		}
		file, w, err = api.ReceiveFile(w, r, files, cmp.Or(details.Target, at), download.Save)
		file.Path = at
		return err
	})
	if err != nil {
		return err
	}
	content, err := file.Reader()
	if err != nil {
		return err
	}
	defer content.Close()

	// A browser saves the file. Should one show it, it has an origin of its own and runs nothing.
	header := w.Header()
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(file.Path)}))
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(file.Path)), "application/octet-stream"))
	header.Set("Last-Modified", details.ModTime.UTC().Format(http.TimeFormat))
	header.Set("Accept-Ranges", "bytes")
	header.Set("Vary", "Accept-Encoding")
	// After a failure the answer falls short of its length or of gzip's end, which clients notice.
	if file.Size == 0 || r.Header.Get("Range") != "" || !acceptsGzip(r.Header.Get("Accept-Encoding")) {
		header.Set("Content-Length", strconv.FormatInt(file.Size, 10))
		_, _ = io.Copy(w, content)
		return nil
	}
	header.Set("Content-Encoding", "gzip")
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	if _, err := io.Copy(zipped, content); err == nil {
		_ = zipped.Close()
	}
	return nil
}

func acceptsGzip(accepted string) bool {
	for choice := range strings.SplitSeq(accepted, ",") {
		if coding, parameters, _ := mime.ParseMediaType(choice); coding == "gzip" {
			weight, _ := strconv.ParseFloat(cmp.Or(parameters["q"], "1"), 64)
			return weight > 0
		}
	}
	return false
}
