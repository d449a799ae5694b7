package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A frame is a kind (1 byte), a channel (4), a length (4) and a payload.
// Numbers are big-endian. A list of fields gives each a 4-byte length.
type frame struct {
	kind    byte
	channel uint32
	payload []byte
}

// From the supervisor to the init.
const (
	doSetup     = 's' // fields: package folder, modules to import; answered like a job
	doRun       = 'r' // channel: the job's number; fields: see Session.Run
	doInterrupt = 'i' // channel: the job's number
	doKill      = 'k' // channel: the job's number
	doStdin     = '0' // empty at the end of the input
	doPut       = 'p' // a path; doChunk frames follow, up to an empty one
	doChunk     = 'c'
	doGet       = 'g' // the most bytes (8), then a name
	doList      = 'l'
	doEnd       = 'e' // asks for saidEnd
	doListen    = 'n' // channel: a port
	doData      = 'd' // channel: a connection, as for the next two
	doAck       = 'a'
	doClose     = 'z'
)

// From the init to the supervisor.
const (
	saidHello    = 'H' // the init's bytecode, if it had to compile it
	saidStdout   = '1'
	saidStderr   = '2'
	saidReport   = '3' // a piece of the harness's JSON lines
	saidStdinAck = 'I'
	saidExit     = 'X' // status, whether the worker lives on, whether scratch is full
	saidFile     = 'F' // size (8), then a name; saidChunk frames follow, except in a list
	saidChunk    = 'C'
	saidSkipped  = 'S' // a SkipReason, then a name
	saidFailure  = '!'
	saidMissing  = 'M' // the name of an interpreter; ends the answer
	saidLost     = 'L' // an idle worker has died
	saidEnd      = 'E'
	saidOpen     = 'N' // channel: a connection, as for the next three
	saidData     = 'D'
	saidAck      = 'A'
	saidClose    = 'Z'
)

const (
	headerSize = 9
	chunkSize  = 64 << 10
	maxPayload = 1 << 20
)

// ErrProtocol says that the sandbox sent what no init would.
var ErrProtocol = errors.New("the sandbox broke the protocol")

func (f frame) encode() []byte {
	data := append(make([]byte, 0, headerSize+len(f.payload)), f.kind)
	data = binary.BigEndian.AppendUint32(data, f.channel)
	return appendField(data, f.payload)
}

// frameReader reuses one buffer: a payload is good until the next read.
type frameReader struct {
	from   io.Reader
	buffer []byte
}

func (r *frameReader) next() (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r.from, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint32(header[5:])
	if size > maxPayload {
		return frame{}, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, size)
	}
	if int(size) > len(r.buffer) {
		r.buffer = make([]byte, max(int(size), min(2*len(r.buffer), maxPayload)))
	}
	f := frame{header[0], binary.BigEndian.Uint32(header[1:]), r.buffer[:size]}
	_, err := io.ReadFull(r.from, f.payload)
	return f, err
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
