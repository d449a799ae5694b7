//go:build unix

package sandboxes

import "golang.org/x/sys/unix"

// freeBytes returns what a user who is not root could still write in a folder.
func freeBytes(folder string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(folder, &stat)
	return int64(stat.Bavail * uint64(stat.Bsize)), err
}
