package volume

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

// lockWait is enough for a sandbox that is being destroyed to let go.
const lockWait = 15 * time.Second

// Volume is a folder that one sandbox has to itself until Close.
type Volume struct {
	Disk engine.Disk
	path string
	// cache is a second folder of the same layout, which other sandboxes may share.
	cache string
	lock  *flock.Flock
}

// Open locks the volume at a path, and makes it if need be.
func Open(ctx context.Context, path string) (*Volume, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's disk: %w", err)
	}
	v := &Volume{path: path, Disk: engine.Disk{Folders: map[string]string{}, Note: filepath.Join(path, "cgroup")}}
	v.Disk.Device.File = filepath.Join(path, deviceFile)
	if v.lock, err = lock(ctx, path); err != nil {
		return nil, err
	}
	if err := v.prepare(); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

func lock(ctx context.Context, path string) (*flock.Flock, error) {
	limited, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	held := flock.New(path, flock.SetFlag(os.O_RDONLY))
	_, err := held.TryLockContext(limited, 10*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.Join(ErrInUse, ctx.Err())
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return held, nil
}

func (v *Volume) prepare() error {
	var top unix.Stat_t
	if err := unix.Stat(v.path, &top); err != nil || int(top.Uid) != os.Geteuid() {
		return &spec.RefusedError{Cause: fmt.Sprintf("the disk %s belongs to another user", v.path), Fix: "run Glovebox as the user who made it"}
	}
	// The code can make set-id files and open sockets. This folder, which it
	// never sees, keeps the host's other users away from them.
	if err := os.Chmod(v.path, 0o700); err != nil {
		return err
	}
	for name, inside := range folders {
		folder := filepath.Join(v.path, name)
		v.Disk.Folders[inside] = folder
		if err := os.Mkdir(folder, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
		// The code may have taken its own permissions away, and could then never start again.
		if err := os.Chmod(folder, 0o755); err != nil {
			return err
		}
		if err := GiveToSandbox(folder); err != nil {
			return err
		}
	}
	return nil
}

// Close lets another sandbox have the volume.
func (v *Volume) Close() error { return v.lock.Close() }

// Free returns what a user other than root can still take of the volume's filesystem.
func (v *Volume) Free() (Usage, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(v.path, &fs); err != nil {
		return Usage{}, &os.PathError{Op: "statfs", Path: v.path, Err: err}
	}
	free := Usage{Bytes: int64(fs.Bavail) * fs.Frsize, Files: int64(min(fs.Ffree, math.MaxInt64))}
	if fs.Files == 0 { // btrfs makes inodes as it needs them
		free.Files = math.MaxInt64
	}
	return free, nil
}
