package e2b

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// maxUploadedFiles bounds the files of one request.
const maxUploadedFiles = 10_000

// writtenFile has no more fields than these, since some versions of the Python SDK pass them all to a constructor.
type writtenFile struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// uploadFiles reads the whole body first, so that a bad one changes nothing and a slow one does not keep the sandbox running.
func (s *server) uploadFiles(w http.ResponseWriter, r *http.Request) error {
	body := api.Stream(r)
	switch coding := strings.ToLower(r.Header.Get("Content-Encoding")); coding {
	case "", "identity":
	case "gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return api.Unreadable(err)
		}
		body = s.Bound(w, unzipped)
	default:
		return refuse(http.StatusBadRequest, "the Content-Encoding %.40q is not gzip", coding)
	}
	uploads := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer uploads.Close()
	received, err := receiveFiles(r, body, uploads)
	if err != nil {
		return api.Unreadable(err)
	}
	metadata := sandbox.Attributes{Prefix: metadataPrefix, Values: map[string]string{}}
	for name, values := range r.Header {
		if key, found := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); found {
			metadata.Values[key] = strings.Join(values, ", ")
		}
	}
	var written []writtenFile
	err = s.withFiles(r.Context(), home, func(files *sandboxes.Files, _ string) error {
		for _, file := range received {
			if err := files.Overwrite(r.Context(), file, metadata); err != nil {
				return changeError(err)
			}
			written = append(written, writtenFile{path.Base(file.Path), file.Path, "file", metadata.Values})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, written)
}

// receiveFiles returns at least one file, each with an absolute path of its own.
func receiveFiles(r *http.Request, body io.Reader, to *spool.Spool) (files []sandbox.File, _ error) {
	named, taken, names := r.URL.Query().Get("path"), map[string]bool{}, 0
	add := func(name string, content io.Reader) error {
		at, err := filePath(name)
		switch {
		case err != nil:
			return err
		case name == "":
			return errors.New("a file has no path; give one in the query, or as the filename of its part")
		case taken[at]:
			return refuse(http.StatusBadRequest, "%.200q comes twice in one upload", at)
		case len(files) == maxUploadedFiles:
			return refuse(http.StatusBadRequest, "one upload can have at most %d files", maxUploadedFiles)
		}
		file, err := to.Add(at, content)
		files, taken[at], names = append(files, file), true, names+len(at)
		return cmp.Or(err, api.ReserveForNames(r.Context(), len(files), names))
	}
	kind, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind == "application/octet-stream" {
		err := add(named, body)
		return files, err
	} else if kind != "multipart/form-data" {
		return nil, errors.New("its Content-Type is neither multipart/form-data nor application/octet-stream")
	}
	// The spool bounds the content that is in memory, and this the names.
	const maxName = 4096
	for parts := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF && len(files) > 0 { //nolint:errorlint // a wrapped one means that the body was cut short
			return files, nil
		} else if err != nil {
			return nil, errors.Join(errors.New("it is not a whole form with a part named file"), err)
		}
		name := named
		if name == "" {
			name = partPath(part)
		}
		if part.FormName() != "file" || len(name) > maxName {
			return nil, refuse(http.StatusBadRequest, "each part must be named file, and have a path of at most %d bytes", maxName)
		} else if err := add(strings.Clone(name), part); err != nil {
			return nil, err
		}
	}
}

// partPath is the whole filename, of which Part.FileName keeps only the end. Clients escape these three characters, as HTML's forms do.
func partPath(part *multipart.Part) string {
	_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	return strings.NewReplacer("%0A", "\n", "%0D", "\r", "%22", `"`).Replace(parameters["filename"])
}
