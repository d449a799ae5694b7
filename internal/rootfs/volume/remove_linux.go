package volume

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Remove deletes the volume at a path, if there is one. It waits briefly for a sandbox that has it, and then returns ErrInUse.
func Remove(path string) error {
	held, err := lock(context.Background(), path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer held.Close()
	if err := removeBelow(context.Background(), path, folderNames()...); err != nil {
		return err
	}
	return os.RemoveAll(path) // only our own files are left
}

func removeBelow(ctx context.Context, path string, names ...string) error {
	w := &walker{
		need: 0o700,
		visit: func(e *entry) error {
			if e.is(unix.S_IFDIR) {
				return nil
			}
			return unix.Unlinkat(e.parent, e.name, 0)
		},
		leave: func(parent int, name string) error { return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR) },
	}
	return w.walk(ctx, path, names)
}
