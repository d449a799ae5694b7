package config

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// ProjectProfile is Profile for work on a project's folder. Wherever a profile would
// inherit one of the standard limits, which suit a snippet, it gets one that suits a build.
func (c *Config) ProjectProfile(name string) (Profile, error) { return c.profile(name, buildLimits()) }

func buildLimits() spec.Limits {
	limits := spec.Standard().Limits
	limits.Memory = max(limits.Memory, hostMemory()/2>>20<<20)
	limits.CPUs, limits.Processes, limits.Scratch, limits.Timeout = float64(runtime.GOMAXPROCS(0)), 4096, limits.Memory/2, 8*time.Hour
	limits.Output, limits.OutputFiles = 1<<30, 20_000
	return limits
}

// hostMemory is zero where it is unknown.
func hostMemory() int64 {
	var kilobytes int64
	text, _ := os.ReadFile("/proc/meminfo")
	_, _ = fmt.Sscanf(string(text), "MemTotal: %d", &kilobytes)
	return kilobytes << 10
}
