//go:build linux

package cgroup

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/engine"
)

// UsageOf returns a way to read the group that another program made for a
// process. The group's path must hold id, which a process of the same number on
// another machine or in another PID namespace does not pass; otherwise it is nil.
func UsageOf(pid int, id string) func() (engine.Usage, error) {
	groups := groupsOf(strconv.Itoa(pid))
	g := &Group{home: &home{unified: Unified()}, dirs: map[string]string{}}
	for _, controller := range []string{"memory", "pids", "cpuacct"} {
		hierarchy := controller
		if g.home.unified {
			hierarchy = ""
		}
		if !strings.Contains(groups[hierarchy], id) {
			return nil
		}
		g.dirs[controller] = filepath.Join(mountPoint, hierarchy, groups[hierarchy])
	}
	if _, err := g.Usage(); err != nil {
		return nil
	}
	return g.Usage
}
