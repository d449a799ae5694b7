//go:build linux && amd64

package microvm

import (
	"sync"
	"time"
)

// cycles reads the processor's time stamp counter.
func cycles() uint64

// counterKHz is the rate of that counter. QEMU's emulator passes the host's counter
// on, and a guest's own measurement of it fails, or sets its clock to the wrong speed.
var counterKHz = sync.OnceValue(func() int64 {
	began, first := sampleCounter()
	time.Sleep(20 * time.Millisecond)
	ended, last := sampleCounter()
	return int64(float64(last-first) / ended.Sub(began).Seconds() / 1000)
})

// sampleCounter returns, of several tries, the pair of readings that lay closest together.
func sampleCounter() (at time.Time, count uint64) {
	closest := ^uint64(0)
	for range 16 {
		before, now, after := cycles(), time.Now(), cycles()
		if after-before < closest {
			closest, at, count = after-before, now, before+(after-before)/2
		}
	}
	return at, count
}
