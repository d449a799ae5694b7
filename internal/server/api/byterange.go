package api

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// byteRange is a part of a file of size bytes. http.ServeContent will not do for
// these, since it needs to seek in the whole file, and only the part is fetched.
type byteRange struct{ offset, length, size int64 }

var oneRange = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^bytes=(\d*)-(\d*)$`) })

// requestedRange returns nil if the whole file is to be sent. RFC 9110 lets a server
// ignore Range, which this does for several ranges, a malformed one, and If-Range.
func requestedRange(r *http.Request, stat func() (sandbox.FileInfo, error)) (*byteRange, error) {
	match := oneRange().FindStringSubmatch(r.Header.Get("Range"))
	if match == nil || match[1]+match[2] == "" || r.Header.Get("If-Range") != "" {
		return nil, nil
	}
	info, err := stat()
	if err != nil || !info.Mode.IsRegular() { // reading it will say what it is
		return nil, err
	}
	// A number that is too large comes back as the largest.
	first, _ := strconv.ParseInt(match[1], 10, 64)
	last, _ := strconv.ParseInt(match[2], 10, 64)
	switch {
	case match[1] == "":
		first, last = max(0, info.Size-last), info.Size
	case match[2] == "":
		last = info.Size
	}
	if last = min(last, info.Size-1); first > last {
		return nil, huma.ErrorWithHeaders(
			huma.NewError(http.StatusRequestedRangeNotSatisfiable, fmt.Sprintf("Range: it has none of the file's %d bytes", info.Size)),
			http.Header{"Content-Range": {fmt.Sprintf("bytes */%d", info.Size)}})
	}
	return &byteRange{first, last - first + 1, info.Size}, nil
}

// partWriter turns the download of a range, which is never empty, into a 206.
type partWriter struct {
	http.ResponseWriter
	part  byteRange
	begun bool
}

func (w *partWriter) Write(p []byte) (int, error) {
	if !w.begun {
		w.begun = true
		w.Header().Del("ETag") // it would be the part's, and not the file's
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", w.part.offset, w.part.offset+w.part.length-1, w.part.size))
		w.WriteHeader(http.StatusPartialContent)
	}
	return w.ResponseWriter.Write(p)
}

// ReceiveFile reads a file, or the range of it that a request asks for, and returns the writer to answer with.
func ReceiveFile(w http.ResponseWriter, r *http.Request, files *sandboxes.Files, name string, save sandbox.SaveFunc) (sandbox.File, http.ResponseWriter, error) {
	part, err := requestedRange(r, func() (sandbox.FileInfo, error) { return files.Stat(r.Context(), name) })
	if err != nil {
		return sandbox.File{}, w, err
	}
	span := cmp.Or(part, &byteRange{length: -1})
	file, err := sandboxes.Receive(name, save, func(to io.Writer) error { return files.ReadRange(r.Context(), name, span.offset, span.length, to) })
	if err != nil || part == nil {
		return file, w, err
	} else if file.Size != part.length {
		return file, w, fmt.Errorf("%w: the file became shorter while it was read; try again", runs.ErrConflict)
	}
	return file, &partWriter{ResponseWriter: w, part: *part}, nil
}
