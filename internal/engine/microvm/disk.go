//go:build linux && amd64

package microvm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/microvm/inside"
)

// The writable devices are sparse files. The host makes an empty filesystem in each, and never reads it again.

const (
	minDisk, maxDevice = 16 << 20, 1 << 40
	inodeSize          = 256
)

func memoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// scratchLayout has as many inodes as the native engine's scratch, and room for them beside the limit.
func scratchLayout(limit int64) (size, inodes int64) {
	limit = min(limit, maxDevice)
	inodes = limit/inside.BlockSize + 1024
	return wholeBlocks(limit + inodes*inodeSize), inodes
}

func wholeBlocks(size int64) int64 { return size &^ (inside.BlockSize - 1) }

// makeScratch keeps it in memory, as the other engines do, so that a run leaves nothing on the host's disk.
func (e *Engine) makeScratch(ctx context.Context, limit int64) (*os.File, error) {
	file, err := memoryFile("scratch")
	if err != nil {
		return nil, err
	}
	size, inodes := scratchLayout(limit)
	if err = e.format(ctx, file, size, inodes, "-O", "^has_journal,^resize_inode"); err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	}
	return file, err
}

// openDisk makes a persistent sandbox's device if need be. It grows with its bound, and never shrinks.
func (e *Engine) openDisk(ctx context.Context, disk engine.Device) (file *os.File, blocks uint64, err error) {
	size := wholeBlocks(min(max(disk.Bytes, minDisk), maxDevice))
	if file, err = os.OpenFile(disk.File, os.O_RDWR, 0); errors.Is(err, fs.ErrNotExist) {
		part := disk.File + ".part"
		defer os.Remove(part)
		if file, err = os.OpenFile(part, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
			err = e.format(ctx, file, size, min(disk.Files+16, size/inside.BlockSize)) // ext4 keeps some for itself
		}
		if err == nil {
			err = cmp.Or(os.Rename(part, disk.File), file.Sync()) // on Linux's filesystems that covers the name too
		}
	}
	if err != nil {
		return file, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return file, 0, err
	} else if size = max(size, info.Size()); size > info.Size() {
		err = file.Truncate(size)
	}
	return file, uint64(size / inside.BlockSize), err
}

// format runs mke2fs outside any sandbox, which is safe since the file is new and empty.
func (e *Engine) format(ctx context.Context, file *os.File, size, inodes int64, options ...string) error {
	cmd := exec.CommandContext(ctx, e.mke2fs, append(options,
		"-q", "-F", "-t", "ext4", "-m", "0", "-b", fmt.Sprint(inside.BlockSize), "-I", fmt.Sprint(inodeSize), "-N", fmt.Sprint(inodes),
		"-E", "lazy_itable_init=1,lazy_journal_init=1", "/proc/self/fd/3")...)
	cmd.Env, cmd.ExtraFiles = []string{}, []*os.File{file}
	if err := file.Truncate(size); err != nil {
		return err
	}
	if said, err := cmd.CombinedOutput(); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("mke2fs: %w: %s", err, bytes.Join(bytes.Fields(said), []byte(" "))))
	}
	return nil
}
