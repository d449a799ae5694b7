// Package imagetest makes images, and a registry on loopback, for tests.
package imagetest

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Built is the time that every image claims.
var Built = time.Date(2024, time.March, 1, 12, 0, 0, 0, time.UTC)

// Registry serves what is pushed to it.
type Registry struct {
	Host string
	// Requests counts those of pulls and pushes alike.
	Requests atomic.Int64

	front atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// NewRegistry starts a registry, and hides this machine's logins from the test.
func NewRegistry(t testing.TB) *Registry {
	for _, variable := range []string{"DOCKER_CONFIG", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	t.Setenv("XDG_RUNTIME_DIR", "")
	r := &Registry{}
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.Requests.Add(1)
		if front := r.front.Load(); front == nil || !(*front)(w, request) {
			handler.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Intercept shows front each later request. It returns true for one that it has answered.
func (r *Registry) Intercept(front func(http.ResponseWriter, *http.Request) bool) {
	r.front.Store(&front)
}

// Push stores an image or an index under a name such as "app:1", and returns its reference.
func (r *Registry) Push(t testing.TB, tag string, content remote.Taggable) string {
	t.Helper()
	ref, err := name.ParseReference(r.Host + "/" + tag)
	if err == nil {
		err = remote.Push(ref, content)
	}
	if err != nil {
		t.Fatal(err)
	}
	return ref.Name()
}

// Layer makes a layer of entries such as "etc/motd=hello" and "bin->usr/bin".
func Layer(t testing.TB, entries ...string) v1.Layer {
	t.Helper()
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, entry := range entries {
		name, text, _ := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Size: int64(len(text)), Mode: 0o644}
		if name, target, ok := strings.Cut(name, "->"); ok {
			header = &tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
		}
		if err := archive.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(archive, text) // Close reports it
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil })
	if err != nil {
		t.Fatal(err)
	}
	return layer
}

// Image stacks layers into an image for this machine's architecture.
func Image(t testing.TB, layers ...v1.Layer) v1.Image { return ImageFor(t, runtime.GOARCH, layers...) }

// ImageFor stacks layers into an image that claims an architecture.
func ImageFor(t testing.TB, architecture string, layers ...v1.Layer) v1.Image {
	t.Helper()
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, Created: v1.Time{Time: Built}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin", "FROM_IMAGE=yes"}},
	})
	if err == nil {
		img, err = mutate.AppendLayers(img, layers...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return img
}
