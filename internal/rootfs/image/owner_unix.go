//go:build unix

package image

import (
	"io/fs"
	"syscall"
)

// ownedByRoot also asks that nobody else can write to it.
func ownedByRoot(info fs.FileInfo) bool {
	return info.Sys().(*syscall.Stat_t).Uid == 0 && (info.Mode()&0o022 == 0 || info.Mode().Type() == fs.ModeSymlink)
}
