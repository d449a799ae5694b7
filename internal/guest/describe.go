package guest

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"mime"
	"path"
	"strings"
)

// Described has the fields of sandbox.File, so that one converts to the other.
type Described struct {
	Path    string
	Size    int64
	MIME    string
	SHA256  string
	Content []byte
}

// Describe works out what a result or the record says of an input or an output.
func Describe(name string, content []byte) Described {
	sum := sha256.Sum256(content)
	return Described{Path: name, Size: int64(len(content)), MIME: MIME(name), SHA256: hex.EncodeToString(sum[:]), Content: content}
}

// MIME is the media type that a name suggests. It has no charset, since nobody has looked at the content.
func MIME(name string) string {
	kind, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(name)), ";")
	return cmp.Or(kind, "application/octet-stream")
}
