package spec

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"mime"
	"path"
	"strings"
)

// File is an input or an output.
type File struct {
	// Path is relative to /workspace, with forward slashes.
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	MIME    string `json:"mime"`
	SHA256  string `json:"sha256"`
	Content []byte `json:"-"`
	// Open, when set, stands in for Content, so that the file need not fit in
	// memory. Each call starts at the beginning, and must give Size bytes.
	Open func() (io.ReadCloser, error) `json:"-"`
}

// Len returns the size of the content, wherever that is.
func (f File) Len() int64 {
	if f.Open != nil {
		return f.Size
	}
	return int64(len(f.Content))
}

// Reader returns the content as a stream, which the caller must close.
func (f File) Reader() (io.ReadCloser, error) {
	if f.Open != nil {
		return f.Open()
	}
	return io.NopCloser(bytes.NewReader(f.Content)), nil
}

// Bytes returns the whole content in memory.
func (f File) Bytes() ([]byte, error) {
	if f.Open == nil {
		return f.Content, nil
	}
	content, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// NewFile works out the size, the media type and the digest of content.
func NewFile(name string, content []byte) File {
	sum := sha256.Sum256(content)
	return File{Path: name, Size: int64(len(content)), MIME: MIME(name), SHA256: hex.EncodeToString(sum[:]), Content: content}
}

// MIME is the media type that a name suggests. It has no charset, since nobody has looked at the content.
func MIME(name string) string {
	kind, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(name)), ";")
	return cmp.Or(kind, "application/octet-stream")
}
