//go:build linux

// Package blockimage copies files of the host into read-only EROFS images, for a
// virtual machine to mount, and keeps each image until its files change.
package blockimage

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/erofs/go-erofs"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/bytesize"
)

const (
	// large is the size from which a copy is announced.
	large = 256 << 20
	// spare is what a copy must leave free on the disk, or its own size if that is less.
	spare  = 1 << 30
	rescan = time.Hour
	// settle is how long a machine has to open an image that it was given. After that it does not need the name.
	settle = time.Minute
	// keepUnused bounds the stay of images whose sources are still there.
	keepUnused = 14 * 24 * time.Hour
)

// Cache is a folder of images, which processes may share. The files for one list of sources have a
// stem in common: STEM.FINGERPRINT.erofs, STEM.lock (which holds the list), STEM.folders, and STEM.part during a copy.
type Cache struct {
	Folder string
	// Progress, if set, is told of a copy that will take a while.
	Progress io.Writer
}

// Kind says how sources are looked at.
type Kind int

const (
	// Edited sources have every file looked at, each time.
	Edited Kind = iota
	// Installed sources are too many files for that, and package managers replace files rather than write to them.
	// So only each folder is looked at, with the files at the top of a source, and the rest once in rescan.
	Installed
	// Program is Glovebox's own file, which is copied even if a sandbox may not read it.
	Program
)

// Get returns an image that has each source, a file or a folder, under its index: /0, /1 and so on.
func (c Cache) Get(ctx context.Context, sources []string, kind Kind) (image string, err error) {
	list := []byte(strings.Join(sources, "\x00"))
	stem := filepath.Join(c.Folder, fmt.Sprintf("%.8x", sha256.Sum256(list)))
	if kind == Installed {
		if image = remembered(stem); use(image) {
			return image, nil
		}
	}
	if err := os.MkdirAll(c.Folder, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(stem + ".lock")
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", err
	}
	t, err := scan(ctx, sources, kind)
	if err != nil {
		return "", err
	}
	if image = stem + "." + t.fingerprint() + ".erofs"; !use(image) {
		c.sweep(stem)
		if err := os.WriteFile(lock.Path(), list, 0o600); err != nil {
			return "", err
		} else if err := c.write(t, stem+".part", image); err != nil {
			return "", err
		}
	}
	if kind == Installed {
		err = remember(stem, image, t)
	}
	return image, err
}

// use reports whether an image is there, and notes the time.
func use(image string) bool { return os.Chtimes(image, time.Time{}, time.Now()) == nil }

func (c Cache) write(t *tree, part, image string) error {
	var disk unix.Statfs_t
	if unix.Statfs(c.Folder, &disk) == nil && int64(disk.Bavail)*disk.Frsize < t.bytes+min(t.bytes, spare) {
		return fmt.Errorf("the copy needs %s in %s, which has %s free", bytesize.Format(t.bytes+min(t.bytes, spare)), c.Folder, bytesize.Format(int64(disk.Bavail)*disk.Frsize))
	}
	if c.Progress != nil && t.bytes > large {
		fmt.Fprintf(c.Progress, "glovebox: copying %s into a block device, which serves until those files change\n", bytesize.Format(t.bytes))
	}
	file, err := os.Create(part)
	if err != nil {
		return err
	}
	defer os.Remove(part)
	defer file.Close()
	to := erofs.Create(file, erofs.WithTempDir(c.Folder))
	// QEMU may run as another user. The folder keeps all others out.
	if err := cmp.Or(to.CopyFrom(t), to.Close(), file.Chmod(0o444), file.Sync()); err != nil {
		return err
	}
	return os.Rename(part, image)
}

// remember notes the ctime of what is looked at each time, after the image's name.
func remember(stem, image string, t *tree) error {
	notes := bytes.NewBufferString(filepath.Base(image))
	for _, e := range t.entries {
		if e.host != "" && e.link == "" && (e.IsDir() || strings.Count(e.name, "/") <= 1) {
			fmt.Fprintf(notes, "\x00%s\x00%x", e.host, e.identity.changed)
		}
	}
	if err := os.WriteFile(stem+".part", notes.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(stem+".part", stem+".folders")
}

// remembered returns the image that was noted, unless that is long ago or something has changed.
func remembered(stem string) string {
	if info, err := os.Stat(stem + ".folders"); err != nil || time.Since(info.ModTime()) > rescan {
		return ""
	}
	notes, _ := os.ReadFile(stem + ".folders")
	fields := strings.Split(string(notes), "\x00")
	// A system has tens of thousands of folders, and every start waits for this.
	var changed atomic.Bool
	var all sync.WaitGroup
	for part := range slices.Chunk(fields[1:], 2*2048) {
		all.Go(func() {
			var stat syscall.Stat_t
			for i := 0; i+1 < len(part); i += 2 {
				if syscall.Stat(part[i], &stat) != nil || strconv.FormatInt(stat.Ctim.Nano(), 16) != part[i+1] {
					changed.Store(true)
				}
			}
		})
	}
	if all.Wait(); changed.Load() || !strings.HasSuffix(fields[0], ".erofs") {
		return ""
	}
	return filepath.Join(filepath.Dir(stem), fields[0])
}

// sweep makes room for a stem's new image: it removes the older ones, all that has long been unused, and the
// images of what has gone. So the bound on the cache of packages bounds their copies too.
func (c Cache) sweep(stem string) {
	c.remove(func(file string, unused time.Duration) bool {
		return unused > keepUnused || unused > settle && (strings.HasPrefix(file, stem+".") || c.lostASource(file))
	})
}

// lostASource takes any file of a stem.
func (c Cache) lostASource(file string) bool {
	stem, _, _ := strings.Cut(filepath.Base(file), ".")
	list, _ := os.ReadFile(filepath.Join(c.Folder, stem+".lock"))
	return len(list) > 0 && slices.ContainsFunc(strings.Split(string(list), "\x00"), func(source string) bool {
		_, err := os.Stat(source)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// Prune removes the images that no machine was started from within that time. Machines that have one keep it.
func (c Cache) Prune(idle time.Duration) (images int, bytes int64) {
	return c.remove(func(_ string, unused time.Duration) bool { return unused >= idle })
}

func (c Cache) remove(due func(file string, unused time.Duration) bool) (images int, bytes int64) {
	files, _ := os.ReadDir(c.Folder)
	for _, file := range files {
		name := filepath.Join(c.Folder, file.Name())
		info, err := file.Info()
		if err != nil {
			continue
		}
		switch unused := time.Since(info.ModTime()); filepath.Ext(name) {
		case ".erofs":
			if due(name, unused) && os.Remove(name) == nil {
				images, bytes = images+1, bytes+info.Size()
			}
		case ".part", ".folders": // of a process that was killed, or out of date
			if unused > rescan {
				os.Remove(name)
			}
		case ".lock": // which sorts after its images
			if unused > rescan && c.lostASource(name) {
				os.Remove(name)
			}
		}
	}
	return images, bytes
}
