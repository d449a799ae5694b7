package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// modified is every file's time, so that equal sources give equal archives.
var modified = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (r *release) archive(system, arch string, shared map[string][]byte) (name string, err error) {
	program, err := r.program(system, arch)
	if err != nil {
		return "", err
	}
	top, exe, suffix, pack := fmt.Sprintf("glovebox_%s_%s_%s", r.version, system, arch), "glovebox", ".tar.gz", packTar
	if system == "windows" {
		exe, suffix, pack = "glovebox.exe", ".zip", packZip
	}
	entries := []entry{{top + "/" + exe, 0o755, program}}
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		entries = append(entries, entry{top + "/" + name, 0o644, shared[name]})
	}
	var packed bytes.Buffer
	if err := pack(&packed, entries); err != nil {
		return "", err
	}
	return top + suffix, os.WriteFile(filepath.Join(r.out, top+suffix), packed.Bytes(), 0o644)
}

func packTar(to *bytes.Buffer, entries []entry) (err error) {
	compressed := gzip.NewWriter(to)
	archive := tar.NewWriter(compressed)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: int64(e.mode), Size: int64(len(e.content)), ModTime: modified}); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func packZip(to *bytes.Buffer, entries []entry) error {
	archive := zip.NewWriter(to)
	for _, e := range entries {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: e.name, Method: zip.Deflate, Modified: modified})
		if err != nil {
			return err
		}
		if _, err := file.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
