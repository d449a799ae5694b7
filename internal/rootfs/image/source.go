package image

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	maxDocument = 8 << 20 // a manifest, an index or a configuration
	maxLayers   = 256
	maxPadding  = 16 << 20 // after the end of a layer's archive
)

// source is an image before it is unpacked. Its digest vouches for its
// configuration, which lists the digest of each layer's content.
type source struct {
	digest    string
	rawConfig []byte
	config    *v1.ConfigFile
	layers    []layer
}

// layer is a tar archive, compressed or not.
type layer struct {
	size int64
	open func() (io.ReadCloser, error)
}

func hostPlatform() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

func newSource(digest string, rawConfig []byte, layers []layer) (*source, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(rawConfig))
	if err != nil {
		return nil, fmt.Errorf("read its configuration: %w", err)
	}
	// Some builders leave the platform out.
	if host := hostPlatform(); config.Architecture != "" && (config.OS != host.OS || config.Architecture != host.Architecture) {
		return nil, &spec.RefusedError{
			Cause: fmt.Sprintf("it is built for %.20s/%.20s", config.OS, config.Architecture),
			Fix:   "use one for " + host.String(),
		}
	}
	if strings.Contains(strings.Join(config.Config.Env, ""), "\x00") {
		return nil, errors.New("its variables hold a NUL byte")
	}
	if len(layers) > maxLayers {
		return nil, fmt.Errorf("%w: more than %d layers", untar.ErrTooLarge, maxLayers)
	}
	if len(layers) != len(config.RootFS.DiffIDs) {
		return nil, fmt.Errorf("it has %d layers, and its configuration lists %d", len(layers), len(config.RootFS.DiffIDs))
	}
	return &source{digest: digest, rawConfig: rawConfig, config: config, layers: layers}, nil
}

// unpack builds the image's root in dir, which it creates. A layer is verified
// as it is unpacked, so after an error dir must not be used.
func (s *source) unpack(ctx context.Context, dir string, limits untar.Limits, meter *Meter) error {
	var done, total int64
	for _, layer := range s.layers {
		if layer.size < 0 || layer.size > limits.Bytes-total {
			return fmt.Errorf("%w: more than %d bytes", untar.ErrTooLarge, limits.Bytes)
		}
		total += layer.size
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	tree, err := untar.Open(dir, limits)
	if err != nil {
		return err
	}
	defer tree.Close()
	count := func(n int) {
		done += int64(n)
		meter.Show(done, total)
	}
	for i, layer := range s.layers {
		if err := layer.apply(ctx, tree, s.config.RootFS.DiffIDs[i], count); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return writeEtc(dir)
}

func (l layer) apply(ctx context.Context, tree *untar.Tree, want v1.Hash, count func(int)) error {
	blob, err := l.open()
	if err != nil {
		return err
	}
	defer blob.Close()
	content, err := decompress(progressReader{ctx, blob, count})
	if err != nil {
		return err
	}
	defer content.Close()
	sum := sha256.New()
	if err := tree.Layer(io.TeeReader(content, sum)); err != nil {
		return err
	}
	// Checksums, the registry's digest among them, are compared at the end of the stream.
	if _, err := io.CopyN(sum, content, maxPadding); err == nil {
		return fmt.Errorf("%w: data follows its end", untar.ErrTooLarge)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	if got := fmt.Sprintf("sha256:%x", sum.Sum(nil)); got != want.String() {
		return corrupt(got, want.String())
	}
	return nil
}

func corrupt(got, want string) error {
	return &spec.RefusedError{Cause: fmt.Sprintf("it is corrupt: a part has the digest %s, not %s", got, want), Fix: "get a fresh copy"}
}

// decompress goes by the first bytes, since media types and file names are often wrong.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	magic, err := buffered.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case string(magic) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(buffered), nil
	}
}

// progressReader counts what is read, and stops when its context ends.
type progressReader struct {
	ctx   context.Context
	from  io.Reader
	count func(int)
}

func (w progressReader) Read(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.from.Read(p)
	w.count(n)
	return n, err
}
