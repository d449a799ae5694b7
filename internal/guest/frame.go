package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

// A frame is a kind (1 byte), the number of a stream (4), a length (4) and a
// payload. Numbers are big-endian. A list of fields gives each a 4-byte length.
type frame struct {
	kind    byte
	stream  uint32
	payload []byte
}

// The kinds of frame. All but the first two go both ways.
const (
	// frameSources asks for the init's sources, if the bytecode that it was sent is of no use.
	frameSources = 'S'
	// frameHello says that the init is up, with its bytecode, if it had to compile that.
	frameHello = 'H'
	// frameOpen starts a stream. Ours have odd numbers, and fields that say what
	// they are for. The init's have even ones, and are connections to the proxy.
	frameOpen = 'O'
	// frameData may be sent while the stream's window is above zero, and lowers it.
	frameData = 'D'
	// frameCredit raises the window again, by a 4-byte amount.
	frameCredit = 'C'
	// frameFinish says that no more data follows. The other direction stays open.
	frameFinish = 'F'
	// frameMessage is a few bytes that wait for no window, such as a signal or an exit status.
	frameMessage = 'M'
	// frameClose ends both directions. After a failure it holds an errno (1 byte) and a path.
	frameClose = 'X'
)

const (
	headerSize = 9
	chunkSize  = 64 << 10
	maxHello   = 1 << 20

	// window is how much a stream may have on its way before its reader takes some.
	window = 4 * chunkSize
	// overhead is charged for each frame, so that tiny ones cannot fill our memory within a window.
	overhead = 64
	// overdraft lets a process's outputs be emptied when it ends, whether or not we have read them.
	overdraft = 1<<20 + 2*chunkSize
)

// ErrProtocol says that the sandbox sent what no init would.
var ErrProtocol = errors.New("the sandbox broke the protocol")

func protocolError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

func (f frame) appendTo(data []byte) []byte {
	return appendField(binary.BigEndian.AppendUint32(append(data, f.kind), f.stream), f.payload)
}

// readFrame returns a frame that has a payload of its own.
func readFrame(from io.Reader, limit uint32) (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint32(header[5:])
	if size > limit {
		return frame{}, protocolError("a frame of %d bytes", size)
	}
	f := frame{header[0], binary.BigEndian.Uint32(header[1:]), newPayload(size)}
	_, err := io.ReadFull(from, f.payload)
	return f, err
}

// fullPayloads has buffers that were read out. Without it a download spends much of its time collecting garbage.
var fullPayloads = sync.Pool{New: func() any { return new([chunkSize]byte) }}

func newPayload(size uint32) []byte {
	if size == chunkSize {
		return fullPayloads.Get().(*[chunkSize]byte)[:]
	}
	return make([]byte, size)
}

// recycle takes a payload that nothing refers to any more.
func recycle(payload []byte) {
	if len(payload) == chunkSize {
		fullPayloads.Put((*[chunkSize]byte)(payload))
	}
}

func appendField[T string | []byte](data []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint32(data, uint32(len(field))), field...)
}

func pack(fields ...string) []byte {
	var data []byte
	for _, field := range fields {
		data = appendField(data, field)
	}
	return data
}
