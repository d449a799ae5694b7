// Package filecopy moves the user's folders to and from tar archives. An archive
// from a sandbox is untrusted, and unlike an image it is unpacked where
// ordinary programs will follow its links.
package filecopy

import (
	"archive/tar"
	"bufio"
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// SkipFunc is told of each entry that is left behind.
type SkipFunc func(name, why string)

const notCopiable = "it is not a file, a folder or a symbolic link"

// Pack writes all below a folder as a tar archive, with no owners. It follows no link.
func Pack(w io.Writer, folder string, skip SkipFunc) error {
	folder, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	archive := tar.NewWriter(buffered)
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == folder {
			return err
		}
		name, _ := filepath.Rel(folder, path) // it is below the folder
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Name: filepath.ToSlash(name), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(time.Second)}
		switch info.Mode().Type() {
		case 0:
			header.Typeflag, header.Size = tar.TypeReg, info.Size()
			return packFile(archive, header, path)
		case fs.ModeDir:
			header.Typeflag = tar.TypeDir
		case fs.ModeSymlink:
			target, err := os.Readlink(path)
			if err != nil {
				return err
			}
			header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
		default:
			skip(name, notCopiable)
			return nil
		}
		return archive.WriteHeader(header)
	})
	if err != nil {
		return err
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

func packFile(archive *tar.Writer, header *tar.Header, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, file, header.Size); err != nil {
		return &fs.PathError{Op: "copy", Path: path, Err: err}
	}
	return nil
}
