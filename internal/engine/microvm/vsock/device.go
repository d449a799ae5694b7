//go:build linux

// Package vsock is a virtio-vsock device that carries one connection, which the
// guest opens. QEMU has no such device of its own, and hands its queues to
// another process by the vhost-user protocol. So this needs neither root nor
// /dev/vhost-vsock, and no other machine or process can reach the connection.
//
// Neither QEMU nor the guest is trusted. The only memory that is mapped is a
// sealed file made here, every address is checked against it, and what the
// guest could change meanwhile is copied before it is read. The first fault
// ends the connection.
package vsock

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// Device is safe for concurrent use. Its reads and writes are the connection's.
type Device struct {
	// Control and Memory are for QEMU: its end of the vhost-user socket, and the guest's RAM.
	Control, Memory *os.File

	control *net.UnixConn
	// connected is closed when the guest has opened the connection, and ended when the device has stopped.
	connected, ended chan struct{}
	packets          *rate.Limiter

	mu      sync.Mutex
	changed sync.Cond
	err     error
	memory  memory
	queues  [2]queue
	// events counts the eventfds that QEMU has passed.
	events int
	connection
}

// The queues, as the guest names them.
const receive, transmit = 0, 1

// New makes the device of a guest with so many bytes of RAM. The caller closes Control and Memory once QEMU has them.
func New(size int64) (*Device, error) {
	d := newDevice()
	if err := d.open(size); err != nil {
		d.Control.Close()
		d.Memory.Close()
		d.Close()
		return nil, fmt.Errorf("make the machine's memory and its vsock device: %w", err)
	}
	go func() { d.stop(d.serve()) }()
	return d, nil
}

func newDevice() *Device {
	d := &Device{connected: make(chan struct{}), ended: make(chan struct{}), packets: rate.NewLimiter(packetsPerSecond, maxQueueSize)}
	d.changed.L = &d.mu
	return d
}

func (d *Device) open(size int64) error {
	fd, err := unix.MemfdCreate("guest memory", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return err
	}
	d.Memory = os.NewFile(uintptr(fd), "guest memory")
	if err := d.Memory.Truncate(size); err != nil {
		return err
	}
	// If the file could shrink, touching its mapping would kill this process.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return err
	}
	if d.memory.bytes, err = unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return err
	}
	// Other sandboxes begin as forks of this process.
	if err := unix.Madvise(d.memory.bytes, unix.MADV_DONTFORK); err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(pair[0]), "vhost-user")
	defer ours.Close()
	d.Control = os.NewFile(uintptr(pair[1]), "vhost-user")
	conn, err := net.FileConn(ours)
	d.control, _ = conn.(*net.UnixConn)
	return err
}

// Connected is closed once the guest has opened the connection.
func (d *Device) Connected() <-chan struct{} { return d.connected }

// Ended is closed once QEMU has gone, the guest has closed the connection or broken a rule, or Close was called.
func (d *Device) Ended() <-chan struct{} { return d.ended }

// Fault returns the rule that was broken, if that is why the device has ended.
func (d *Device) Fault() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if errors.Is(d.err, errFault) {
		return d.err
	}
	return nil
}

var errFault = errors.New("the machine misused its vsock device")

func fault(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errFault, fmt.Sprintf(format, args...))
}

func (d *Device) stop(why error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.end(why)
}

// end does nothing if why is nil. After it, nothing touches the guest's memory. The caller holds the lock.
func (d *Device) end(why error) {
	if why != nil && d.err == nil {
		d.err = why
		close(d.ended)
		d.changed.Broadcast()
	}
}

// Close ends pending reads and writes, and frees all. It may be called more than once.
func (d *Device) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.end(io.EOF)
	for i := range d.queues {
		d.queues[i].kick.close()
		d.queues[i].call.close()
		d.queues[i] = queue{}
	}
	if d.control != nil {
		go d.control.Close() // which also closes the descriptors that wait in it, and one of those could linger
	}
	_ = unix.Munmap(d.memory.bytes) // fails only if it is not mapped
	d.memory = memory{}
}

var le = binary.LittleEndian
