//go:build linux

package cgroup

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// diskNote says which group last ran on a disk.
type diskNote struct {
	// Device and Inode are the note's own. A copy of the disk has others, and the group is none of its business.
	Device, Inode uint64
	Dirs          map[string]string
}

// takeOver destroys the group that a disk's note names, and names this one instead.
// A killed supervisor loses the disk's lock at once, but its processes may be in
// the middle of a write, or be frozen, which on v1 keeps them alive.
func (g *Group) takeOver(file string) error {
	note, err := os.OpenFile(file, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer note.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(note.Fd()), &stat); err != nil {
		return err
	}
	var last diskNote
	if json.NewDecoder(note).Decode(&last) == nil && last.Device == stat.Dev && last.Inode == stat.Ino && last.namesOurGroups() {
		if err := (&Group{home: g.home, dirs: last.Dirs}).Destroy(); err != nil {
			return fmt.Errorf("end the sandbox that last had this disk: %w", err)
		}
	}
	text, err := json.Marshal(diskNote{stat.Dev, stat.Ino, g.dirs})
	if err == nil { // in place, which needs no new block of a full filesystem
		_, err = note.WriteAt(text, 0)
	}
	return err
}

func (n diskNote) namesOurGroups() bool {
	for _, dir := range n.Dirs {
		if !strings.HasPrefix(dir, mountPoint+"/") || !strings.HasPrefix(filepath.Base(dir), prefix) {
			return false
		}
	}
	return true
}

// Processes implements engine.DiskBox.
func (g *Group) Processes() (pids []int) {
	text, _ := os.ReadFile(g.dirs["memory"] + "/cgroup.procs")
	for field := range strings.FieldsSeq(string(text)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Frozen implements engine.DiskBox.
func (g *Group) Frozen() bool {
	if g.home.unified {
		frozen, _ := g.number("cgroup.events", "frozen")
		return frozen == 1
	}
	state, _ := read(g.path("freezer.state"))
	return state == "FROZEN\n"
}
