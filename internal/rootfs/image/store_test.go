package image

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"

	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/spec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStore(t *testing.T) *Store {
	store := NewStore(t.TempDir())
	t.Cleanup(func() { store.Close() })
	return store
}

func versioned(t *testing.T, version string) v1.Image {
	return imagetest.Image(t, imagetest.Layer(t, "usr/version="+version))
}

func version(img spec.Image) string {
	text, _ := os.ReadFile(filepath.Join(img.Binds["/usr"], "version"))
	return string(text)
}

func folders(s *Store, below string) (count int) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, below))
	for _, entry := range entries {
		if entry.IsDir() {
			count++
		}
	}
	return count
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	var refusal *spec.RefusedError
	if !errors.As(err, &refusal) || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want a refusal of one line that says %q", err, words)
	}
}

func TestPullStacksLayersAndThenWorksOffline(t *testing.T) {
	registry, store := imagetest.NewRegistry(t), newStore(t)
	var progress bytes.Buffer
	store.Progress = &progress
	pushed := imagetest.Image(t,
		imagetest.Layer(t, "usr/version=1", "usr/old=x", "bin->usr/bin", "etc/passwd->/usr/version", "tmp/x=x", "home/app/x=x", "home/sandbox/x=x"),
		imagetest.Layer(t, "usr/version=2", "usr/.wh.old="))
	ref := registry.Push(t, "app:1", pushed)

	img := must(store.Get(t.Context(), ref))
	if want := ref + "@" + must(pushed.Digest()).String(); img.Name != want {
		t.Errorf("name %q, want %q", img.Name, want)
	}
	if _, err := os.Stat(filepath.Join(img.Binds["/usr"], "old")); version(img) != "2" || err == nil {
		t.Errorf("the second layer was not applied: version %q, old file: %v", version(img), err)
	}
	if len(img.Binds) != 3 || img.Binds["/home/app"] == "" || img.Links["/bin"] != "usr/bin" || img.Env[1] != "FROM_IMAGE=yes" {
		t.Errorf("view: %+v", img)
	}
	if passwd := must(os.ReadFile(filepath.Join(img.Binds["/etc"], "passwd"))); !bytes.Contains(passwd, []byte("sandbox:x:1000")) {
		t.Errorf("passwd: %s", passwd)
	}
	if !strings.Contains(progress.String(), "pulling ") {
		t.Errorf("progress: %q", progress.String())
	}

	before := registry.Requests.Load()
	if again := must(store.Get(t.Context(), ref)); again.ID != img.ID || registry.Requests.Load() != before {
		t.Error("a stored image was asked for again")
	}
	if record := must(store.List())[0]; !record.Created.Equal(imagetest.Built) || record.Size == 0 {
		t.Errorf("record: %+v", record)
	}
}

func TestPullRefreshesATagAndSparesFilesInUse(t *testing.T) {
	registry, server := imagetest.NewRegistry(t), newStore(t)
	operator := NewStore(filepath.Dir(server.dir))
	ref := registry.Push(t, "app:1", versioned(t, "old"))
	running := must(server.Get(t.Context(), ref))

	registry.Push(t, "app:1", versioned(t, "new"))
	must(operator.Pull(t.Context(), ref))
	if got := version(must(server.Get(t.Context(), ref))); got != "new" || version(running) != "old" {
		t.Fatalf("after the refresh, the next run sees %q and the running one %q", got, version(running))
	}
	if err := errors.Join(server.Close(), operator.Close(), operator.Remove(ref)); err != nil {
		t.Fatal(err)
	}
	if left := must(operator.List()); len(left) != 0 || folders(operator, "trees") != 0 {
		t.Errorf("left: %v and %d trees", left, folders(operator, "trees"))
	}
	if err := operator.Remove(ref); err == nil || !strings.Contains(err.Error(), "not stored") {
		t.Errorf("removing it again: %v", err)
	}
}

func TestConcurrentRunsPullOnce(t *testing.T) {
	registry, home := imagetest.NewRegistry(t), t.TempDir()
	ref := registry.Push(t, "app:1", versioned(t, "1"))
	var pulls atomic.Int64
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/manifests/") {
			pulls.Add(1)
		}
		return false
	})
	var group sync.WaitGroup
	for range 6 {
		group.Go(func() {
			store := NewStore(home)
			defer store.Close()
			if img, err := store.Get(t.Context(), ref); err != nil || version(img) != "1" {
				t.Errorf("got %v, %v", img, err)
			}
		})
	}
	if group.Wait(); pulls.Load() != 1 {
		t.Errorf("%d pulls", pulls.Load())
	}
}

func platforms(t *testing.T) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range []string{"s390x", runtime.GOARCH, "mips"} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        imagetest.ImageFor(t, architecture, imagetest.Layer(t, "usr/version="+architecture)),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	return index
}

func TestPullTakesTheHostsArchitecture(t *testing.T) {
	registry, store := imagetest.NewRegistry(t), newStore(t)
	img := must(store.Get(t.Context(), registry.Push(t, "app:all", platforms(t))))
	if version(img) != runtime.GOARCH {
		t.Errorf("got the image for %q", version(img))
	}
	// The name in a result is a reference to the very same image.
	if pinned := must(store.Get(t.Context(), img.Name)); pinned.ID != img.ID {
		t.Errorf("%s gives %s", img.Name, pinned.ID)
	}
}

// withConfig is an image whose manifest vouches for another configuration.
type withConfig struct {
	v1.Image
	config []byte
}

func (w withConfig) RawConfigFile() ([]byte, error) { return w.config, nil }

func (w withConfig) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	return w.Image.LayerByDigest(digest)
}

func (w withConfig) RawManifest() ([]byte, error) {
	manifest := must(w.Manifest()).DeepCopy()
	manifest.Config.Digest, manifest.Config.Size, _ = v1.SHA256(bytes.NewReader(w.config))
	return json.Marshal(manifest)
}

func TestBadImagesAreRefusedAndTheStoreStaysWhole(t *testing.T) {
	registry, store := imagetest.NewRegistry(t), newStore(t)
	store.Limits.Bytes = 1 << 20
	outside := t.TempDir()
	ref := registry.Push(t, "app:1", versioned(t, "good"))
	must(store.Get(t.Context(), ref))

	honest, swapped := imagetest.Layer(t, "usr/version=aaaa"), imagetest.Layer(t, "usr/version=bbbb")
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, must(honest.Digest()).String()) {
			return false
		}
		must(io.Copy(w, must(swapped.Compressed())))
		return true
	})
	lying := must(versioned(t, "x").ConfigFile()).DeepCopy()
	lying.RootFS.DiffIDs[0] = must(honest.DiffID())

	for name, bad := range map[string]struct {
		image v1.Image
		words string
	}{
		"swapped layer":  {imagetest.Image(t, honest), "layer 1"},
		"false config":   {must(partial.CompressedToImage(withConfig{versioned(t, "x"), must(json.Marshal(lying))})), "corrupt"},
		"dot-dot":        {imagetest.Image(t, imagetest.Layer(t, "../../x=x")), "escapes"},
		"through a link": {imagetest.Image(t, imagetest.Layer(t, "out->"+outside), imagetest.Layer(t, "out/x=x")), "escapes"},
		"etc elsewhere":  {imagetest.Image(t, imagetest.Layer(t, "etc->"+outside)), "escapes"},
		"bomb":           {imagetest.Image(t, imagetest.Layer(t, "big="+strings.Repeat("0", 2<<20))), "too large"},
		"architecture":   {imagetest.ImageFor(t, "s390x", swapped), "built for linux/s390x"},
	} {
		t.Run(name, func(t *testing.T) {
			registry.Push(t, "app:1", bad.image)
			_, err := store.Pull(t.Context(), ref)
			wantRefusal(t, err, bad.words)
			if version(must(store.Get(t.Context(), ref))) != "good" || folders(store, "trees") != 1 || folders(store, "work") != 0 {
				t.Error("the store changed")
			}
			if len(must(os.ReadDir(outside))) != 0 {
				t.Error("the image wrote outside its folder")
			}
		})
	}
}

func TestInterruptedPullLeavesNothing(t *testing.T) {
	registry, store := imagetest.NewRegistry(t), newStore(t)
	last := imagetest.Layer(t, "b=2")
	ref := registry.Push(t, "app:1", imagetest.Image(t, imagetest.Layer(t, "a=1"), last))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, must(last.Digest()).String()) {
			cancel()
		}
		return false
	})
	if _, err := store.Get(ctx, ref); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if len(must(store.List()))+folders(store, "trees")+folders(store, "work") != 0 {
		t.Error("something was left")
	}
	// A killed pull cannot clean up, so the next one does.
	if err := os.MkdirAll(filepath.Join(store.dir, "work", "killed", "tree"), 0o700); err != nil {
		t.Fatal(err)
	}
	if must(store.Get(t.Context(), ref)); folders(store, "work") != 0 {
		t.Error("the killed pull's folder is still there")
	}
}

func TestLoginsComeFromFilesAndNoHelperRuns(t *testing.T) {
	registry := imagetest.NewRegistry(t)
	ref := registry.Push(t, "team/app:1", versioned(t, "1"))
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "ann" && password == "s3cret" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	login := func(key string) string {
		return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, key, base64.StdEncoding.EncodeToString([]byte("ann:s3cret")))
	}
	for name, c := range map[string]struct{ variable, file, content, refusal string }{
		"docker":           {"DOCKER_CONFIG", "config.json", login(registry.Host), ""},
		"saved by notepad": {"DOCKER_CONFIG", "config.json", "\xef\xbb\xbf" + login("https://"+registry.Host+"/v1/") + "\r\n", ""},
		"by browser": {"DOCKER_CONFIG", "config.json", strings.Replace(login("https://"+registry.Host+"/v1/"), `{"auths": {`, fmt.Sprintf(
			`{"auths": {"https://%s/v1/access-token": {"auth": "YTpi"}, "https://%[1]s/v1/refresh-token": {"auth": "YTpi"}, `, registry.Host), 1), ""},
		"podman":          {"XDG_RUNTIME_DIR", "containers/auth.json", login(registry.Host + "/team"), ""},
		"another's scope": {"XDG_RUNTIME_DIR", "containers/auth.json", login(registry.Host + "/other"), "docker login"},
		"helper":          {"DOCKER_CONFIG", "config.json", `{"credsStore": "desktop", "auths": {"` + registry.Host + `": {}}}`, "does not run docker-credential-desktop"},
		"broken":          {"DOCKER_CONFIG", "config.json", `{"auths": `, "config.json is not"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv(c.variable, dir)
			file := filepath.Join(dir, c.file)
			if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(c.content), 0o600)); err != nil {
				t.Fatal(err)
			}
			if _, err := newStore(t).Get(t.Context(), ref); c.refusal != "" {
				wantRefusal(t, err, c.refusal)
			} else if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type unreachable struct{}

func (unreachable) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New("sent") }

func TestLoginsNeverTravelInTheClearBeyondLoopback(t *testing.T) {
	for url, sent := range map[string]bool{
		"http://10.1.2.3:5000/v2/": false, "http://registry.example/v2/": false,
		"https://registry.example/v2/": true, "http://127.0.0.1:5000/v2/": true, "http://[::1]:5000/v2/": true,
	} {
		_, err := tlsOnly{unreachable{}}.RoundTrip(must(http.NewRequest(http.MethodGet, url, nil))) //nolint:bodyclose // there is never a response
		if (err.Error() == "sent") != sent {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestReferences(t *testing.T) {
	for text, want := range map[string]string{
		"python": "python:latest", "docker.io/library/python:3.12-slim": "python:3.12-slim", "ghcr.io/a/b:1": "ghcr.io/a/b:1",
		"my image.tar": must(filepath.Abs("my image.tar")), "./layout": must(filepath.Abs("layout")),
	} {
		if got := must(Parse(text)).String(); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
	_, err := Parse("Not An Image")
	wantRefusal(t, err, "not the name of an image")
	_, err = newStore(t).Get(t.Context(), imagetest.NewRegistry(t).Host+"/absent:1")
	wantRefusal(t, err, "no such image")
}
