package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
)

// Session is the conversation with one init. Interrupt and Kill may be called
// at any time, the other methods one at a time. All of them block for as long
// as the sandbox likes: destroying it is what ends them.
type Session struct {
	in      frameReader
	out     io.Writer
	writing sync.Mutex

	tunnels  tunnels
	stdinAck chan struct{}
	closed   chan struct{}
	close    sync.Once

	// Lost is set once an idle interpreter has died, and its variables with it.
	Lost bool
}

// Setup is what an init is told before any job.
type Setup struct {
	// Bytecode is what an earlier Open returned for the same image and Version.
	Bytecode []byte
	// Packages is a folder to import from, ahead of the image's own.
	Packages string
	Preload  []string
}

// Failure is the init's own account of why it could not do as asked.
type Failure struct{ Reason string }

func (f *Failure) Error() string { return f.Reason }

// ErrNoHello says that the stream ended before the init spoke.
var ErrNoHello = errors.New("the init did not start")

// Open loads the init and waits until Python can be given a job. It returns
// the init's bytecode when Setup's was of no use. No code but the image's has
// run by then, so that is safe to give to later sandboxes of the same image.
func Open(stream io.ReadWriter, setup Setup) (*Session, []byte, error) {
	s := &Session{
		in:       frameReader{from: bufio.NewReaderSize(stream, 16<<10)},
		out:      stream,
		stdinAck: make(chan struct{}, 1),
		closed:   make(chan struct{}),
	}
	opening := appendField(appendField(nil, setup.Bytecode), sources())
	opening = append(opening, frame{kind: doSetup, payload: pack(append([]string{setup.Packages}, setup.Preload...)...)}.encode()...)
	go s.write(opening) //nolint:errcheck // the read fails too, and says more

	hello, err := s.in.next()
	if err != nil || hello.kind != saidHello {
		return nil, nil, ErrNoHello
	}
	bytecode := append([]byte(nil), hello.payload...)

	ready, complaint := false, ""
	err = s.exchange(func() error { return nil }, func(f frame) error {
		switch f.kind {
		case saidStderr:
			complaint += string(f.payload)
			complaint = complaint[max(0, len(complaint)-1000):]
		case saidExit:
			ready = len(f.payload) > 1 && f.payload[1] == 1
		}
		return nil
	})
	if err == nil && !ready {
		lines := strings.Split(strings.TrimSpace(complaint), "\n")
		err = &Failure{lines[len(lines)-1]}
	}
	return s, bytecode, err
}

// Close ends the session's connections and goroutines.
func (s *Session) Close() { s.close.Do(func() { close(s.closed) }) }

func (s *Session) write(data []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := s.out.Write(data)
	return err
}

func (s *Session) send(kind byte, channel uint32, payload []byte) error {
	return s.write(frame{kind, channel, payload}.encode())
}

// exchange asks, and hands the answer's frames to handle up to its end. It
// reads while it writes, since the init may be waiting to write too.
func (s *Session) exchange(ask func() error, handle func(frame) error) error {
	go ask() //nolint:errcheck // a stream that cannot be written ends the reads as well
	var failure error
	for {
		f, err := s.in.next()
		if err != nil {
			return err
		}
		switch f.kind {
		case saidEnd:
			return failure
		case saidMissing:
			return fmt.Errorf("%w: %.32q", ErrNoInterpreter, f.payload)
		case saidFailure:
			if failure == nil {
				failure = &Failure{fmt.Sprintf("%.2000s", f.payload)}
			}
		case saidLost:
			s.Lost = true
		case saidStdinAck:
			signal(s.stdinAck)
		case saidOpen, saidData, saidAck, saidClose:
			err = s.tunnel(f)
		default:
			err = handle(f)
		}
		if err != nil {
			return err
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pump sends what it reads, a chunk for each acknowledgement.
func (s *Session) pump(from io.Reader, kind byte, channel uint32, acked <-chan struct{}, gone <-chan struct{}) {
	buffer := make([]byte, chunkSize)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if s.send(kind, channel, buffer[:n]) != nil {
				return
			}
			select {
			case <-acked:
			case <-gone:
				return
			case <-s.closed:
				return
			}
		}
		if err != nil {
			return
		}
	}
}
