package docker

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

// meddle puts a proxy before the daemon, which lets edit change each sandbox before it is created.
func meddle(t *testing.T, edit func(*container.HostConfig)) {
	daemon := strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://")
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", daemon)
		}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "daemon"
			if !strings.HasSuffix(r.In.URL.Path, "/containers/create") {
				return
			}
			var order container.CreateRequest
			if err := json.NewDecoder(r.In.Body).Decode(&order); err == nil && order.OpenStdin {
				edit(order.HostConfig)
			}
			body := must(json.Marshal(order))
			r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		},
	})
	t.Cleanup(proxy.Close)
	t.Setenv("DOCKER_HOST", "tcp://"+proxy.Listener.Addr().String())
}

func TestDaemonThatDropsLimitsInSilenceIsRefused(t *testing.T) {
	connect(t)
	meddle(t, func(host *container.HostConfig) { host.Resources = container.Resources{Ulimits: host.Ulimits} })
	d, img := connect(t)
	_, err := d.Engine("").Start(t.Context(), python(img, "input()"))
	wantRefusal(t, err, "without its limits")
}

func TestDaemonThatHangsGetsOneLineWithTheFix(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+silent.Addr().String())
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := must(Connect()).check(ctx)
	wantRefusal(t, err, "did not answer; restart it")
}

func TestContainerThatTheDaemonStopsIsNotTheCodesFault(t *testing.T) {
	d, img := connect(t)
	b := start(t, d.Engine(""), python(img, "print('up'); input()"))
	firstLine(b)
	must(d.api.ContainerKill(t.Context(), b.id, client.ContainerKillOptions{}))
	if _, err := io.Copy(io.Discard, b); err == nil || !strings.Contains(err.Error(), "stopped the container") {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestDaemonsCertificateIsVerified(t *testing.T) {
	stranger := httptest.NewTLSServer(http.NotFoundHandler())
	defer stranger.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+stranger.Listener.Addr().String())
	t.Setenv("DOCKER_CERT_PATH", t.TempDir())
	_, err := must(Connect()).check(t.Context())
	wantRefusal(t, err, "failed to verify certificate")
}

// Podman claims every limit, whether it can set them or not.
func TestRootlessPodmanThatWouldSetNoLimitIsRefused(t *testing.T) {
	for setup, refused := range map[string]bool{
		`"Rootless": true, "CgroupVersion": "1", "CgroupDriver": "systemd"`:   true,
		`"Rootless": true, "CgroupVersion": "2", "CgroupDriver": "cgroupfs"`:  true,
		`"Rootless": true, "CgroupVersion": "2", "CgroupDriver": "systemd"`:   false,
		`"Rootless": false, "CgroupVersion": "1", "CgroupDriver": "cgroupfs"`: false,
	} {
		podman := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"ProductLicense": "Apache-2.0", "OSType": "linux", "SecurityOptions": ["name=seccomp,profile=default"],
				"MemoryLimit": true, "SwapLimit": true, "PidsLimit": true, "CpuCfsQuota": true, %s}`, setup)
		}))
		t.Cleanup(podman.Close)
		t.Setenv("DOCKER_HOST", "tcp://"+podman.Listener.Addr().String())
		if _, err := must(Connect()).check(t.Context()); refused {
			wantRefusal(t, err, "while it is rootless")
		} else if err != nil {
			t.Errorf("%s: %v", setup, err)
		}
	}
}

func TestDaemonWithNoDefaultFilterIsAskedForOne(t *testing.T) {
	for profile, want := range map[string]bool{"unconfined": true, "builtin": false, "default": false, "/etc/stricter.json": false} {
		info := &system.Info{SecurityOptions: []string{"name=seccomp,profile=" + profile}}
		if _, host := confine(engine.Spec{}, info, ""); slices.Contains(host.SecurityOpt, "seccomp=builtin") != want {
			t.Errorf("%s: %v", profile, host.SecurityOpt)
		}
	}
}

func TestScratchFoldersThatTheImageHasAreEmptyAndWritable(t *testing.T) {
	d, img := connect(t)
	folder := t.TempDir()
	if err := os.MkdirAll(filepath.Join(folder, "workspace", "old"), 0o755); err != nil {
		t.Fatal(err)
	}
	var archive bytes.Buffer
	if err := pack(&archive, folder); err != nil {
		t.Fatal(err)
	}
	id := must(d.create(t.Context(), &container.Config{Image: img.ID, Cmd: []string{"x"}}, &container.HostConfig{}))
	must(d.api.CopyToContainer(t.Context(), id, client.CopyToContainerOptions{DestinationPath: "/", Content: &archive}))
	img.ID = must(d.api.ContainerCommit(t.Context(), id, client.ContainerCommitOptions{Config: &container.Config{}})).ID
	t.Cleanup(func() { _ = d.remove(id); forget(d, img.ID) })
	b := start(t, d.Engine(""), python(img, "import os; print(os.listdir('/workspace'), os.access('/workspace', os.W_OK), os.access('/var/tmp', os.W_OK)); input()"))
	if got := firstLine(b); got != "[] True False" {
		t.Errorf("got %q, %v", got, b.Failure())
	}
}

func sealedLayer(t *testing.T) spec.Layer {
	layer := spec.Layer{Path: "/glovebox/packages", Source: t.TempDir(), Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text())))}
	if err := os.WriteFile(filepath.Join(layer.Source, "a"), []byte("sealed"), 0o644); err != nil {
		t.Fatal(err)
	}
	return layer
}

func volumesOf(t *testing.T, d *Daemon, layer spec.Layer) int {
	return len(must(d.api.VolumeList(t.Context(), client.VolumeListOptions{Filters: client.Filters{}.Add("name", layer.Digest)})).Items)
}

func TestCopyThatIsRemovedAsARunStartsIsMadeAgain(t *testing.T) {
	direct, _ := connect(t)
	var first sync.Once
	meddle(t, func(host *container.HostConfig) { first.Do(func() { direct.removeVolume(host.Mounts[0].Source) }) })
	d, img := connect(t)
	launch := python(img, "import os; print(os.listdir('/glovebox/packages')); input()")
	launch.Layers = []spec.Layer{sealedLayer(t)}
	if got := firstLine(start(t, d.Engine(""), launch)); got != "['a']" || volumesOf(t, d, launch.Layers[0]) != 2 {
		t.Errorf("the code saw %s, and there are %d volumes", got, volumesOf(t, d, launch.Layers[0]))
	}
}

func TestCopiesDoNotPileUpWhileAServerRuns(t *testing.T) {
	d, img := connect(t)
	pruned := sealedLayer(t)
	must(d.volume(t.Context(), pruned, img.ID))
	os.RemoveAll(pruned.Source)
	must(d.volume(t.Context(), sealedLayer(t), img.ID))
	if left := volumesOf(t, d, pruned); left != 0 {
		t.Errorf("%d volumes outlived their source", left)
	}
}
