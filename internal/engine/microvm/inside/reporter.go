//go:build linux

package inside

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
)

const unasked = 0

// reporter prints the sandbox's counters on the console.
type reporter struct {
	box       *cgroup.Box
	noProgram atomic.Bool

	mu     sync.Mutex
	memory engine.Memory
}

// answer takes unasked as a question too.
func (r *reporter) answer(question byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	usage, _ := r.box.Usage()
	if question == Measure || question == Freeze {
		r.memory, _ = r.box.Memory()
	}
	fmt.Print(Answer{question != unasked, usage.OOMKills, usage.ForksRefused, usage.PeakMemory, r.memory, r.noProgram.Load()})
}
