package sandbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
)

const (
	// Free space is read so often that the fastest writer could not use up the room in between.
	fastestBytes   = 8 << 30 // a second
	fastestFiles   = 400_000
	shortestSample = 5 * time.Millisecond
	longestSample  = 250 * time.Millisecond

	// maxMargin bounds how far above the reserve a sandbox is stopped.
	maxMargin = 256 * mib
	// maxReservedFiles bounds the inodes that go with the reserve: one for each bytesPerFile of it.
	maxReservedFiles = 20_000
	bytesPerFile     = 16 << 10

	// maxKills is how often a disk may go on growing after a kill, before the init is no longer believed.
	maxKills = 3
)

// diskWatch holds a sandbox to the bounds of its Disk. Only a walk can tell
// what the disk holds, and walks are slow (diskwalk.go). The filesystem's free
// space is read in microseconds, and the disk has grown by no more than that has
// fallen, unless others have freed some. So free space says when to walk, and it
// alone guards the reserve. A nil diskWatch bounds nothing.
type diskWatch struct {
	sandbox *Sandbox
	box     engine.DiskBox
	volume  *volume.Volume
	// size is the Disk's own bounds, whatever the limit has been set to since.
	size volume.Usage
	// floor is the free space below which the sandbox may take nothing. It lies margin above the reserve.
	floor, margin volume.Usage
	// thawed wakes watchSpace. The other two wake walkWhenAsked.
	thawed, changed, alarmed chan struct{}
	// walking is held during a walk.
	walking sync.Mutex

	mu                sync.Mutex
	limit, used, free volume.Usage
	// fallen sums the drops of free space since the last walk that missed nothing.
	fallen volume.Usage
	// fallenLow sums those below the floor, since the last kill.
	fallenLow volume.Usage
	// idle is set while the sandbox is frozen, when drops are someone else's.
	idle bool
	// walked is when the last walk ended, and cost is how long it took.
	walked time.Time
	cost   time.Duration
	// calmUntil is when an alarm may next freeze the sandbox.
	calmUntil time.Time
	// unsettled counts the walks in a row during which folders changed.
	unsettled  int
	cancelWalk context.CancelFunc
	heldWalk   bool
	// kills counts all, and killsInARow those since anything was last admitted.
	kills, killsInARow int
	// full ends, with a *DiskFullError, at the next kill.
	full    context.Context
	endFull context.CancelCauseFunc
	// admitted adds up the writes that admit has let pass since it last walked, which no walk may have seen yet.
	admitted int64
}

func (s *Sandbox) watchDisk(disk *Disk) {
	d := &diskWatch{
		sandbox: s, box: s.box.(engine.DiskBox), volume: s.launch.volume,
		thawed: make(chan struct{}, 1), changed: make(chan struct{}, 1), alarmed: make(chan struct{}, 1),
		limit: volume.Usage{Bytes: disk.MaxBytes, Files: disk.MaxFiles}, used: s.launch.volume.Last(),
		idle: true, walked: time.Now(), cancelWalk: func() {},
	}
	d.size = d.limit
	files := min(disk.Reserve/bytesPerFile, maxReservedFiles)
	d.margin = volume.Usage{Bytes: min(disk.Reserve, maxMargin), Files: files / 2}
	d.floor = volume.Usage{Bytes: disk.Reserve + d.margin.Bytes, Files: files}
	d.full, d.endFull = context.WithCancelCause(context.Background())
	s.disk = d
	d.noteThaw()
	go d.watchSpace()
	go d.walkWhenAsked()
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// noteThaw is called before the sandbox runs again.
func (d *diskWatch) noteThaw() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sample()
	d.idle = false
	wake(d.thawed)
}

// noteChange asks for a walk soon.
func (d *diskWatch) noteChange() {
	if d != nil {
		wake(d.changed)
	}
}

func (d *diskWatch) killCount() int {
	if d == nil {
		return 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.kills
}

// untilFull returns a context that ends, with a *DiskFullError, at the next kill.
func (d *diskWatch) untilFull() context.Context {
	if d == nil {
		return context.Background()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.full
}

// watchSpace sleeps while the sandbox is frozen.
func (d *diskWatch) watchSpace() {
	s := d.sandbox
	for {
		select {
		case <-s.life.Done():
			return
		case <-d.thawed:
		}
		for idle := false; !idle && s.life.Err() == nil; {
			time.Sleep(d.sampleInterval())
			if d.checkSpace() {
				wake(d.alarmed)
			}
			d.scheduleWalk()
			// A freeze lets each write run to its end, which can be gigabytes away.
			s.mu.Lock()
			d.mu.Lock()
			idle = s.frozen && !s.held && d.box.Frozen()
			d.idle = idle
			d.mu.Unlock()
			s.mu.Unlock()
		}
		d.noteChange()
	}
}

func (d *diskWatch) sampleInterval() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	bytes := min(d.limit.Bytes-d.used.Bytes-d.fallen.Bytes, d.free.Bytes-d.floor.Bytes)
	files := min(d.limit.Files-d.used.Files-d.fallen.Files, d.free.Files-d.floor.Files)
	seconds := min(float64(bytes)/fastestBytes, float64(files)/fastestFiles, longestSample.Seconds())
	return max(time.Duration(max(seconds, 0)*float64(time.Second)), shortestSample)
}

// sample reads the free space, and ends a sandbox for which it cannot. The caller holds the lock.
func (d *diskWatch) sample() {
	free, err := d.volume.Free()
	if err != nil {
		d.sandbox.end(err)
		return
	}
	if !d.idle {
		d.fallen.Bytes += max(d.free.Bytes-free.Bytes, 0)
		d.fallen.Files += max(d.free.Files-free.Files, 0)
		d.fallenLow.Bytes += max(min(d.free.Bytes, d.floor.Bytes)-free.Bytes, 0)
		d.fallenLow.Files += max(min(d.free.Files, d.floor.Files)-free.Files, 0)
	}
	d.free = free
}

// checkSpace guards the reserve, and reports whether the disk may have passed a bound.
// At the reserve it does not ask whose writes these are, since a walk can be fooled.
func (d *diskWatch) checkSpace() (suspect bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sample()
	full := &DiskFullError{Limit: diskReserve}
	switch low := d.fallenLow; {
	case low == volume.Usage{}:
	case d.killsInARow == 0:
		d.cancelWalk() // which may be holding the sandbox frozen
		d.countKill(full)
		go d.kill(full)
	case low.Bytes > d.margin.Bytes/2 || low.Files > d.margin.Files/2:
		d.sandbox.end(full)
	}
	return d.suspect()
}

// suspect allows a disk that is nearly full some slack, or every write on the host would cause a walk.
func (d *diskWatch) suspect() bool {
	return d.fallen.Bytes > max(d.limit.Bytes-d.used.Bytes, d.limit.Bytes/64) ||
		d.fallen.Files > max(d.limit.Files-d.used.Files, d.limit.Files/64)
}

// overLimit is nil if the disk is within its bounds with so many more bytes. The caller holds the lock.
func (d *diskWatch) overLimit(more int64) *DiskFullError {
	switch {
	case d.used.Bytes+more > d.limit.Bytes:
		return &DiskFullError{Limit: diskBytes, Used: d.used.Bytes + more, Max: d.limit.Bytes}
	case d.used.Files > d.limit.Files:
		return &DiskFullError{Limit: diskFiles, Used: d.used.Files, Max: d.limit.Files}
	}
	return nil
}

// catchUp walks now if the disk may have passed a bound.
func (d *diskWatch) catchUp() {
	if d != nil && d.checkSpace() {
		d.walk(true)
	}
}

// admit returns a *DiskFullError unless there is room for a process, or for a
// write of so many bytes. It waits for a walk only if that seems not to be so.
func (d *diskWatch) admit(size int64) error {
	if d == nil {
		return nil
	}
	d.catchUp()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.overLimit(d.admitted+size) != nil { // files may have been written or removed since
		d.admitted = 0
		d.mu.Unlock()
		d.walk(false)
		d.walk(true) // which does nothing, unless an alarm has cut that one short
		d.mu.Lock()
	}
	if err := d.checkRoom(size); err != nil {
		return err
	}
	d.killsInARow, d.fallenLow, d.admitted = 0, volume.Usage{}, d.admitted+size
	return nil
}

// checkRoom goes by the last measurement. The caller holds the lock.
func (d *diskWatch) checkRoom(size int64) error {
	if full := d.overLimit(size); full != nil {
		return full
	}
	if d.free.Bytes-size < d.floor.Bytes || d.free.Files < d.floor.Files {
		return &DiskFullError{Limit: diskReserve}
	}
	return nil
}

// countKill comes before the kill, so that each process that dies of it is told why. The caller holds the lock.
func (d *diskWatch) countKill(why *DiskFullError) {
	d.kills, d.killsInARow, d.fallenLow = d.kills+1, d.killsInARow+1, volume.Usage{}
	d.endFull(why)
	d.full, d.endFull = context.WithCancelCause(context.Background())
}

// kill has the init kill all else, and ends the sandbox if it does not or, being paused, cannot.
func (d *diskWatch) kill(why *DiskFullError) {
	s := d.sandbox
	dog := time.AfterFunc(s.grace(), func() { s.end(why) })
	defer dog.Stop()
	if err := s.use(s.session.KillAllAndWait); err != nil && !errors.Is(err, ErrGone) {
		s.end(why)
	}
}

// close waits for the walk that the sandbox's end has canceled.
func (d *diskWatch) close() {
	if d != nil {
		d.walking.Lock()
		defer d.walking.Unlock()
	}
}
