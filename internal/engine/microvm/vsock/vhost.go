//go:build linux

package vsock

import (
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// The requests of QEMU's docs/interop/vhost-user.rst that a device with our features gets.
const (
	getFeatures         = 1
	setFeatures         = 2
	setOwner            = 3
	setMemoryTable      = 5
	setQueueSize        = 8
	setQueueAddresses   = 9
	setQueueBase        = 10
	getQueueBase        = 11
	setQueueKick        = 12
	setQueueCall        = 13
	setQueueError       = 14
	getProtocolFeatures = 15
	setProtocolFeatures = 16
	setQueueEnable      = 18
	getConfig           = 24
)

const (
	// Virtio 1.0, and protocol features. With no more, the guest may use neither indirect descriptors nor packed queues.
	features = 1<<32 | 1<<30
	// QEMU may ask for the device's configuration, which is the guest's address.
	protocolFeatures = 1 << 9
	replyFlags       = 1 | 1<<2 // version 1, and a reply

	// maxEvents is several times what a boot takes. Each could hold one of our threads.
	maxEvents  = 32
	maxRegions = 8
	regionSize = 32
	maxPayload = 8 + maxRegions*regionSize
)

// serve answers QEMU until it has gone.
func (d *Device) serve() error {
	for {
		request, payload, passed, err := d.readRequest()
		if err != nil {
			passed.Close()
			return err
		}
		reply, err := d.handle(request, payload, passed)
		if reply != nil && err == nil {
			header := le.AppendUint32(le.AppendUint32(le.AppendUint32(nil, request), replyFlags), uint32(len(reply)))
			_, err = d.control.Write(append(header, reply...))
		}
		if err != nil {
			return err
		}
	}
}

// readRequest fills a short payload up with zeros. Of the descriptors that come with it, it returns the first.
func (d *Device) readRequest() (request uint32, payload []byte, passed *os.File, _ error) {
	header, control := make([]byte, 12), make([]byte, unix.CmsgSpace(4*maxRegions))
	n, controlSize, _, _, err := d.control.ReadMsgUnix(header, control)
	if err != nil {
		return 0, nil, nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			if passed == nil && isEventFD(fd) && unix.SetNonblock(fd, true) == nil {
				passed = os.NewFile(uintptr(fd), "eventfd")
			} else {
				unix.Close(fd)
			}
		}
	}
	if _, err := io.ReadFull(d.control, header[n:]); err != nil {
		return 0, nil, passed, err
	}
	request, size := le.Uint32(header), le.Uint32(header[8:])
	if size > maxPayload {
		return 0, nil, passed, fault("request %d has %d bytes", request, size)
	}
	payload = make([]byte, maxPayload)
	_, err = io.ReadFull(d.control, payload[:size])
	return request, payload, passed, err
}

func isEventFD(fd int) bool {
	kind, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	return kind == "anon_inode:[eventfd]"
}

// handle keeps or closes the descriptor.
func (d *Device) handle(request uint32, payload []byte, passed *os.File) (reply []byte, _ error) {
	defer func() { passed.Close() }()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return nil, d.err
	} else if passed != nil {
		if d.events++; d.events > maxEvents {
			return nil, fault("QEMU has passed over %d eventfds", maxEvents)
		}
	}
	switch request {
	case getFeatures:
		return le.AppendUint64(nil, features), nil
	case getProtocolFeatures:
		return le.AppendUint64(nil, protocolFeatures), nil
	case getConfig: // its offset, size and flags, and then the content
		return le.AppendUint64(slices.Clone(payload[:12]), guestAddress), nil
	case setFeatures, setOwner, setProtocolFeatures, setQueueEnable, setQueueError:
		return nil, nil
	case setMemoryTable:
		return nil, d.memory.setRegions(payload)
	}

	if int(payload[0]) >= len(d.queues) {
		return nil, fault("request %d names the queue %d", request, payload[0])
	}
	q, number := &d.queues[payload[0]], le.Uint32(payload[4:])
	switch request {
	case setQueueSize:
		if number == 0 || number > maxQueueSize || number&(number-1) != 0 {
			return nil, fault("a queue has %d entries", number)
		}
		q.size = uint16(number)
	case setQueueAddresses:
		q.descriptors, q.used, q.available = le.Uint64(payload[8:]), le.Uint64(payload[16:]), le.Uint64(payload[24:])
	case setQueueBase:
		q.next = uint16(number)
	case getQueueBase: // the guest has reset the device
		d.end(io.EOF)
		return le.AppendUint32(slices.Clone(payload[:4]), uint32(q.next)), nil
	case setQueueKick:
		q.kick.close()
		q.kick, passed = onEvent(passed, d.kicked), nil
	case setQueueCall:
		q.call.close()
		q.call, passed = eventSender(passed), nil
	default:
		return nil, fault("request %d is unknown", request)
	}
	return nil, nil
}

// event is an eventfd of QEMU's. QEMU could make a call on it block, so only a goroutine of its own makes any. It may be nil.
type event struct {
	file *os.File
	due  chan struct{}
}

func onEvent(file *os.File, happened func()) *event {
	if file == nil {
		return nil
	}
	// The poller wakes this at each write to the eventfd. It never reads it, which QEMU could make block or succeed for ever.
	if raw, err := file.SyscallConn(); err == nil {
		go raw.Read(func(uintptr) bool { happened(); return false }) //nolint:errcheck // it ends when the file is closed
	}
	return &event{file, make(chan struct{})}
}

func eventSender(file *os.File) *event {
	if file == nil {
		return nil
	}
	e := &event{file, make(chan struct{}, 1)}
	go func() {
		for range e.due {
			_, _ = file.Write(le.AppendUint64(nil, 1))
		}
	}()
	e.send() // the guest may have missed one that went to the eventfd before this
	return e
}

func (e *event) send() {
	if e != nil {
		select {
		case e.due <- struct{}{}:
		default:
		}
	}
}

func (e *event) close() {
	if e != nil {
		close(e.due)
		go e.file.Close()
	}
}
