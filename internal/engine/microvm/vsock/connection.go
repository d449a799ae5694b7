//go:build linux

package vsock

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// header begins each packet, as in section 5.10.6 of the virtio specification.
type header struct {
	From, To         uint64
	FromPort, ToPort uint32
	Length           uint32
	Type, Operation  uint16
	Flags            uint32
	// Window is the room that the sender has for data, and Consumed how much data it has passed on so far.
	Window, Consumed uint32
}

const (
	headerSize   = 44
	guestAddress = 3
	streamType   = 1
	// window bounds what is kept of the guest's data until it is read.
	window = 256 << 10
	// maxData is the largest packet that Linux takes.
	maxData = 64 << 10
	// creditPoll is the pause before a guest that has no room is asked again.
	creditPoll = 2 * time.Millisecond
	// packetsPerSecond bounds the work that a guest can give this process, which is outside its cgroup. Full packets could carry over 1 GB in that time.
	packetsPerSecond = 20_000
)

// The operations.
const (
	opRequest = iota + 1
	opResponse
	opReset
	opShutdown
	opData
	opCreditUpdate
	opCreditRequest
)

type connection struct {
	// peer is the guest's latest header. Its Type is zero until the guest connects.
	peer  header
	inbox bytes.Buffer
	// These count bytes of data, and wrap around. Announced is what the guest knows of consumed.
	sent, consumed, announced uint32
	// owed is the operation of a packet without data that waits for a buffer, or zero.
	owed uint16
	// asking is set while a request for credit is due.
	asking bool
}

// kicked serves the guest, and then waits if it has sent too much of late.
func (d *Device) kicked() {
	taken := d.exchange()
	time.Sleep(d.packets.ReserveN(time.Now(), taken).Delay())
}

// exchange takes the packets that the guest has sent, and sends what it is owed.
func (d *Device) exchange() (taken int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.changed.Broadcast()
	// The guest kicks again for whatever it adds meanwhile, so it cannot keep the lock held.
	for ; taken < maxQueueSize && d.err == nil; taken++ {
		more, err := d.queues[transmit].take(&d.memory, false, d.accept)
		if d.end(err); !more {
			break
		}
	}
	d.sendOwed()
	return taken
}

func (d *Device) accept(parts [][]byte) (int, error) {
	var h header
	packet := net.Buffers(parts)
	if binary.Read(&packet, le, &h) != nil || h.Type != streamType {
		return 0, fault("a packet has no header for a stream")
	}
	first := d.peer.Type == 0
	if first != (h.Operation == opRequest) || !first && (h.FromPort != d.peer.FromPort || h.ToPort != d.peer.ToPort) {
		return 0, fault("a packet is for another connection than the one")
	}
	switch d.peer = h; h.Operation {
	case opRequest:
		d.owed = opResponse
		close(d.connected)
	case opData:
		if int(h.Length) > window-d.inbox.Len() {
			return 0, fault("it sent more than there was room for")
		} else if _, err := io.CopyN(&d.inbox, &packet, int64(h.Length)); err != nil {
			return 0, fault("a packet is shorter than its header says")
		}
	case opCreditRequest:
		d.oweCredit()
	case opCreditUpdate:
	default:
		return 0, io.EOF
	}
	return 0, nil
}

func (d *Device) oweCredit() {
	if d.owed == 0 {
		d.owed = opCreditUpdate
	}
}

func (d *Device) askForCredit() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.asking, d.owed = false, opCreditRequest // like every packet, it also carries our own credit
	d.sendOwed()
}

func (d *Device) sendOwed() {
	if d.owed != 0 {
		if _, sent := d.send(d.owed, nil); sent {
			d.owed = 0
		}
	}
}

// send puts a packet in the guest's next buffer, if there is one, with as much of the data as fits.
func (d *Device) send(operation uint16, data []byte) (n int, sent bool) {
	if d.err != nil {
		return 0, false
	}
	sent, err := d.queues[receive].take(&d.memory, true, func(parts [][]byte) (int, error) {
		room := -headerSize
		for _, part := range parts {
			room += len(part)
		}
		if room <= 0 {
			return 0, fault("a buffer has no room for data")
		}
		n = min(len(data), room, maxData)
		packet, _ := binary.Append(make([]byte, 0, headerSize+n), le, header{
			From: unix.VMADDR_CID_HOST, To: guestAddress, FromPort: d.peer.ToPort, ToPort: d.peer.FromPort,
			Length: uint32(n), Type: streamType, Operation: operation, Window: window, Consumed: d.consumed,
		})
		packet = append(packet, data[:n]...)
		for _, part := range parts {
			packet = packet[copy(part, packet):]
		}
		d.sent, d.announced = d.sent+uint32(n), d.consumed
		return headerSize + n, nil
	})
	d.end(err)
	return n, sent
}

// Read gives io.EOF however the device has ended, once all that came before has been read.
func (d *Device) Read(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.inbox.Len() == 0 && d.err == nil {
		d.changed.Wait()
	}
	n, err := d.inbox.Read(p)
	if d.consumed += uint32(n); d.consumed-d.announced >= window/4 {
		d.oweCredit()
		d.sendOwed()
	}
	return n, err
}

// Write waits for the guest to connect, and to have room.
func (d *Device) Write(p []byte) (written int, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for written < len(p) {
		n := 0
		// Newer kernels charge their own overhead to the window, and drop what then does not fit. So half stays free.
		switch credit := int64(d.peer.Window/2) - int64(d.sent-d.peer.Consumed); {
		case d.peer.Type == 0 || d.owed == opResponse:
		case credit > 0:
			n, _ = d.send(opData, p[written:min(len(p), written+int(credit))])
		case !d.asking: // older kernels give credit unasked only when all of the window is used
			d.asking = true
			time.AfterFunc(creditPoll, d.askForCredit)
		}
		if written += n; d.err != nil {
			return written, io.ErrClosedPipe
		} else if n == 0 {
			d.changed.Wait()
		}
	}
	return written, nil
}
