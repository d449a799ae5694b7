package sandbox

import (
	"errors"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
)

// Measurement is what a sandbox uses, as the host sees it.
type Measurement struct {
	// CPU is the processor time since the start.
	CPU time.Duration
	// Memory is the bytes in use, and Cache those beside them that the kernel can take back.
	Memory, Cache int64
	// Files is the bytes on the Disk or, without one, those of Memory that are in files or shared.
	Files int64
}

// Measure reads the kernel's counters. It does not thaw the sandbox.
func (s *Sandbox) Measure() (Measurement, error) {
	meter, ok := s.box.(engine.MemoryMeter)
	if !ok {
		return Measurement{}, errors.New("the engine cannot measure a sandbox's memory")
	}
	memory, err := meter.Memory()
	if s.disk != nil {
		memory.Files = s.DiskUsage().Bytes
	}
	return Measurement{time.Duration(s.usage().CPUNanos), memory.Used, memory.Cache, memory.Files}, s.explain(err)
}
