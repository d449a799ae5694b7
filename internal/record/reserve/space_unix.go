//go:build unix

package reserve

import "golang.org/x/sys/unix"

// Space returns what a user who is not root could still write in a folder, and the size of its filesystem.
func Space(folder string) (free, total int64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(folder, &stat)
	return int64(stat.Bavail * uint64(stat.Bsize)), int64(stat.Blocks * uint64(stat.Bsize)), err
}
