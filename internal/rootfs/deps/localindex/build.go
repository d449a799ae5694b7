package localindex

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

//go:embed backend.py
var backend string

// Wheel packs files, by their paths under site-packages. Writing to memory
// cannot fail, so here and below no error is looked at.
func Wheel(project, version string, files map[string]string, requires ...string) File {
	stem := strings.ReplaceAll(project, "-", "_") + "-" + version
	info := stem + ".dist-info/"
	files = maps.Clone(files)
	files[info+"METADATA"] = fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", project, version)
	for _, requirement := range requires {
		files[info+"METADATA"] += "Requires-Dist: " + requirement + "\n"
	}
	files[info+"WHEEL"] = "Wheel-Version: 1.0\nGenerator: glovebox\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
	record := info + "RECORD,,\n"
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sum := sha256.Sum256([]byte(files[name]))
		record += fmt.Sprintf("%s,sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(files[name]))
	}
	files[info+"RECORD"] = record

	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, _ := archive.Create(name)
		_, _ = io.WriteString(entry, files[name])
	}
	archive.Close()
	return File{Project: project, Name: stem + "-py3-none-any.whl", Content: content.Bytes()}
}

// Source packs version 1.0 of a project whose build step calls report() in the
// Python code given. The installed module, named as the project, holds what that
// returned as REPORT. The build needs nothing from the index.
func Source(project, code string) File {
	var content bytes.Buffer
	compressed := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressed)
	for _, file := range [][2]string{
		{"pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n"},
		{"PKG-INFO", "Metadata-Version: 2.2\nName: " + project + "\nVersion: 1.0\n"},
		{"backend.py", backend},
		{"step.py", code},
	} {
		_ = archive.WriteHeader(&tar.Header{Name: project + "-1.0/" + file[0], Mode: 0o644, Size: int64(len(file[1]))})
		_, _ = io.WriteString(archive, file[1])
	}
	archive.Close()
	compressed.Close()
	return File{Project: project, Name: project + "-1.0.tar.gz", Content: content.Bytes()}
}
