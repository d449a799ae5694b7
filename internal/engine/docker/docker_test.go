package docker

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/enginetest"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connect uses the daemon that was set up for tests, and never a default one.
func connect(t *testing.T) (*Daemon, spec.Image) {
	t.Helper()
	testenv.Setting(t, "DOCKER_HOST", "a daemon for tests")
	name := testenv.Setting(t, "GLOVEBOX_TEST_DOCKER_IMAGE", "an image of that daemon with python3")
	d := must(Connect())
	t.Cleanup(func() { d.Close() })
	img, err := d.FindImage(t.Context(), name)
	if img == nil {
		t.Fatalf("the daemon has no image %s: %v", name, err)
	}
	return d, spec.Image{Name: name, ID: img.ID, Env: img.Env}
}

func python(img spec.Image, code string) engine.Spec {
	return engine.Spec{
		Image: img, Argv: []string{"python3", "-uc", code}, Env: []string{"PATH=/usr/bin:/bin"},
		Limits: engine.Limits{Memory: 128 << 20, CPUs: 1, Processes: 32, Scratch: 4 << 20},
	}
}

func start(t *testing.T, e engine.Engine, launch engine.Spec) *box {
	t.Helper()
	b, err := e.Start(t.Context(), launch)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Destroy() })
	return b.(*box)
}

func firstLine(b engine.Box) string {
	line, _ := bufio.NewReader(b).ReadString('\n')
	return strings.TrimSpace(line)
}

func exists(t *testing.T, d *Daemon, id string) bool {
	_, err := d.api.ContainerInspect(t.Context(), id, client.ContainerInspectOptions{})
	return !errdefs.IsNotFound(err)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	var refusal *spec.RefusedError
	if !errors.As(err, &refusal) || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want a refusal of one line that says %q", err, words)
	}
}

func TestContract(t *testing.T) {
	d, img := connect(t)
	enginetest.Run(t, d.Engine(""), img)
}

// relay stands between DOCKER_HOST and the daemon, until the returned function cuts it.
func relay(t *testing.T) (cut func()) {
	daemon := strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://")
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Setenv("DOCKER_HOST", "tcp://"+listener.Addr().String())
	gone := make(chan struct{})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far := must(net.Dial("unix", daemon))
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			go func() { _, _ = io.Copy(near, far); near.Close() }()
			go func() { <-gone; near.Close(); far.Close() }()
		}
	}()
	cut = sync.OnceFunc(func() { listener.Close(); close(gone) })
	t.Cleanup(cut)
	return cut
}

func TestDaemonThatDiesGivesAnErrorAndTheContainerEndsByItself(t *testing.T) {
	direct, _ := connect(t)
	cut := relay(t)
	d, img := connect(t)
	b := start(t, d.Engine(""), python(img, "import sys; print('up'); sys.stdin.read()"))
	firstLine(b)
	cut()
	_, _ = io.Copy(io.Discard, b)
	if _, err := b.Usage(); err == nil || !strings.Contains(b.Failure().Error(), "went away") {
		t.Errorf("usage: %v; failure: %v", err, b.Failure())
	}
	eventually(t, "the container is gone", func() bool { return !exists(t, direct, b.id) })

	_, err := d.Engine("").Start(t.Context(), python(img, ""))
	wantRefusal(t, err, "no Docker daemon answers")
}

func TestDaemonElsewhereStillTellsUsageAndKills(t *testing.T) {
	connect(t)
	relay(t)
	d, img := connect(t)
	b := start(t, d.Engine(""), python(img, "input(); x = b'x' * (400 << 20)"))
	if b.meter.kernel != nil {
		t.Fatal("the cgroup of a daemon behind TCP was looked for on this machine")
	}
	eventually(t, "usage arrives", func() bool { return must(b.Usage()).CPUNanos > 0 && must(b.Usage()).PeakMemory > 0 })
	must(b.Write([]byte("\n")))
	if _, _ = io.Copy(io.Discard, b); must(b.Usage()).OOMKills == 0 {
		t.Error("the kill for memory was not told")
	}
}

func TestSweepRemovesOnlyWhatDeadSupervisorsLeft(t *testing.T) {
	d, img := connect(t)
	leave := func(host, pid string) string {
		config := &container.Config{Image: img.ID, Cmd: []string{"x"}, Labels: map[string]string{labelHost: host, labelPID: pid}}
		id := must(d.api.ContainerCreate(t.Context(), client.ContainerCreateOptions{Config: config})).ID
		t.Cleanup(func() { _ = d.remove(id) })
		return id
	}
	const noSuchProcess = "2000000000"
	dead, alive, foreign := leave(thisHost(), noSuchProcess), leave(thisHost(), fmt.Sprint(os.Getpid())), leave("elsewhere", noSuchProcess)
	start(t, d.Engine(""), python(img, "input()"))
	d.sweeping.Wait()
	if exists(t, d, dead) || !exists(t, d, alive) || !exists(t, d, foreign) {
		t.Errorf("still there: dead %t, alive %t, foreign %t", exists(t, d, dead), exists(t, d, alive), exists(t, d, foreign))
	}
}

func TestLayerIsOneReadOnlyVolumeThatFollowsItsSource(t *testing.T) {
	d, img := connect(t)
	layer := sealedLayer(t)
	if err := os.Symlink("a", filepath.Join(layer.Source, "b")); err != nil {
		t.Fatal(err)
	}
	volumes := func() int { return volumesOf(t, d, layer) }
	launch := python(img, "import os; p = '/glovebox/packages/b'; print(open(p).read(), os.statvfs(p).f_flag & os.ST_RDONLY)")
	launch.Layers = []spec.Layer{layer}
	var racers sync.WaitGroup
	for _, daemon := range []*Daemon{d, must(Connect())} {
		racers.Go(func() {
			b := must(daemon.Engine("").Start(t.Context(), launch))
			if got, err := firstLine(b), b.Destroy(); got != "sealed 1" || err != nil {
				t.Errorf("got %q, %v, %v", got, b.Failure(), err)
			}
		})
	}
	if racers.Wait(); volumes() != 2 {
		t.Errorf("%d volumes, want a copy and its seal", volumes())
	}
	os.RemoveAll(layer.Source)
	if d.sweepVolumes(t.Context()); volumes() != 0 {
		t.Errorf("%d volumes outlived their source", volumes())
	}
}

func TestImagesVolumesAreNotWritable(t *testing.T) {
	d, img := connect(t)
	id := must(d.create(t.Context(), &container.Config{Image: img.ID, Cmd: []string{"x"}}, &container.HostConfig{}))
	img.ID = must(d.api.ContainerCommit(t.Context(), id, client.ContainerCommitOptions{Config: &container.Config{}, Changes: []string{"VOLUME /var/tmp/ /tmp"}})).ID
	t.Cleanup(func() { _ = d.remove(id); forget(d, img.ID) })
	b := start(t, d.Engine(""), python(img, "import os; print(os.access('/var/tmp', os.W_OK), os.access('/tmp', os.W_OK), os.statvfs('/tmp').f_blocks * os.statvfs('/tmp').f_bsize >> 20)"))
	if got := firstLine(b); got != "False True 4" {
		t.Errorf("got %q, %v", got, b.Failure())
	}
}

func forget(d *Daemon, image string) {
	_, _ = d.api.ImageRemove(context.Background(), image, client.ImageRemoveOptions{Force: true, PruneChildren: true})
}

func TestNamedRuntime(t *testing.T) {
	d, img := connect(t)
	b := start(t, d.Engine("runsc"), python(img, "import os; print('gVisor' in os.popen('dmesg').read())"))
	if got := firstLine(b); got != "True" {
		t.Errorf("got %q, %v", got, b.Failure())
	}
	_, err := d.Engine("no-such").Start(t.Context(), python(img, ""))
	wantRefusal(t, err, `no runtime "no-such"`)

	for runtime, want := range map[string]bool{"runsc-kvm": true, "io.containerd.kata.v2": true, "": false, "runc": false, "katana": false} {
		if SeparateKernel(runtime) != want {
			t.Errorf("SeparateKernel(%q) is %t", runtime, !want)
		}
	}
}

func TestDaemonThatCannotEnforceALimitIsRefused(t *testing.T) {
	for words, weaken := range map[string]func(*system.Info){
		"Linux containers": func(i *system.Info) { i.OSType = "windows" },
		"limit memory":     func(i *system.Info) { i.MemoryLimit = false },
		"out of swap":      func(i *system.Info) { i.SwapLimit = false },
		"CPU time":         func(i *system.Info) { i.CPUCfsQuota = false },
		"limit processes":  func(i *system.Info) { i.PidsLimit = false },
		"system calls":     func(i *system.Info) { i.SecurityOptions = []string{"name=apparmor"} },
	} {
		info := system.Info{OSType: "linux", MemoryLimit: true, SwapLimit: true, CPUCfsQuota: true, PidsLimit: true, SecurityOptions: []string{"name=seccomp,profile=builtin"}}
		weaken(&info)
		wantRefusal(t, capable(info), words)
	}
}

// Connect sends nothing, so no daemon is needed.
func TestDaemonIsFoundAsDockersClientFindsIt(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	want := func(host string) {
		t.Helper()
		if got := must(Connect()).api.DaemonHost(); got != host {
			t.Errorf("found %s, want %s", got, host)
		}
	}
	for _, name := range []string{"desktop", "colima"} {
		write(fmt.Sprintf("contexts/meta/%x/meta.json", sha256.Sum256([]byte(name))), `{"Endpoints": {"docker": {"Host": "unix:///`+name+`.sock"}}}`)
	}
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("DOCKER_HOST", "")
	t.Setenv("DOCKER_CONTEXT", "")
	t.Setenv("CONTAINER_HOST", "unix:///podman.sock")
	want("unix:///podman.sock")
	write("config.json", `{"currentContext": "desktop"}`)
	want("unix:///desktop.sock")
	t.Setenv("DOCKER_CONTEXT", "colima")
	want("unix:///colima.sock")
	t.Setenv("DOCKER_CONTEXT", "absent")
	_, err := Connect()
	wantRefusal(t, err, `context "absent"`)
	t.Setenv("DOCKER_HOST", "unix:///chosen.sock")
	want("unix:///chosen.sock")
	t.Setenv("DOCKER_HOST", "ssh://localhost")
	_, err = Connect()
	wantRefusal(t, err, "ssh -L")
}
