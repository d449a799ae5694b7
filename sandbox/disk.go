package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/spec"
)

// Disk keeps a sandbox's workspace and home in a folder of the host, where they
// outlast it and do not count as memory. One sandbox at a time can have it.
//
// The bounds are watched from outside, so code can pass one by what it writes
// before that is seen. Then all of the sandbox's processes are killed, and
// starting a process or writing gives a *DiskFullError until there is room
// again. Reading and removing always work.
//
// The microvm engine makes a block device of MaxBytes there instead, with room for
// MaxFiles, so a write past those fails inside. Its files are not counted.
type Disk struct {
	// Path is made if need be. It must serve nothing else, and is closed to other users.
	Path string
	// MaxBytes bounds the blocks in use, and MaxFiles the names of any kind. Both must be positive.
	MaxBytes, MaxFiles int64
	// Reserve is the free bytes that the filesystem must keep. To leave itself
	// time, the sandbox is stopped when twice as much is free, or 256 MiB more if
	// that is less. With a Reserve, some inodes are kept too.
	Reserve int64
}

// DiskUsage is how much a Disk holds.
type DiskUsage struct{ Bytes, Files int64 }

// The bounds that a DiskFullError can name.
const (
	diskBytes   = "bytes"
	diskFiles   = "files"
	diskReserve = "reserve"
)

// DiskFullError says that a Disk is past a bound, or that a write would take it there.
type DiskFullError struct {
	// Limit is "bytes", "files" or "reserve".
	Limit string
	// Used and Max are in bytes or in files. They are zero for the reserve.
	Used, Max int64
}

func (e *DiskFullError) Error() string {
	switch e.Limit {
	case diskBytes:
		return fmt.Sprintf("the sandbox's disk is full: it needs %s, and the limit is %s", bytesize.Format(e.Used), bytesize.Format(e.Max))
	case diskFiles:
		return fmt.Sprintf("the sandbox's disk is full: it has %d files, and the limit is %d", e.Used, e.Max)
	}
	return "the filesystem that holds the sandbox's disk is down to its reserve"
}

// DiskUsage returns the last measurement, which is zero without a Disk.
func (s *Sandbox) DiskUsage() DiskUsage {
	if s.disk == nil {
		return DiskUsage{}
	}
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	return DiskUsage(s.disk.used)
}

// DiskErr returns a *DiskFullError if the last measurement is past a bound, and nil otherwise.
func (s *Sandbox) DiskErr() error {
	if s.disk == nil {
		return nil
	}
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	return s.disk.checkRoom(0)
}

// CheckDiskRoom returns a *DiskFullError unless the Disk, if there is one, can take so many more bytes.
// Every write checks that by itself; this is for a caller who has something to do first.
func (s *Sandbox) CheckDiskRoom(bytes int64) error { return s.disk.admit(bytes) }

// SetDiskLimit changes the bounds of the Disk, if there is one. Under a bound
// that is already passed, processes go on until they take more.
func (s *Sandbox) SetDiskLimit(maxBytes, maxFiles int64) {
	if s.disk == nil {
		return
	}
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	s.disk.limit = volume.Usage{Bytes: maxBytes, Files: maxFiles}
}

// openDisk gives a launchSpec its volume, which it holds until release.
func (l *launchSpec) openDisk(ctx context.Context, disk *Disk) (err error) {
	switch {
	case disk == nil:
		return nil
	case disk.Path == "" || disk.MaxBytes <= 0 || disk.MaxFiles <= 0 || disk.Reserve < 0 || max(disk.MaxBytes, disk.MaxFiles, disk.Reserve) > 1<<60:
		return spec.Invalid("disk", "needs a path, positive limits and a reserve that is not negative, each at most 2^60")
	}
	if l.volume, err = volume.Open(ctx, disk.Path); err != nil {
		return err
	}
	if err := l.volume.CheckKind(l.provenance.Engine == MicroVM && l.project == nil); err != nil {
		return err
	}
	l.volume.Disk.Device.Bytes, l.volume.Disk.Device.Files = disk.MaxBytes, disk.MaxFiles
	folders := l.volume.Disk.Folders
	home := folders[spec.Home]
	delete(folders, spec.Home)
	folders[spec.HomeOf(l.box.User)] = home
	if l.box.Disk = &l.volume.Disk; l.project != nil {
		return l.volume.ShowProject(ctx, l.project)
	}
	return nil
}

// ExportDisk writes what Export would, for the Disk at a path, whether or not a sandbox has it.
// The host never reads a block device of the microvm engine: a copy of one is given
// to a new machine, with the Image and the Isolation of its owner's policy.
func (r *Runner) ExportDisk(ctx context.Context, path string, owner Policy, w io.Writer) error {
	if !volume.HasDevice(path) {
		return volume.Pack(path, w)
	}
	copied, size, err := volume.CopyDevice(ctx, path)
	if err != nil {
		return err
	}
	policy := Policy{Engine: MicroVM, Image: owner.Image, Isolation: owner.Isolation, Limits: Standard().Limits}
	reader, err := r.Open(ctx, Request{Policy: policy, Disk: &Disk{Path: copied, MaxBytes: size, MaxFiles: size / 4096}})
	if err == nil {
		err = errors.Join(reader.Export(ctx, w), reader.Close())
	}
	return errors.Join(err, volume.Remove(copied))
}

// forgetKilledInterpreters keeps a sandbox alive whose interpreters were killed
// over its disk, since its files must stay within reach.
func (s *Sandbox) forgetKilledInterpreters() {
	in := &s.interpreters
	if kills := s.disk.killCount(); kills != in.diskKills {
		in.diskKills, in.lost = kills, true
		for name, h := range in.harnesses {
			h.jobs.Close()
			delete(in.harnesses, name)
		}
	}
}

// admitCell refuses a cell while the disk is full, and afterwards starts the Python that was killed over it.
func (s *Sandbox) admitCell(ctx context.Context, allowed time.Duration, result *Result) error {
	if err := s.disk.admit(0); err != nil {
		return err
	}
	if s.forgetKilledInterpreters(); s.interpreters.lost {
		s.interpreters.lost = false
		result.Warnings = append(result.Warnings, "the disk was full, so the sandbox's processes were killed and its variables lost")
		s.startHarness(guest.Python(s.launch.packages.path, nil), s.environment(nil))
	}
	return cmp.Or(s.awaitPython(ctx, allowed), s.DiskErr()) // also for one that a canceled call has started
}
