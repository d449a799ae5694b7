package spool_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/spec"
)

const mib = 1 << 20

func noise(seed byte, size int64) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{seed}), size)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCopiesAreExactAndLeaveNothingBehind(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "home")
	s := spool.New(dir)
	sizes := []int64{0, 1, 4*mib - 1, 1, 5 * mib, 0, 70_000}
	var files []spec.File
	for i, size := range sizes {
		if _, err := os.Stat(dir); (err == nil) != (i > 3) {
			t.Errorf("before file %d, which is the first past 4 MiB at 3: %v", i, err)
		}
		file, err := s.Add("a.png", noise(byte(i), size))
		must(t, err)
		files = append(files, file)
	}
	broken := errors.New("the client left")
	if _, err := s.Add("b", io.MultiReader(noise(0, mib), iotest.ErrReader(broken))); !errors.Is(err, broken) || errors.Is(err, store.ErrUnavailable) {
		t.Errorf("a source that fails: %v", err)
	}
	last, err := s.Add("a.png", noise(byte(len(sizes)), 9))
	must(t, err)
	for i, file := range append(files, last) {
		want, _ := io.ReadAll(noise(byte(i), append(sizes, 9)[i]))
		got, err := file.Bytes()
		if err != nil || !bytes.Equal(got, want) || file.Size != int64(len(want)) || file.SHA256 != store.Digest(want) || file.MIME != "image/png" {
			t.Errorf("file %d: %d bytes of %d, %v", i, len(got), len(want), err)
		}
	}
	s.Close()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	if _, err := last.Bytes(); err == nil {
		t.Error("a closed spool was read")
	}
}

// peakHeap is a writer that notes the most live memory that it sees.
type peakHeap struct{ written, peak uint64 }

func (p *peakHeap) Write(data []byte) (int, error) {
	before := p.written
	if p.written += uint64(len(data)); p.written/(8*mib) > before/(8*mib) {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		p.peak = max(p.peak, m.HeapAlloc)
	}
	return len(data), nil
}

func TestALargeFileReachesTheStoreAndComesBackInLittleMemory(t *testing.T) {
	const size = 64*mib + 5
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		s, heap := spool.New(t.TempDir()), &peakHeap{}
		defer s.Close()
		file, err := s.Add("big", io.TeeReader(noise(1, size), heap))
		must(t, err)
		watched := file
		watched.Open = func() (io.ReadCloser, error) {
			content, err := file.Open()
			return io.NopCloser(io.TeeReader(content, heap)), err
		}
		must(t, db.PutFile(t.Context(), "run", watched))
		blob, err := db.OpenBlob(t.Context(), file.SHA256)
		must(t, err)
		defer blob.Close()
		got, want := sha256.New(), sha256.New()
		_, err = io.Copy(io.MultiWriter(got, heap), blob)
		must(t, err)
		_, _ = io.Copy(want, noise(1, size))
		if !bytes.Equal(got.Sum(nil), want.Sum(nil)) || file.SHA256 != hex.EncodeToString(want.Sum(nil)) {
			t.Error("the content has changed")
		}
		if t.Logf("at most %d MiB were live", heap.peak/mib); heap.written != 3*size || heap.peak > size/3 {
			t.Errorf("%d bytes were live at once, while %d passed", heap.peak, heap.written)
		}
	})
}

func TestAFolderThatCannotBeWrittenIsNamedWithTheFix(t *testing.T) {
	notAFolder := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(notAFolder, nil, 0o600))
	_, err := spool.New(notAFolder).Add("big", noise(0, 5*mib))
	if !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), notAFolder) || !strings.Contains(err.Error(), "GLOVEBOX_HOME") {
		t.Errorf("got %v", err)
	}
}
