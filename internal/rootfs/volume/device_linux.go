package volume

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/spec"
)

// CheckKind refuses a volume whose files the sandbox would not find, since an engine of the other kind wrote them.
func (v *Volume) CheckKind(device bool) error {
	mismatch := !device && HasDevice(v.path)
	if device {
		for name := range folders {
			if folder, err := os.Open(filepath.Join(v.path, name)); err == nil {
				names, _ := folder.Readdirnames(1)
				mismatch = mismatch || len(names) > 0
				folder.Close()
			}
		}
	}
	if !mismatch {
		return nil
	}
	return &spec.RefusedError{
		Cause: "the microvm engine keeps a sandbox's files on a block device and the others in a folder, and this disk is of the other kind",
		Fix:   "go back to the engine that made it, or take a snapshot and create a sandbox from that",
	}
}

// copyPrefix begins the name of a volume that lies in the one that it is a copy of, and so goes with it.
const copyPrefix = "copy-"

// CopyDevice makes a volume whose device is as this one's was at one moment, and returns its path and the device's
// size. The caller removes it. It returns ErrChanged if a machine wrote meanwhile.
func CopyDevice(ctx context.Context, path string) (copied string, size int64, err error) {
	left, _ := os.ReadDir(path)
	for _, entry := range left { // by processes that were killed
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), copyPrefix) && time.Since(info.ModTime()) > 24*time.Hour {
			_ = Remove(filepath.Join(path, entry.Name()))
		}
	}
	from, err := os.Open(filepath.Join(path, deviceFile))
	if err != nil {
		return "", 0, err
	}
	defer from.Close()
	var before, after unix.Stat_t
	if err := unix.Fstat(int(from.Fd()), &before); err != nil {
		return "", 0, err
	}
	time.Sleep(20 * time.Millisecond) // so that any later write has a later time
	if copied, err = os.MkdirTemp(path, copyPrefix); err != nil {
		return "", 0, err
	}
	err = cmp.Or(copySparse(ctx, from, filepath.Join(copied, deviceFile), before.Size), unix.Fstat(int(from.Fd()), &after))
	if err == nil && after.Ctim != before.Ctim {
		err = ErrChanged
	}
	if err != nil {
		return "", 0, errors.Join(err, os.RemoveAll(copied))
	}
	return copied, before.Size, nil
}

func copySparse(ctx context.Context, from *os.File, name string, size int64) error {
	to, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer to.Close()
	for end := int64(0); ctx.Err() == nil; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return cmp.Or(to.Truncate(size), to.Close())
		} else if err == nil {
			end, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start))
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
