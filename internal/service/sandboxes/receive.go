package sandboxes

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"

	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// Receive returns what write writes as a file, whose content goes to save or, if that is nil, into memory.
func Receive(name string, save sandbox.SaveFunc, write func(io.Writer) error) (sandbox.File, error) {
	if save == nil {
		var content bytes.Buffer
		err := write(&content)
		return spec.NewFile(name, content.Bytes()), err
	}
	from, to := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(to)
		written <- err
		to.CloseWithError(err)
	}()
	digest := &sizedDigest{Hash: sha256.New()}
	open, err := save(name, io.TeeReader(from, digest))
	from.CloseWithError(err)
	if failure := <-written; err == nil {
		err = failure
	}
	return sandbox.File{Path: name, Size: digest.size, MIME: spec.MIME(name), SHA256: hex.EncodeToString(digest.Sum(nil)), Open: open}, err
}

type sizedDigest struct {
	hash.Hash
	size int64
}

func (d *sizedDigest) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	return d.Hash.Write(p)
}
