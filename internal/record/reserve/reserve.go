// Package reserve keeps room on the disk of a GLOVEBOX_HOME for the writes that must not fail:
// the end of a run, a decision, a revocation, and the deletions that free more.
//
// The reserve has two parts. New work may not touch a margin of free space, which protects
// against callers. A ballast file is deleted when even that has gone, which protects against
// another program that fills the disk.
package reserve

import (
	"crypto/rand"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
)

const (
	ballastFile = "reserve"
	// maxPart is the size of each part on any disk of 320 MiB or more.
	maxPart = 32 << 20
)

func margin(total int64) int64 { return min(maxPart, total/10) }

// ballast must outweigh what SQLite has yet to copy from its log, or that would take all that was freed.
func ballast(total int64) int64 { return min(maxPart, total/5) }

// Room returns how much new work may write in a home. It is negative while the reserve is in use.
// A filesystem that does not tell its size has no reserve, and only its own errors say that it is full.
func Room(home string) int64 {
	free, total, err := Space(home)
	if err != nil || total == 0 {
		return math.MaxInt64 / 2
	}
	if info, err := os.Stat(filepath.Join(home, ballastFile)); err == nil {
		free += info.Size()
	}
	return free - margin(total) - ballast(total)
}

// SpendIfShort deletes the ballast if most of the margin has gone. Any process may call it before a write.
func SpendIfShort(home string) {
	if free, total, err := Space(home); err == nil && free < margin(total)/2 {
		_ = os.Remove(filepath.Join(home, ballastFile)) // the write says so if it still has no room
	}
}

// Restore makes the ballast, unless it is there or the disk has no room for it yet.
func Restore(home string) error {
	name := filepath.Join(home, ballastFile)
	_, total, err := Space(home)
	if info, missing := os.Stat(name); err != nil || missing == nil && info.Size() >= ballast(total) || Room(home) < 0 {
		return err
	}
	f, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(f, rand.Reader, ballast(total)) // zeros would take no room on a filesystem that compresses
	return errors.Join(err, f.Close())
}
