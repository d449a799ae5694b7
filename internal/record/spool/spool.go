// Package spool keeps private copies of files for the length of a request.
//
// The store names a file by its digest, which is known only after the last byte. So a
// file is copied here once, and both the store and the sandbox read that copy. They get
// the same bytes even if the source was a pipe, or is changed in the meantime.
package spool

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

// InMemory is how many bytes a spool usually holds before it needs the disk.
const InMemory = 4 << 20

// grantSize is how much of the disk a spool asks for at a time.
const grantSize = 1 << 20

// Spool holds copies until it is closed. It is safe for concurrent use.
type Spool struct {
	dir      string
	bound    Bound
	inMemory int64

	mu sync.Mutex
	// file holds every copy that is not in memory, end to end, so that
	// ten thousand of them take one descriptor.
	file         *os.File
	named        bool // whether file could not be unlinked while open, as on Windows
	memory, disk int64
	// granted is how much of the disk the bound has allowed.
	granted int64
}

// New returns an empty spool, which touches dir only if it outgrows memory.
// The system's temporary folder will not do for dir, since that is often memory too.
func New(dir string) *Spool { return Bounded(dir, InMemory, nil) }

// Bound is asked before a spool writes more bytes to disk, and is told with a negative count when it gives them back.
type Bound func(more int64) error

// Bounded is New for a spool that has so many bytes in memory, and stops at the bound's first error.
func Bounded(dir string, inMemory int64, bound Bound) *Spool {
	return &Spool{dir: dir, inMemory: inMemory, bound: bound}
}

// Add copies content to its end, and returns it as a file with a size and a digest.
// An error is content's or the bound's own, or else it matches store.ErrUnavailable.
func (s *Spool) Add(path string, content io.Reader) (spec.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	room := s.inMemory - s.memory
	head, err := io.ReadAll(io.LimitReader(content, room+1))
	if err != nil {
		return spec.File{}, err
	}
	if int64(len(head)) <= room {
		s.memory += int64(len(head))
		return spec.NewFile(path, head), nil
	}
	if err := s.create(); err != nil {
		return spec.File{}, &diskError{s.dir, err}
	}
	file, start, sum := s.file, s.disk, sha256.New()
	size, err := io.Copy(io.MultiWriter(diskWriter{s}, sum), io.MultiReader(bytes.NewReader(head), content))
	if err != nil {
		return spec.File{}, err
	}
	return spec.File{
		Path: path, Size: size, MIME: spec.MIME(path), SHA256: hex.EncodeToString(sum.Sum(nil)),
		Open: func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, start, size)), nil },
	}, nil
}

// Save is Add in the form of sandbox.Request.SaveFile.
func (s *Spool) Save(path string, content io.Reader) (open func() (io.ReadCloser, error), err error) {
	file, err := s.Add(path, content)
	return file.Reader, err
}

// create unlinks the file at once, so that nobody else can open it and a crash leaves nothing.
func (s *Spool) create() (err error) {
	if s.file != nil {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp(s.dir, "spool-"); err != nil {
		return err
	}
	s.named = os.Remove(s.file.Name()) != nil
	return nil
}

// Close gives the disk space back. Reading a copy that was on disk then fails.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return
	}
	s.file.Close()
	if s.granted > 0 {
		_ = s.bound(-s.granted) // giving back never fails
		s.granted = 0
	}
	if s.named {
		os.Remove(s.file.Name())
	}
}

// diskWriter appends to a spool's file, and tells its own errors from those of the source.
type diskWriter struct{ *Spool }

func (w diskWriter) Write(p []byte) (int, error) {
	if more := w.disk + int64(len(p)) - w.granted; w.bound != nil && more > 0 {
		more = max(more, grantSize)
		if err := w.bound(more); err != nil {
			return 0, err
		}
		w.granted += more
	}
	n, err := w.file.Write(p)
	if w.disk += int64(n); err != nil {
		return n, &diskError{w.dir, err}
	}
	return n, nil
}

type diskError struct {
	dir   string
	cause error
}

func (e *diskError) Error() string {
	cause := e.cause
	if withPath, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = withPath.Err // the path is that of a file which nobody can find
	}
	return fmt.Sprintf("keep a temporary copy of a file in %s: %v; make room there, or set GLOVEBOX_HOME to another folder", e.dir, cause)
}

// Unwrap has callers treat this like any other disk that is too full to record on.
func (e *diskError) Unwrap() []error {
	if errors.Is(e.cause, syscall.ENOSPC) {
		return []error{e.cause, store.ErrFull}
	}
	return []error{e.cause, store.ErrUnavailable}
}
