package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

// saved is an image in the manifest.json that `docker save` writes.
type saved struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// layout is a folder in the format of `docker save`, or an OCI image layout.
// Its names and links are untrusted, so it is read through os.OpenInRoot.
type layout string

// openArchive reads a layout in place, or spreads an archive of one below work.
func openArchive(ctx context.Context, file, work string, limits untar.Limits) (*source, error) {
	archive, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	if info, err := archive.Stat(); err == nil && info.IsDir() {
		return layout(file).source()
	}
	content, err := decompress(progressReader{ctx, archive, func(int) {}})
	if err != nil {
		return nil, err
	}
	defer content.Close()
	dir := filepath.Join(work, "archive")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := untar.Extract(dir, content, limits); err != nil {
		return nil, err
	}
	return layout(dir).source()
}

func (l layout) source() (*source, error) {
	images, err := l.images()
	if err != nil {
		return nil, err
	}
	if len(images) != 1 {
		return nil, &spec.RefusedError{
			Cause: fmt.Sprintf("it holds %d images for %s", len(images), hostPlatform()),
			Fix:   "save exactly one in a file of its own",
		}
	}
	config, err := l.read(images[0].Config)
	if err != nil {
		return nil, err
	}
	var layers []layer
	for _, name := range images[0].Layers {
		file, err := os.OpenInRoot(string(l), name)
		if err != nil {
			return nil, fmt.Errorf("the layer %.100q is missing", name)
		}
		info, err := file.Stat()
		file.Close()
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer{size: info.Size(), open: func() (io.ReadCloser, error) { return os.OpenInRoot(string(l), name) }})
	}
	return newSource(fmt.Sprintf("sha256:%x", sha256.Sum256(config)), config, layers)
}

// images prefers Docker's list: newer versions write both, and their OCI index
// names platforms whose layers they leave out.
func (l layout) images() ([]saved, error) {
	var images []saved
	if err := l.decode("manifest.json", &images); !errors.Is(err, fs.ErrNotExist) {
		return images, err
	}
	if _, err := os.Lstat(filepath.Join(string(l), "index.json")); err != nil {
		return nil, errors.New("it holds neither manifest.json nor index.json")
	}
	seen := map[v1.Hash]bool{}
	for queue := []string{"index.json"}; len(queue) > 0; queue = queue[1:] {
		var document struct {
			Manifests, Layers []v1.Descriptor
			Config            *v1.Descriptor
		}
		if err := l.decode(queue[0], &document); err != nil {
			return nil, err
		}
		for _, child := range document.Manifests {
			if !seen[child.Digest] && (child.Platform == nil || child.Platform.Satisfies(hostPlatform())) {
				seen[child.Digest] = true
				queue = append(queue, blobName(child))
			}
		}
		if document.Config != nil {
			found := saved{Config: blobName(*document.Config)}
			for _, blob := range document.Layers {
				found.Layers = append(found.Layers, blobName(blob))
			}
			images = append(images, found)
		}
	}
	return images, nil
}

func blobName(blob v1.Descriptor) string {
	return path.Join("blobs", blob.Digest.Algorithm, blob.Digest.Hex)
}

func (l layout) decode(name string, into any) error {
	text, err := l.read(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return nil
}

// read returns a small file, verified if its name is a digest.
func (l layout) read(name string) ([]byte, error) {
	file, err := os.OpenInRoot(string(l), name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxDocument+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxDocument {
		return nil, fmt.Errorf("%w: %.100q has more than %d bytes", untar.ErrTooLarge, name, maxDocument)
	}
	want := strings.TrimPrefix(strings.TrimSuffix(path.Base(name), ".json"), "sha256:")
	if got := fmt.Sprintf("%x", sha256.Sum256(text)); len(want) == len(got) && got != want {
		return nil, corrupt("sha256:"+got, "sha256:"+want)
	}
	return text, nil
}

// Export writes the archive that ref names as every Docker daemon can load it,
// under tag alone, so that loading it replaces none of the daemon's own tags.
// The daemon verifies the layers.
func (s *Store) Export(ctx context.Context, ref Reference, tag string, to io.Writer) error {
	work, err := os.MkdirTemp("", "glovebox-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	src, err := ref.open(ctx, work, s.Limits)
	if err != nil {
		return ref.failure(ctx, err)
	}
	archive := tar.NewWriter(to)
	image := saved{Config: strings.TrimPrefix(src.digest, "sha256:") + ".json", RepoTags: []string{tag}}
	for i := range src.layers {
		image.Layers = append(image.Layers, fmt.Sprintf("%d.tar", i))
	}
	manifest, err := json.Marshal([]saved{image})
	if err != nil {
		return err
	}
	parts := slices.Concat(src.layers, []layer{literal(src.rawConfig), literal(manifest)})
	for i, name := range slices.Concat(image.Layers, []string{image.Config, "manifest.json"}) {
		if err := parts[i].copyTo(archive, name); err != nil {
			return err
		}
	}
	return archive.Close()
}

func literal(text []byte) layer {
	return layer{int64(len(text)), func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(string(text))), nil }}
}

func (l layer) copyTo(archive *tar.Writer, name string) error {
	content, err := l.open()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: l.size, Mode: 0o644}); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}
