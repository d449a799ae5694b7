package sandboxes

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	// maxBuffered is how much of a command's latest output a follower can get.
	maxBuffered = 1 << 20
	// Small writes are joined into chunks of up to chunkSize, and output is dropped by the chunk.
	chunkSize = 32 << 10
	// chunkCost is counted for each chunk, so that many tiny ones cannot take more memory than a few large ones.
	chunkCost = 64
)

// Chunk is a piece of one stream. It never ends inside a character that is whole in the stream.
type Chunk struct {
	Stderr bool
	// Data is shared, and must not be changed.
	Data []byte
}

// Output is a stretch of what a command has printed. One offset counts the bytes of both streams.
type Output struct {
	Chunks []Chunk
	// Offset is that of the first chunk. It is above the one asked for if older output has been dropped.
	Offset int64
	// Next is the offset to ask for next.
	Next int64
	// FromRecord says that the buffer has gone. If the record cannot tell what
	// came after the offset, the chunks are all that it has, and Offset is zero.
	FromRecord bool
	// Ended is set once the command has ended, and then nothing follows these chunks.
	Ended *store.RunSummary
}

// Follow returns a command's output from an offset on. If there is none yet,
// it waits that long for some, or for the end. It does not start a stopped sandbox.
func (s *Service) Follow(ctx context.Context, caller store.Caller, id, runID string, offset int64, wait time.Duration) (*Output, error) {
	if offset < 0 {
		return nil, &sandbox.RequestError{Field: "offset", Reason: "cannot be negative"}
	}
	limited, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if live := s.commands.find(caller, id, runID); live != nil {
		if out, err := live.output.follow(limited, offset); out != nil || err != nil {
			return out, err
		}
	}
	run, err := s.Command(ctx, caller, id, runID)
	if err != nil {
		return nil, err
	}
	if run.Open() { // its server has died, which recovery will notice
		if ended, err := s.runs.Wait(limited, caller, runID); err == nil {
			run = ended
		} else if limited.Err() == nil {
			return nil, err
		}
	}
	return recordedOutput(run, offset), nil
}

// recordedOutput makes do with a record, which has each stream apart and perhaps cut.
func recordedOutput(run *store.Run, offset int64) *Output {
	out := &Output{Offset: offset, Next: max(offset, run.PrintedBytes), FromRecord: true}
	if !run.Open() {
		out.Ended = new(run.Summary())
	}
	if offset >= run.PrintedBytes {
		return out
	}
	for i, text := range []string{run.Stdout, run.Stderr} {
		if text != "" {
			out.Chunks = append(out.Chunks, Chunk{Stderr: i == 1, Data: []byte(text)})
		}
	}
	if len(out.Chunks) == 1 && !run.Truncated && int64(len(out.Chunks[0].Data)) == run.PrintedBytes {
		out.Chunks[0].Data = out.Chunks[0].Data[offset:]
	} else {
		out.Offset = 0
	}
	return out
}

// outputBuffer keeps the latest output of a command. A write never waits for a follower.
type outputBuffer struct {
	mu     sync.Mutex
	chunks []Chunk
	// first is the offset of the first chunk, and next that of the byte after the last.
	first, next int64
	// partial holds, for each stream, the start of a character whose end has yet to come.
	partial map[bool][]byte
	ended   bool
	run     *store.RunSummary
	// changed is closed, and replaced, by each write and by the end.
	changed chan struct{}
}

func newOutputBuffer() *outputBuffer {
	return &outputBuffer{partial: map[bool][]byte{}, changed: make(chan struct{})}
}

func (b *outputBuffer) writer(stderr bool) io.Writer { return streamWriter{b, stderr} }

type streamWriter struct {
	*outputBuffer
	stderr bool
}

func (w streamWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	data := slices.Concat(w.partial[w.stderr], p)
	whole := WholeCharacters(data)
	w.partial[w.stderr] = slices.Clone(data[whole:])
	w.add(w.stderr, data[:whole])
	return len(p), nil
}

// WholeCharacters returns the length of data without a last UTF-8 character that is incomplete.
func WholeCharacters(data []byte) int {
	for start := max(0, len(data)-utf8.UTFMax+1); start < len(data); start++ {
		if !utf8.FullRune(data[start:]) {
			return start
		}
	}
	return len(data)
}

func (b *outputBuffer) add(stderr bool, data []byte) {
	switch last := len(b.chunks) - 1; {
	case len(data) == 0:
		return
	case last >= 0 && b.chunks[last].Stderr == stderr && len(b.chunks[last].Data)+len(data) <= chunkSize:
		b.chunks[last].Data = append(b.chunks[last].Data, data...) // followers hold only the bytes before these
	default:
		b.chunks = append(b.chunks, Chunk{stderr, data})
	}
	b.next += int64(len(data))
	for b.size() > maxBuffered && len(b.chunks) > 1 {
		b.first += int64(len(b.chunks[0].Data))
		b.chunks[0], b.chunks = Chunk{}, b.chunks[1:]
	}
	b.wake()
}

func (b *outputBuffer) size() int { return int(b.next-b.first) + len(b.chunks)*chunkCost }

func (b *outputBuffer) wake() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// end notes that no more will be written, and returns the buffer's size.
func (b *outputBuffer) end(run *store.RunSummary) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(false, b.partial[false])
	b.add(true, b.partial[true])
	b.ended, b.run = true, run
	b.wake()
	return b.size()
}

// follow waits for output or the end until ctx ends. It returns nil if the command ended without a run.
func (b *outputBuffer) follow(ctx context.Context, offset int64) (*Output, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for offset == b.next && !b.ended && ctx.Err() == nil {
		changed := b.changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
	if b.ended && b.run == nil {
		return nil, nil
	} else if offset > b.next {
		return nil, spec.Invalid("offset", "%d is past the %d bytes that the command has printed", offset, b.next)
	}
	out := &Output{Offset: max(offset, b.first), Next: b.next, Ended: b.run}
	for i, left := len(b.chunks)-1, int(out.Next-out.Offset); left > 0; i-- {
		chunk := b.chunks[i]
		chunk.Data = slices.Clip(chunk.Data[max(0, len(chunk.Data)-left):])
		out.Chunks, left = append(out.Chunks, chunk), left-len(chunk.Data)
	}
	slices.Reverse(out.Chunks)
	return out, nil
}
