package volume

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

func folderNames() []string { return slices.Sorted(maps.Keys(folders)) }

// tally adds up files, and the blocks of each inode once.
type tally struct {
	Usage
	shared map[uint64]bool
}

func (t *tally) add(stat *unix.Stat_t) {
	t.Files++
	if stat.Nlink != 1 && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		if t.shared[stat.Ino] {
			return
		} else if t.shared == nil {
			t.shared = map[uint64]bool{}
		}
		t.shared[stat.Ino] = true
	}
	t.Bytes += stat.Blocks * 512
}

func measure(ctx context.Context, path string) (_ Usage, settled bool, _ error) {
	var began unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &began); err != nil {
		return Usage{}, false, err
	}
	var sum tally
	settled = true
	w := &walker{need: 0o500}
	w.visit = func(e *entry) error {
		if len(w.levels) > 1 {
			sum.add(&e.stat)
		}
		return nil
	}
	// Whatever is moved out of a walk's way stamps the folder that it was in, and the code cannot set that time.
	w.leave = func(parent int, name string) error {
		var stat unix.Stat_t
		settled = settled && unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Ctim.Nano() < began.Nano()
		return nil
	}
	err := w.walk(ctx, path, folderNames())
	if device := (unix.Stat_t{}); unix.Lstat(filepath.Join(path, deviceFile), &device) == nil {
		sum.Bytes += device.Blocks * 512
	}
	return sum.Usage, settled, err
}

// Survey returns what the volume holds. It adds the deleted files that these
// processes hold, and says whether the folders kept still. If they did not, it
// may have missed files or counted them twice.
func (v *Volume) Survey(ctx context.Context, pids []int) (usage Usage, settled bool, err error) {
	if usage, settled, err = measure(ctx, v.path); err != nil {
		return Usage{}, false, err
	}
	if v.cache != "" {
		cached, still, err := measure(ctx, v.cache)
		if err != nil {
			return Usage{}, false, err
		}
		usage, settled = Usage{usage.Bytes + cached.Bytes, usage.Files + cached.Files}, settled && still
	}
	// Losing this costs only exactness, until the next sandbox's first survey.
	if usage != v.Last() {
		_ = os.WriteFile(filepath.Join(v.path, "usage"), fmt.Appendln(nil, usage.Bytes, usage.Files), 0o600)
	}
	deleted := v.deleted(ctx, pids)
	return Usage{usage.Bytes + deleted.Bytes, usage.Files + deleted.Files}, settled, ctx.Err()
}

// Last returns what the latest survey found, by this sandbox or an earlier one, less the deleted files.
func (v *Volume) Last() (usage Usage) {
	text, _ := os.ReadFile(filepath.Join(v.path, "usage"))
	_, _ = fmt.Sscan(string(text), &usage.Bytes, &usage.Files) // a new volume has none
	return usage
}

// deleted sees what /proc shows: open files and, to root, mapped ones.
func (v *Volume) deleted(ctx context.Context, pids []int) Usage {
	var top, stat unix.Stat_t
	if unix.Stat(v.path, &top) != nil {
		return Usage{}
	}
	var sum tally
	for _, pid := range pids {
		for _, list := range []string{"fd", "map_files"} {
			folder, err := os.Open(fmt.Sprintf("/proc/%d/%s", pid, list))
			if err != nil {
				continue
			}
			names, _ := folder.Readdirnames(0)
			for _, name := range names {
				// Root's files are the image's, which an upgrade of the host may have deleted.
				if ctx.Err() == nil && unix.Fstatat(int(folder.Fd()), name, &stat, 0) == nil &&
					stat.Dev == top.Dev && stat.Nlink == 0 && stat.Uid != 0 && !sum.shared[stat.Ino] {
					sum.add(&stat)
				}
			}
			folder.Close()
		}
	}
	return sum.Usage
}
