package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
)

// chunkSize bounds the memory of a download and the length of a staged write.
const chunkSize = 1 << 20

// Digest returns the SHA-256 of content in hexadecimal, which names a blob.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// PutBlob keeps content, once however many hold it, until its last holder is
// passed to DropBlobs. A holder is the ID of whatever refers to it, such as a run.
func (t *Tx) PutBlob(ctx context.Context, holder string, content []byte) (digest string, err error) {
	digest = Digest(content)
	return digest, putBlob(ctx, holder, digest, content, func(step func(*Tx) error) error { return step(t) })
}

// PutBlob is Tx.PutBlob with a transaction for each chunk, so that a large file
// holds no other writer up. The blob can be read only once it is whole.
func (s *Store) PutBlob(ctx context.Context, holder string, content []byte) (digest string, err error) {
	digest = Digest(content)
	return digest, putBlob(ctx, holder, digest, content, func(step func(*Tx) error) error { return s.Write(ctx, step) })
}

func putBlob(ctx context.Context, holder, digest string, content []byte, write func(func(*Tx) error) error) error {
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
	n := 0
	for chunk := range slices.Chunk(content, chunkSize) {
		if err := exec("blobs.add_chunk", digest, n, chunk); err != nil {
			return err
		}
		n++
	}
	return exec("blobs.add", digest, len(content))
}

// DropBlobs ends a holder's claims, and deletes the blobs that nobody else holds.
func (t *Tx) DropBlobs(ctx context.Context, holder string) error {
	for _, name := range []string{"blobs.drop_chunks", "blobs.drop", "blobs.release"} {
		if _, err := t.exec(ctx, name, holder); err != nil {
			return err
		}
	}
	return nil
}

// Blob returns the whole of a blob.
func (r Reader) Blob(ctx context.Context, digest string) ([]byte, error) {
	content := []byte{}
	err := r.eachChunk(ctx, digest, func(size int64, chunk []byte) error {
		content = append(slices.Grow(content, int(size)-len(content)), chunk...)
		return nil
	})
	return content, err
}

// CopyBlob writes a blob to w, a chunk at a time.
func (r Reader) CopyBlob(ctx context.Context, w io.Writer, digest string) error {
	return r.eachChunk(ctx, digest, func(_ int64, chunk []byte) error {
		_, err := w.Write(chunk)
		return err
	})
}

// eachChunk holds no connection between chunks, so a slow reader costs none. It
// withholds the last chunk of a blob that does not match its digest.
func (r Reader) eachChunk(ctx context.Context, digest string, use func(size int64, chunk []byte) error) error {
	size, err := column[int64](r.row(ctx, "blobs.size", digest))
	if err != nil {
		return fmt.Errorf("read blob %s: %w", digest, err)
	}
	sum := sha256.New()
	for n, left := 0, size; left > 0; n++ {
		chunk, err := column[[]byte](r.row(ctx, "blobs.chunk", digest, n))
		if err != nil {
			return fmt.Errorf("read blob %s: %w", digest, err)
		}
		sum.Write(chunk)
		if left -= int64(len(chunk)); left <= 0 && hex.EncodeToString(sum.Sum(nil)) != digest {
			return fmt.Errorf("read blob %s: its content has been changed", digest)
		}
		if err := use(size, chunk); err != nil {
			return err
		}
	}
	return nil
}
