//go:build linux

package vsock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The layout of the test guest's memory: for each queue its table and two rings, and then a buffer for each entry.
const (
	entries    = 4
	queueBytes = 256
	bufferSize = 128
	buffersAt  = 2 * queueBytes
	memorySize = buffersAt + 2*entries*bufferSize
)

// guest plays a driver, with no QEMU between it and the device.
type guest struct {
	*Device
	added [2]uint16
}

func newGuest(ram []byte) *guest {
	g := &guest{Device: newDevice()}
	g.memory = memory{bytes: ram, guest: []region{{0, ram}}, qemu: []region{{0, ram}}}
	for i := range g.queues {
		at := uint64(i * queueBytes)
		g.queues[i] = queue{size: entries, descriptors: at, available: at + 64, used: at + 128, kick: &event{}}
	}
	return g
}

func (g *guest) descriptor(queue int, index uint16) []byte {
	return g.memory.bytes[queue*queueBytes+descriptorSize*int(index%entries):]
}

func (g *guest) buffer(queue int, index uint16) []byte {
	return g.memory.bytes[buffersAt+(queue*entries+int(index%entries))*bufferSize:][:bufferSize]
}

// add offers a buffer, without a kick.
func (g *guest) add(queue int, content []byte) {
	index := g.added[queue]
	size, flags := copy(g.buffer(queue, index), content), uint32(0)
	if queue == receive {
		size, flags = bufferSize, forDevice
	}
	address := buffersAt + (queue*entries+int(index%entries))*bufferSize
	copy(g.descriptor(queue, index), le.AppendUint32(le.AppendUint32(le.AppendUint64(nil, uint64(address)), uint32(size)), flags))
	ring := g.memory.bytes[g.queues[queue].available:]
	le.PutUint16(ring[4+2*(index%entries):], index%entries)
	g.added[queue]++
	le.PutUint16(ring[2:], g.added[queue])
}

func packet(operation uint16, consumed uint32, data string) []byte {
	h, _ := binary.Append(nil, le, header{FromPort: 7, ToPort: 1, Type: streamType, Operation: operation, Length: uint32(len(data)), Window: 200, Consumed: consumed})
	return append(h, data...)
}

func (g *guest) say(content []byte) {
	g.mu.Lock()
	g.add(transmit, content)
	g.mu.Unlock()
	g.kicked()
}

// hear offers one buffer, and waits for the packet in it.
func (g *guest) hear() (h header, data []byte) {
	g.mu.Lock()
	g.add(receive, nil)
	g.mu.Unlock()
	for {
		g.kicked()
		g.mu.Lock()
		arrived := g.queues[receive].next == g.added[receive]
		if g.mu.Unlock(); arrived {
			content := g.buffer(receive, g.added[receive]-1)
			_, _ = binary.Decode(content, le, &h)
			return h, content[headerSize:][:h.Length]
		}
	}
}

func connectedGuest(t *testing.T) *guest {
	g := newGuest(make([]byte, memorySize))
	g.say(packet(opRequest, 0, ""))
	<-g.Connected()
	if h, _ := g.hear(); h.Operation != opResponse || h.ToPort != 7 || h.Window != window {
		t.Fatalf("the answer to a request is %+v", h)
	}
	return g
}

func TestDataPassesBothWaysWithinHalfOfTheGuestsWindow(t *testing.T) {
	g := connectedGuest(t)
	sent := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go g.Write(sent) //nolint:errcheck // what arrives is compared
	var got []byte
	for credited := 0; len(got) < len(sent); {
		h, data := g.hear()
		if got = append(got, data...); len(got)-credited > 100 {
			t.Fatalf("%d bytes came into a window of 200", len(got)-credited)
		} else if h.Operation == opCreditRequest {
			credited = len(got)
			g.say(packet(opCreditUpdate, uint32(credited), ""))
		}
	}
	g.say(packet(opData, 0, "last words"))
	g.say(packet(opShutdown, 0, ""))
	if said, err := io.ReadAll(g); !bytes.Equal(got, sent) || string(said) != "last words" || err != nil || g.Fault() != nil {
		t.Errorf("the guest got %d bytes, and the host %q, %v, %v", len(got), said, err, g.Fault())
	}
}

func TestAGuestThatBreaksARuleLosesItsConnection(t *testing.T) {
	spoiled := func(offset int, value []byte) func(*guest) {
		return func(g *guest) {
			g.add(transmit, packet(opData, 0, "x"))
			copy(g.descriptor(transmit, 1)[offset:], value)
			g.kicked()
		}
	}
	for want, breach := range map[string]func(*guest){
		"not in its memory":  spoiled(0, le.AppendUint64(nil, ^uint64(0)-8)),
		"are not in its":     spoiled(8, le.AppendUint32(nil, memorySize)),
		"has the flags 0x4":  spoiled(12, []byte{4}),
		"is too long":        spoiled(12, []byte{hasNext, 0, 1, 0}),
		"leaves its table":   spoiled(12, []byte{hasNext, 0, entries, 0}),
		"has no header":      spoiled(8, []byte{10}),
		"shorter than":       spoiled(8, []byte{headerSize}),
		"another connection": func(g *guest) { g.say(packet(opRequest, 0, "")) },
		"more than there was room": func(g *guest) {
			for range window/64 + 1 {
				g.say(packet(opData, 0, strings.Repeat("x", 64)))
			}
		},
	} {
		g := connectedGuest(t)
		breach(g)
		if err := g.Fault(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want a fault with %q, got %v", want, err)
		} else if _, err := g.Write([]byte("x")); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("after %q a write gives %v", want, err)
		}
	}
}

// Such packets take no room, so the window does not hold them back. A slow host cannot fail this test.
func TestPacketsWithoutDataAreTakenAtABoundedRate(t *testing.T) {
	const beyondBurst = packetsPerSecond / 5
	g, began := connectedGuest(t), time.Now()
	for range maxQueueSize + beyondBurst {
		g.say(packet(opCreditUpdate, 0, ""))
	}
	if took := time.Since(began); took < time.Second/6 || g.Fault() != nil {
		t.Errorf("they were taken in %s, with the fault %v", took, g.Fault())
	}
}

// servedDevice is one for which the test plays QEMU.
func servedDevice(t *testing.T) *Device {
	d, err := New(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		d.Control.Close()
		d.Memory.Close()
		d.Close()
	})
	return d
}

func TestQEMUCanNeitherShrinkTheMemoryNorNameAnyBeyondIt(t *testing.T) {
	d := servedDevice(t)
	if err := d.Memory.Truncate(4096); !errors.Is(err, os.ErrPermission) {
		t.Errorf("truncating: %v", err)
	}
	request, _ := binary.Append(nil, le, struct {
		Request, Flags, Size             uint32
		Count, Guest, Length, User, Skip uint64
	}{Request: setMemoryTable, Flags: 1, Size: 40, Count: 1, Length: 1 << 20, Skip: 4096})
	if _, err := d.Control.Write(request); err != nil {
		t.Fatal(err)
	}
	if <-d.Ended(); d.Fault() == nil {
		t.Error("the region was taken")
	}
}

func TestQEMUCannotTakeThreadsWithEventFDs(t *testing.T) {
	d := servedDevice(t)
	request, _ := binary.Append(nil, le, [5]uint32{setQueueKick, 1, 8})
	for range maxEvents + 1 {
		blocking, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
		if err := errors.Join(err, unix.Sendmsg(int(d.Control.Fd()), request, unix.UnixRights(blocking), nil, 0), unix.Close(blocking)); err != nil {
			t.Fatal(err)
		}
	}
	if <-d.Ended(); !strings.Contains(fmt.Sprint(d.Fault()), "eventfds") {
		t.Errorf("it ended with %v", d.Fault())
	}
}

// FuzzDevice gives the device any memory, and one request of any content. It must neither panic nor keep more than its window.
func FuzzDevice(f *testing.F) {
	g := newGuest(make([]byte, memorySize))
	g.add(transmit, packet(opRequest, 0, ""))
	g.add(transmit, packet(opData, 0, "data"))
	g.add(receive, nil)
	g.add(receive, nil)
	for _, request := range []uint32{setOwner, setMemoryTable, setQueueSize, setQueueAddresses, setQueueBase} {
		f.Add(g.memory.bytes, request, []byte{1, 0, 0, 0, 2})
	}
	f.Fuzz(func(t *testing.T, content []byte, request uint32, payload []byte) {
		ram, padded := make([]byte, memorySize), make([]byte, maxPayload)
		copy(ram, content)
		copy(padded, payload)
		g := newGuest(ram)
		if request != setQueueKick { // which would close the event that this guest only pretends to have
			_, err := g.handle(request, padded, nil)
			g.stop(err)
		}
		g.kicked()
		if n, _ := g.send(opData, make([]byte, 1000)); n > 1000 || g.inbox.Len() > window {
			t.Errorf("sent %d bytes, and keeps %d", n, g.inbox.Len())
		}
	})
}
