// Package filemeta describes inputs and outputs alike, in results and in the record.
package filemeta

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"mime"
	"path"
	"strings"
)

// File has the fields of sandbox.File, so that one converts to the other.
type File struct {
	Path    string
	Size    int64
	MIME    string
	SHA256  string
	Content []byte
}

// Describe works out the size, the media type and the digest.
func Describe(name string, content []byte) File {
	sum := sha256.Sum256(content)
	return File{Path: name, Size: int64(len(content)), MIME: MIME(name), SHA256: hex.EncodeToString(sum[:]), Content: content}
}

// MIME is the media type that a name suggests. It has no charset, since nobody has looked at the content.
func MIME(name string) string {
	kind, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(name)), ";")
	return cmp.Or(kind, "application/octet-stream")
}
