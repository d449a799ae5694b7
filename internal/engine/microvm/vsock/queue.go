//go:build linux

package vsock

import (
	"sync/atomic"
	"unsafe"
)

// memory is the guest's RAM, and the places at which the guest and QEMU see its parts.
type memory struct {
	bytes       []byte
	guest, qemu []region
}

type region struct {
	address uint64
	bytes   []byte
}

func (m *memory) setRegions(table []byte) error {
	count := le.Uint32(table)
	if count > maxRegions {
		return fault("the memory has %d regions", count)
	}
	m.guest, m.qemu = nil, nil
	for i := range count {
		row := table[8+i*regionSize:]
		bytes, err := find([]region{{0, m.bytes}}, le.Uint64(row[24:]), le.Uint64(row[8:]))
		if err != nil {
			return err
		}
		m.guest, m.qemu = append(m.guest, region{le.Uint64(row), bytes}), append(m.qemu, region{le.Uint64(row[16:]), bytes})
	}
	return nil
}

func find(regions []region, address, size uint64) ([]byte, error) {
	for _, r := range regions {
		if offset, length := address-r.address, uint64(len(r.bytes)); address >= r.address && offset <= length && size <= length-offset {
			return r.bytes[offset : offset+size : offset+size], nil
		}
	}
	return nil, fault("%d bytes at %#x are not in its memory", size, address)
}

const (
	maxQueueSize = 1024
	// maxChain is room for a header and the pages of the largest packet.
	maxChain = 32

	descriptorSize     = 16
	hasNext, forDevice = 1, 2
)

// queue is a split virtqueue, as in section 2.7 of the virtio specification. Its buffers are used in order.
type queue struct {
	size uint16
	// These three are addresses of QEMU's.
	descriptors, available, used uint64
	// next counts the buffers that have been used.
	next uint16
	// The guest kicks when it has added buffers, and is called when some have been used.
	kick, call *event
}

// ring returns the word with a ring's flags and its count, and the entries after it.
func (q *queue) ring(m *memory, address, entrySize uint64) (*atomic.Uint32, []byte, error) {
	bytes, err := find(m.qemu, address, 4+entrySize*uint64(q.size))
	if err != nil {
		return nil, nil, err
	}
	word := unsafe.Pointer(unsafe.SliceData(bytes))
	if uintptr(word)%4 != 0 {
		return nil, nil, fault("a ring is not aligned")
	}
	return (*atomic.Uint32)(word), bytes[4:], nil
}

// take hands the next buffer to use, as a list of its parts, and gives it back to the guest.
// Use returns how much it wrote. With no buffer there, take reports false.
func (q *queue) take(m *memory, writable bool, use func(parts [][]byte) (int, error)) (bool, error) {
	if q.kick == nil || q.size == 0 {
		return false, nil
	}
	added, heads, err := q.ring(m, q.available, 2)
	if err != nil || uint16(added.Load()>>16) == q.next {
		return false, err
	}
	returned, results, err := q.ring(m, q.used, 8)
	if err != nil {
		return false, err
	}
	slot := int(q.next % q.size)
	head := le.Uint16(heads[2*slot:])
	parts, err := q.chain(m, head, writable)
	if err != nil {
		return false, err
	}
	written, err := use(parts)
	if err != nil {
		return false, err
	}
	le.PutUint32(results[8*slot:], uint32(head))
	le.PutUint32(results[8*slot+4:], uint32(written))
	q.next++
	returned.Store(uint32(q.next) << 16)
	q.call.send()
	return true, nil
}

func (q *queue) chain(m *memory, index uint16, writable bool) (parts [][]byte, _ error) {
	table, err := find(m.qemu, q.descriptors, descriptorSize*uint64(q.size))
	if err != nil {
		return nil, err
	}
	for len(parts) < maxChain && index < q.size {
		descriptor := [descriptorSize]byte(table[descriptorSize*int(index):])
		flags := le.Uint16(descriptor[12:])
		part, err := find(m.guest, le.Uint64(descriptor[:]), uint64(le.Uint32(descriptor[8:])))
		if err != nil {
			return nil, err
		} else if flags&^(hasNext|forDevice) != 0 || (flags&forDevice != 0) != writable {
			return nil, fault("a descriptor has the flags %#x", flags)
		}
		if parts = append(parts, part); flags&hasNext == 0 {
			return parts, nil
		}
		index = le.Uint16(descriptor[14:])
	}
	return nil, fault("a chain of descriptors is too long, or leaves its table")
}
