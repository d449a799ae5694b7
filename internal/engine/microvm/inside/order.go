//go:build linux

// Package inside is the far side of the microvm engine: PID 1 of the virtual
// machine. It mounts the block devices, and starts the sandbox's init under the
// native engine, so that the code meets all of that engine's walls before it
// meets the machine's.
//
// It is this very program. An initialiser takes over when it is started with Marker.
package inside

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
)

// Marker is the program's one argument.
const Marker = "--glovebox-be-pid-1-of-a-microvm"

// The block devices come in this order: the program, scratch, each image, and the disk if there is one.
const (
	ProgramDevice = "/dev/vda"
	ScratchPath   = "/scratch"
	DiskPath      = "/disk"
)

// ReadAhead is for the read-only devices, in sectors. It is eight times the usual, since a request costs more than its bytes.
const ReadAhead = 2048

// ImagePath is where an image is mounted.
func ImagePath(index int) string { return fmt.Sprint("/images/", index) }

// Order is the first that the host sends on the stream. All after it is for the init.
type Order struct {
	// Launch names its sources by their paths in the machine.
	Launch engine.Spec
	Images int
	// DiskBlocks is the size of the disk, if there is one, in blocks of BlockSize.
	DiskBlocks uint64
	Now        time.Time
}

// BlockSize is that of the writable filesystems.
const BlockSize = 4096

// Write sends the order as JSON, after its length, since the reader must take no byte more.
func (o *Order) Write(to io.Writer) error {
	text, err := json.Marshal(o)
	if err == nil {
		_, err = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...))
	}
	return err
}

func readOrder(from io.Reader) (*Order, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	order := &Order{}
	return order, json.NewDecoder(io.LimitReader(from, int64(size))).Decode(order)
}

// The host asks its questions on the serial console, one byte each.
const (
	// Count only asks for an answer.
	Count = 'c'
	// Measure has the answer's Memory brought up to date.
	Measure = 'm'
	// Freeze stops the sandbox until Thaw, measures it, and writes all of its disk out.
	Freeze = 'f'
	Thaw   = 't'
)

// Answer is the line that follows each question. One also comes unasked when the sandbox has started, and after a kill for memory.
type Answer struct {
	Asked                              bool
	OOMKills, ForksRefused, PeakMemory int64
	Memory                             engine.Memory
	// NoProgram says that the init's program was missing.
	NoProgram bool
}

// It starts with a byte that the kernel's messages do not have.
const answerFormat = "\x1e%t %x %x %x %x %x %x %t\n"

func (a Answer) String() string {
	return fmt.Sprintf(answerFormat, a.Asked, a.OOMKills, a.ForksRefused, a.PeakMemory, a.Memory.Used, a.Memory.Cache, a.Memory.Files, a.NoProgram)
}

// ParseAnswer finds an Answer at the end of a line of the console.
func ParseAnswer(line []byte) (a Answer, ok bool) {
	at := bytes.IndexByte(line, answerFormat[0])
	if at < 0 {
		return a, false
	}
	_, err := fmt.Sscanf(string(line[at:]), answerFormat, &a.Asked, &a.OOMKills, &a.ForksRefused, &a.PeakMemory, &a.Memory.Used, &a.Memory.Cache, &a.Memory.Files, &a.NoProgram)
	return a, err == nil && min(a.OOMKills, a.ForksRefused, a.PeakMemory, a.Memory.Used, a.Memory.Cache, a.Memory.Files) >= 0
}
