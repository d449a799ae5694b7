package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/glovebox/glovebox/internal/spec"
)

// chunkSize bounds the memory of a download and the length of a staged write.
const chunkSize = 1 << 20

// chunksPerCheckpoint keeps SQLite's log well below the reserve.
const chunksPerCheckpoint = 8

// Digest returns the SHA-256 of content in hexadecimal, which names a blob.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// PutBlob keeps content, once however many hold it, until its last holder is
// passed to DropBlobs. A holder is the ID of whatever refers to it, such as a run.
func (t *Tx) PutBlob(ctx context.Context, holder string, content []byte) (digest string, err error) {
	file := spec.File{SHA256: Digest(content), Content: content}
	return file.SHA256, putBlob(ctx, holder, file, func(step func(*Tx) error) error { return step(t) })
}

// PutFile is Tx.PutBlob for a file whose digest is known and whose content cannot change. It
// has one chunk in memory, and a transaction for each, so that a large file holds no other
// writer up. The blob can be read only once it is whole. It never takes from the reserve.
func (s *Store) PutFile(ctx context.Context, holder string, file spec.File) error {
	steps := 0
	return putBlob(ctx, holder, file, func(step func(*Tx) error) error {
		// The first step only holds the blob, and finds out if it is there already.
		if steps++; steps > 1 && s.Room() < max(0, file.Len()-int64(steps-2)*chunkSize) {
			return ErrFull
		} else if steps%chunksPerCheckpoint == 0 {
			s.checkpoint(ctx)
		}
		return s.Write(ctx, step)
	})
}

func putBlob(ctx context.Context, holder string, file spec.File, write func(func(*Tx) error) error) error {
	digest := file.SHA256
	var known bool
	err := write(func(t *Tx) error {
		if _, err := t.exec(ctx, "blobs.hold", holder, digest); err != nil {
			return err
		}
		return t.row(ctx, "blobs.exists", digest).Scan(&known)
	})
	if err != nil || known {
		return err
	}
	exec := func(name string, args ...any) error {
		return write(func(t *Tx) error {
			_, err := t.exec(ctx, name, args...)
			return err
		})
	}
	content, err := file.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	buffer := make([]byte, min(file.Len(), chunkSize))
	for n, left := 0, file.Len(); left > 0; n, left = n+1, left-chunkSize {
		chunk := buffer[:min(left, chunkSize)]
		if _, err := io.ReadFull(content, chunk); err != nil {
			return fmt.Errorf("read %q: %w", file.Path, err)
		}
		if err := exec("blobs.add_chunk", digest, n, chunk); err != nil {
			return err
		}
	}
	return exec("blobs.add", digest, file.Len())
}

// HoldBlob adds a holder to a blob that is there.
func (t *Tx) HoldBlob(ctx context.Context, holder, digest string) error {
	if _, err := t.openBlob(ctx, digest); err != nil {
		return err
	}
	_, err := t.exec(ctx, "blobs.hold", holder, digest)
	return err
}

// DropBlobs ends a holder's claims, and deletes the blobs that nobody else holds.
func (t *Tx) DropBlobs(ctx context.Context, holder string) error {
	return t.leavingBytes(ctx, func() error { return t.dropBlobs(ctx, holder) })
}

func (t *Tx) dropBlobs(ctx context.Context, holder string) error {
	for _, name := range []string{"blobs.drop_chunks", "blobs.drop", "blobs.release"} {
		if _, err := t.exec(ctx, name, holder); err != nil {
			return err
		}
	}
	return nil
}

// Blob returns the whole of a blob.
func (r Reader) Blob(ctx context.Context, digest string) ([]byte, error) {
	blob, err := r.openBlob(ctx, digest)
	if err != nil {
		return nil, err
	}
	content := make([]byte, blob.left)
	_, err = io.ReadFull(blob, content)
	return content, err
}

// CopyBlob writes a blob to w, a chunk at a time.
func (r Reader) CopyBlob(ctx context.Context, w io.Writer, digest string) error {
	blob, err := r.openBlob(ctx, digest)
	if err == nil {
		_, err = io.CopyBuffer(w, blob, make([]byte, min(blob.left+1, chunkSize)))
	}
	return err
}

// BlobIntact says whether a blob is there and matches its digest. An error is a failure to look.
func (r Reader) BlobIntact(ctx context.Context, digest string) (bool, error) {
	err := r.CopyBlob(ctx, io.Discard, digest)
	if errors.Is(err, ErrUnavailable) || err != nil && ctx.Err() != nil {
		return false, err
	}
	return err == nil, nil
}

// OpenBlob returns a blob as a stream. It holds no connection between chunks, so a slow
// reader costs none. It withholds the last chunk of a blob that does not match its digest.
func (r Reader) OpenBlob(ctx context.Context, digest string) (io.ReadCloser, error) {
	blob, err := r.openBlob(ctx, digest)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(blob), nil
}

func (r Reader) openBlob(ctx context.Context, digest string) (*blobReader, error) {
	size, err := column[int64](r.row(ctx, "blobs.size", digest))
	if err != nil {
		return nil, fmt.Errorf("read blob %s: %w", digest, err)
	}
	fetch := func(n int) ([]byte, error) { return column[[]byte](r.row(ctx, "blobs.chunk", digest, n)) }
	return &blobReader{digest: digest, fetch: fetch, left: max(size, 0), sum: sha256.New()}, nil
}

type blobReader struct {
	digest string
	fetch  func(n int) ([]byte, error)
	next   int
	left   int64 // bytes that have yet to be fetched
	sum    hash.Hash
	unread []byte
	err    error
}

func (b *blobReader) Read(p []byte) (int, error) {
	for len(b.unread) == 0 {
		if b.err != nil {
			return 0, b.err
		}
		b.unread, b.err = b.nextChunk()
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *blobReader) nextChunk() ([]byte, error) {
	if b.left == 0 {
		return nil, io.EOF
	}
	chunk, err := b.fetch(b.next)
	if err != nil {
		return nil, fmt.Errorf("read blob %s: %w", b.digest, err)
	}
	b.next++
	b.sum.Write(chunk)
	if b.left -= int64(len(chunk)); b.left < 0 || b.left == 0 && hex.EncodeToString(b.sum.Sum(nil)) != b.digest {
		return nil, fmt.Errorf("read blob %s: its content has been changed", b.digest)
	}
	return chunk, nil
}
