package spec

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// File is an input or an output.
type File struct {
	// Path is relative to /workspace, with forward slashes.
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	MIME   string `json:"mime"`
	SHA256 string `json:"sha256"`
	// Mode is zero for the usual one: 0644, or 0755 for a folder.
	Mode Mode `json:"mode,omitempty"`
	// Link makes it a symbolic link to this target, and Folder a folder. Neither has content.
	Link   string `json:"link,omitempty"`
	Folder bool   `json:"folder,omitempty"`

	Content []byte `json:"-"`
	// Open, when set, stands in for Content, so that the file need not fit in
	// memory. Each call starts at the beginning, and must give Size bytes.
	Open func() (io.ReadCloser, error) `json:"-"`
}

// Mode is a file's permissions, without set-id bits. In JSON it is in octal, such as "0755".
type Mode fs.FileMode

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%04o", uint32(m)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) error {
	mode, err := ParseMode("files.mode", string(text))
	*m = Mode(mode)
	return err
}

// ParseMode reads a field's permissions, in octal.
func ParseMode(field, text string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return 0, Invalid(field, "%.20q is not permissions in octal, from 0000 to 0777", text)
	}
	return fs.FileMode(mode), nil
}

// TotalLen adds up the sizes of the files' content.
func TotalLen(files []File) (total int64) {
	for _, file := range files {
		total += file.Len()
	}
	return total
}

// Permissions returns Mode, or the usual ones.
func (f File) Permissions() fs.FileMode {
	if f.Folder {
		return fs.FileMode(cmp.Or(f.Mode, 0o755))
	}
	return fs.FileMode(cmp.Or(f.Mode, 0o644))
}

// Kind is what to tell a person beside the path, such as "a link to ..". It is empty for a file of the usual mode.
func (f File) Kind() string {
	switch {
	case f.Link != "":
		return fmt.Sprintf("a link to %q", f.Link)
	case f.Folder:
		return fmt.Sprintf("a folder of mode %04o", uint32(f.Permissions()))
	case f.Mode != 0:
		return fmt.Sprintf("mode %04o", uint32(f.Mode))
	}
	return ""
}

// SetPermissions sets Mode, and leaves it zero for the usual ones.
func (f *File) SetPermissions(mode fs.FileMode) {
	if f.Mode = 0; mode.Perm() != f.Permissions() {
		f.Mode = Mode(mode.Perm())
	}
}

// LinkStaysInside says whether a link at this path leads to a place below the same root. It allows ".."
// only at the start of a target. After a name, which may be a link now or later, it would go up from wherever that leads.
func LinkStaysInside(name, target string) bool {
	steps := slices.DeleteFunc(strings.Split(target, "/"), func(step string) bool { return step == "." || step == "" })
	for len(steps) > 0 && steps[0] == ".." {
		steps = steps[1:]
	}
	return target != "" && !path.IsAbs(target) && filepath.VolumeName(target) == "" && filepath.ToSlash(target) == target &&
		!slices.Contains(steps, "..") && filepath.IsLocal(path.Join(path.Dir(name), target))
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
