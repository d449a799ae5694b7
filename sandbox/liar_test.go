package sandbox_test

import (
	"context"
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
)

// wireFrame is a frame of package guest, written out again so that tests can send what that package never would.
type wireFrame struct {
	kind    byte
	stream  uint32
	payload []byte
}

func (f wireFrame) bytes() []byte {
	head := binary.BigEndian.AppendUint32([]byte{f.kind}, f.stream)
	return append(binary.BigEndian.AppendUint32(head, uint32(len(f.payload))), f.payload...)
}

func readField(from io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	field := make([]byte, size)
	_, err := io.ReadFull(from, field)
	return field, err
}

func readWireFrame(from io.Reader) (f wireFrame, err error) {
	var head [5]byte
	if _, err = io.ReadFull(from, head[:]); err == nil {
		f.kind, f.stream = head[0], binary.BigEndian.Uint32(head[1:])
		f.payload, err = readField(from)
	}
	return f, err
}

// fileHeader announces a file in a download. Its content and the byte 1 must follow.
func fileHeader(name string, size uint64) []byte {
	head := binary.BigEndian.AppendUint64(append([]byte{'f'}, make([]byte, 10)...), size)
	return append(append(binary.BigEndian.AppendUint16(head, uint16(len(name))), 0, 0), name...)
}

// impostor is the init's end of a Box's stream, in the hands of a test. It follows which streams the supervisor opens.
type impostor struct {
	// The supervisor reads from said, and writes to asked.
	said, orders *io.PipeReader
	voice, asked *io.PipeWriter

	mu      sync.Mutex
	changed sync.Cond
	opened  map[string][]uint32 // by purpose
	unpaid  map[uint32]int      // what has been sent on a stream, and not credited
	// firstKind is that of the init's first frame.
	firstKind byte
	ended     bool
	gone      chan struct{}
}

func newImpostor() *impostor {
	m := &impostor{opened: map[string][]uint32{}, unpaid: map[uint32]int{}, gone: make(chan struct{})}
	m.changed.L = &m.mu
	m.said, m.voice = io.Pipe()
	m.orders, m.asked = io.Pipe()
	return m
}

func (m *impostor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.changed.Broadcast()
}

// until waits for a condition, and is false if the sandbox is destroyed first.
func (m *impostor) until(condition func() bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for !m.ended && !condition() {
		m.changed.Wait()
	}
	return !m.ended
}

func (m *impostor) hangUp() {
	m.said.Close()
	m.asked.Close()
	m.update(func() {
		if !m.ended {
			close(m.gone)
		}
		m.ended = true
	})
}

// listen passes the init's program to boot, and then each of the supervisor's frames to hear.
func (m *impostor) listen(boot io.Writer, hear func(f wireFrame, opens string)) {
	_, _ = readField(io.TeeReader(m.orders, boot))
	if m.until(func() bool { return m.firstKind != 0 }) && m.firstKind == 'S' { // it has asked for its sources
		_, _ = readField(io.TeeReader(m.orders, boot))
	}
	for f, err := readWireFrame(m.orders); err == nil; f, err = readWireFrame(m.orders) {
		var opens string
		m.update(func() {
			switch f.kind {
			case 'O':
				opens = string(f.payload[4 : 4+binary.BigEndian.Uint32(f.payload)])
				m.opened[opens] = append(m.opened[opens], f.stream)
			case 'C':
				m.unpaid[f.stream] -= int(binary.BigEndian.Uint32(f.payload))
			}
		})
		hear(f, opens)
	}
}

// say is false once nobody listens.
func (m *impostor) say(kind byte, stream uint32, payload ...byte) bool {
	m.update(func() {
		if m.firstKind == 0 {
			m.firstKind = kind
		} else if kind == 'D' {
			m.unpaid[stream] += len(payload) + 64
		}
	})
	_, err := m.voice.Write(wireFrame{kind, stream, payload}.bytes())
	return err == nil
}

// send says data as soon as the stream's window allows.
func (m *impostor) send(stream uint32, data []byte) bool {
	return m.until(func() bool { return m.unpaid[stream] < 256<<10 }) && m.say('D', stream, data...)
}

// nth waits until the supervisor has opened a stream for the purpose, counting from 0.
func (m *impostor) nth(purpose string, n int) (number uint32) {
	m.until(func() bool {
		if len(m.opened[purpose]) > n {
			number = m.opened[purpose][n]
		}
		return number != 0
	})
	return number
}

func (m *impostor) streams(purposes ...string) (numbers []uint32) {
	m.update(func() {
		for _, purpose := range purposes {
			numbers = append(numbers, m.opened[purpose]...)
		}
	})
	return numbers
}

// claim says that the process is idle ('i') or has exited ('e'), and how.
func (m *impostor) claim(message ...byte) {
	process := m.nth("process", 0)
	if m.say('M', process, message...); message[0] == 'e' {
		m.say('X', process)
	}
}

// liar is an engine for one real sandbox, whose init it takes over at a chosen
// step. From then on the real one hears no order, so the code runs on.
type liar struct {
	*impostor
	walls engine.Engine
	engine.Box
	// step counts down the init's frames once armed is set. The lie comes in place of the frame at zero.
	step  int
	lie   func(*liar)
	armed atomic.Bool
	lying chan struct{}
	deaf  atomic.Bool

	// honest is the frames that reached the supervisor between the arming and the lie.
	honest []wireFrame
	// halted is when the kernel confirmed that every process was frozen or gone, and zero while they run.
	halted time.Time
}

func newLiar(walls engine.Engine, step int, lie func(*liar)) *liar {
	return &liar{impostor: newImpostor(), walls: walls, step: step, lie: lie, lying: make(chan struct{})}
}

func (l *liar) Start(ctx context.Context, launch engine.Spec) (_ engine.Box, err error) {
	if l.Box, err = l.walls.Start(ctx, launch); err != nil {
		return nil, err
	}
	go l.listen(l.Box, func(f wireFrame, _ string) {
		if l.deaf.Load() {
			<-l.gone
		} else if !l.hasLied() {
			_, _ = l.Box.Write(f.bytes())
		}
	})
	go l.relay()
	return l, nil
}

func (l *liar) relay() {
	for f, err := readWireFrame(l.Box); err == nil; f, err = readWireFrame(l.Box) {
		if l.armed.Load() {
			if l.step--; l.step == -1 {
				close(l.lying)
				l.lie(l)
				return
			}
			l.update(func() { l.honest = append(l.honest, f) })
		}
		l.say(f.kind, f.stream, f.payload...)
	}
	l.voice.Close()
}

func (l *liar) hasLied() bool {
	select {
	case <-l.lying:
		return true
	default:
		return false
	}
}

// truth joins the payloads of the honest frames that match, and says whether there were any.
func (l *liar) truth(kind byte, streams ...uint32) (payloads string, found bool) {
	l.update(func() {
		for _, f := range l.honest {
			if f.kind == kind && slices.Contains(streams, f.stream) {
				payloads, found = payloads+string(f.payload), true
			}
		}
	})
	return payloads, found
}

func (l *liar) Read(p []byte) (int, error)  { return l.said.Read(p) }
func (l *liar) Write(p []byte) (int, error) { return l.asked.Write(p) }
func (l *liar) Freeze() error               { return l.noteHalt(l.Box.Freeze()) }

func (l *liar) Thaw() error {
	l.update(func() { l.halted = time.Time{} })
	return l.Box.Thaw()
}

func (l *liar) Destroy() error {
	defer l.hangUp()
	return l.noteHalt(l.Box.Destroy())
}

func (l *liar) noteHalt(err error) error {
	l.update(func() {
		if err == nil && l.halted.IsZero() {
			l.halted = time.Now()
		}
	})
	return err
}

// awaitHalt returns when the sandbox stopped running, or zero if it still does after a long wait.
func (l *liar) awaitHalt() (at time.Time) {
	expired := false
	defer time.AfterFunc(30*time.Second, func() { l.update(func() { expired = true }) }).Stop()
	l.until(func() bool { return expired || !l.halted.IsZero() })
	l.update(func() { at = l.halted })
	return at
}
