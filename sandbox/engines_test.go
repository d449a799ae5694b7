package sandbox_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

const askKernel = "import subprocess; print(b'gVisor' in subprocess.run('dmesg', capture_output=True).stdout)"

func TestSeparateKernelIsNeverDowngraded(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Isolation = sandbox.SeparateKernel
		refused := func() {
			t.Helper()
			if result, err := runner.Run(t.Context(), sandbox.Request{Code: askKernel, Policy: policy}); !errors.As(err, new(*sandbox.RefusedError)) {
				t.Fatalf("got %+v, %v; want a refusal", result, err)
			}
		}
		switch policy.Engine {
		case sandbox.Native:
			refused()
			return
		case sandbox.Docker:
			refused()
			policy.Runtime = "runc"
			refused()
			policy.Runtime = "runsc"
		case sandbox.GVisor:
			path := os.Getenv("PATH")
			t.Setenv("PATH", t.TempDir())
			refused()
			t.Setenv("PATH", path)
		}
		if result := sandboxtest.Run(t, runner, sandbox.Request{Code: askKernel, Policy: policy}); result.Stdout != "True\n" {
			t.Errorf("not on gVisor's kernel: %+v", result)
		}
	})
}

func TestKillingTheInitIsAResultOnEveryEngine(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		// The guard keeps this harmless should the PID namespace ever be missing.
		result := sandboxtest.Run(t, runner, sandbox.Request{Policy: policy, Code: "import os, time\nif os.getppid() == 1: os.kill(1, 9); time.sleep(1); print('alive')"})
		ignored := result.Status == sandbox.StatusOK && result.Stdout == "alive\n"
		ended := result.Status == sandbox.StatusError && result.Error.Type == "SandboxEnded"
		if !ignored && (!ended || policy.Engine != sandbox.GVisor) {
			t.Errorf("got %+v", result)
		}
	})
}

// remains lists the processes and containers that the supervisor with that id started.
func remains(t *testing.T, policy sandbox.Policy, supervisor int) (found []string) {
	groups, _ := filepath.Glob("/proc/[0-9]*/cgroup")
	for _, file := range groups {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), fmt.Sprintf("/glovebox-%d-", supervisor)) {
			if status, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "status")); strings.Contains(string(status), "VmSize") { // not a zombie
				found = append(found, filepath.Dir(file))
			}
		}
	}
	if policy.Engine != sandbox.Docker {
		return found
	}
	api, err := client.New(client.WithHostFromEnv())
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	containers, err := api.ContainerList(t.Context(), client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", fmt.Sprint("glovebox.pid=", supervisor))})
	if err != nil {
		t.Fatal(err)
	}
	for _, container := range containers.Items {
		found = append(found, container.ID)
	}
	return found
}

// supervise is the process that TestNothingRemains watches. It says when the
// code is running and when the run is over, and then waits to be killed.
func supervise(order string) {
	var policy sandbox.Policy
	if err := json.Unmarshal([]byte(order), &policy); err != nil {
		panic(err)
	}
	const stubborn = `
import os, signal
for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGPIPE):
    signal.signal(number, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    print("running")
import time; time.sleep(120)`
	runner := sandbox.New(sandbox.Config{Home: os.Getenv("GLOVEBOX_HOME"), MicroVM: sandbox.MicroVMSettings{Emulate: true}})
	result, err := runner.Run(context.Background(), sandbox.Request{Code: stubborn, Policy: policy, Stdout: os.Stdout})
	if err != nil {
		panic(err)
	}
	fmt.Println(result.Status)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestNothingRemainsAfterATimeoutOrAKilledSupervisor(t *testing.T) {
	if order := os.Getenv("GLOVEBOX_TEST_SUPERVISE"); order != "" {
		supervise(order)
		return
	}
	self := "-test.run=^" + t.Name() + "$"
	sandboxtest.EachAndMicroVM(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		startUntil := func(timeout time.Duration, line string) *exec.Cmd {
			policy.Limits.Timeout = timeout
			order, _ := json.Marshal(policy)
			cmd := exec.CommandContext(t.Context(), os.Args[0], self)
			cmd.Env = append(os.Environ(), "GLOVEBOX_TEST_SUPERVISE="+string(order), "GLOVEBOX_HOME="+sandboxtest.Config(t).Home)
			_, _ = cmd.StdinPipe()
			stdout, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = cmd.Wait() })
			for lines := bufio.NewScanner(stdout); lines.Text() != line; {
				if !lines.Scan() {
					t.Fatalf("the supervisor never said %q", line)
				}
			}
			return cmd
		}

		timedOut := startUntil(500*time.Millisecond, string(sandbox.StatusTimeout))
		if left := remains(t, policy, timedOut.Process.Pid); len(left) > 0 {
			t.Errorf("after a timeout: %v", left)
		}

		killed := startUntil(time.Minute, "running").Process
		if len(remains(t, policy, killed.Pid)) == 0 {
			t.Fatal("the test cannot see a running sandbox")
		}
		if err := killed.Kill(); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(30 * time.Second); len(remains(t, policy, killed.Pid)) > 0; time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("after SIGKILL: %v", remains(t, policy, killed.Pid))
			}
		}
	})
}

// slimDebian is the tests' root filesystem without the three quarters that Python can do without.
func slimDebian(t *testing.T) []byte {
	file, err := os.Open(testenv.Setting(t, "GLOVEBOX_TEST_ROOTFS", "the tarball of a Debian root filesystem with python3"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	spare := regexp.MustCompile(`/usr/share/|/var/lib/|dist-packages|perl|libnode|libicu|gconv|lapack`)
	var slim bytes.Buffer
	from, to := tar.NewReader(file), tar.NewWriter(&slim)
	for header, err := from.Next(); !errors.Is(err, io.EOF); header, err = from.Next() {
		if err == nil && !spare.MatchString(header.Name+header.Linkname) {
			if err = to.WriteHeader(header); err == nil {
				_, err = io.Copy(to, from)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	to.Close()
	return slim.Bytes()
}

func TestRunOnAPulledImage(t *testing.T) {
	pushed := imagetest.Image(t, static.NewLayer(slimDebian(t), types.OCIUncompressedLayer), imagetest.Layer(t, "opt/motd=from the image"))
	digest, _ := pushed.Digest()
	ref := imagetest.NewRegistry(t).Push(t, "debian:test", pushed)
	runner := sandboxtest.Runner(t)
	for _, name := range []string{sandbox.Native, sandbox.GVisor} {
		t.Run(name, func(t *testing.T) {
			policy := sandbox.Standard()
			policy.Engine = name
			sandboxtest.Need(t, policy)
			policy.Image = ref
			result := sandboxtest.Run(t, runner, sandbox.Request{Policy: policy, Code: `
import os, pwd, socket, ssl
print(open("/opt/motd").read(), os.environ["FROM_IMAGE"], pwd.getpwuid(os.getuid()).pw_name, socket.gethostbyname("localhost"))
print([p for p in ("/", "/etc", "/opt", "/var/tmp", "/usr/bin") if os.access(p, os.W_OK)])`})
			if result.Stdout != "from the image yes sandbox 127.0.0.1\n[]\n" {
				t.Errorf("got %+v", result)
			}
			if on := result.Sandbox; on.Image != ref+"@"+digest.String() || !on.ImageCreated.Equal(imagetest.Built) {
				t.Errorf("stood on %+v", on)
			}
		})
	}
}
