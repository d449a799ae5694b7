package spec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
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
