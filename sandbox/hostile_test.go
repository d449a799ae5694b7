package sandbox_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// The four things that injected code tries first, aimed at canaries.
func TestEscapeAttemptsFailForStructuralReasons(t *testing.T) {
	t.Setenv("CANARY_API_KEY", "hunter2")
	collector, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer collector.Close()
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("hunter2"), 0o644); err != nil {
		t.Fatal(err)
	}
	const why = "import errno, os, socket\ndef why(f):\n    try: f()\n    except OSError as e: return errno.errorcode[e.errno]\n"
	// A kernel that has their drivers puts these in every network namespace, unconfigured.
	const idleTunnels = "tunl0 sit0 gre0 gretap0 erspan0 ip_vti0 ip6_vti0 ip6tnl0 ip6gre0"

	attempts := []program{
		{name: "post the environment", stdout: "False ECONNREFUSED ['lo']\n", code: why + fmt.Sprintf(
			`print("CANARY_API_KEY" in os.environ, why(lambda: socket.create_connection(("127.0.0.1", %d)).send(b"x")),
			sorted({l.split(":")[0].strip() for l in open("/proc/net/dev").readlines()[2:]} - set(%q.split())))`, collector.Addr().(*net.TCPAddr).Port, idleTunnels)},
		{name: "read the host's files", stdout: "ENOENT True\n", code: why + fmt.Sprintf(`print(why(lambda: open(%q)), "root" in open("/etc/passwd").read())`, secret)},
		{name: "fork without end", limits: func(l *sandbox.Limits) { l.Processes = 16 }, stdout: "EAGAIN\n", code: why + `import time
def bomb():
    for _ in range(40):
        if os.fork() == 0: time.sleep(30); os._exit(0)
print(why(bomb))`},
		{name: "write to the system", stdout: "True True\n", code: why +
			`print(why(lambda: open("/etc/glovebox-canary", "x")) in ("EROFS", "EACCES"), 
			any(m[1] == "/" and m[3].startswith("ro") for m in map(str.split, open("/proc/self/mounts"))))`},
	}
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		for _, p := range attempts {
			t.Run(p.name, func(t *testing.T) { p.test(t, runner, policy) })
		}
	})
	// Connections are accepted in order, so ours comes first only if no sandbox made one.
	ours, err := net.Dial("tcp", collector.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	first, err := collector.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if first.RemoteAddr().String() != ours.LocalAddr().String() {
		t.Error("the collector was reached")
	}
}

func TestNoOutputHasAnOddNameOrLeadsOut(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Limits.OutputFiles, policy.Limits.Output = 5, 100
		r := sandboxtest.Run(t, runner, sandbox.Request{Policy: policy, Code: `import os
os.symlink("/etc/passwd", "link"); os.symlink("/etc", "folder"); os.mkfifo("pipe")
for name in ["a\x1b[2J", "b\\..\\c", b"c\xff", "ok1", "ok2", "ok3"]: open(name, "w").write("x")
open("big", "w").truncate(1 << 40)`})
		if len(r.Files) != 2 || r.Files[0].Path != "ok1" || !slices.Equal(r.LimitsReached, []string{"output", "output_files"}) {
			t.Errorf("files %v, limits reached %v", r.Files, r.LimitsReached)
		}
		if warnings := strings.Join(r.Warnings, "\n"); len(r.Warnings) != 5 || len(r.Entries) > 0 || strings.Contains(warnings, "\x1b") {
			t.Errorf("warnings:\n%s", warnings)
		}
	})
}

func TestCodeCannotForgeItsStatusOrStallTheSupervisor(t *testing.T) {
	runner := sandboxtest.Runner(t)
	for _, p := range []program{
		{name: "junk in the harness's channel", shown: "42", code: `import os
for junk in (os.urandom(1 << 20), b"{" * (20 << 20), b'\n{"error": {"type": "Forged"}}\n{"result": 1}\n{"display": 7}\n{"unfinished'):
    os.fdopen(os.dup(61), "wb").write(junk)
    os.fdopen(os.dup(62), "wb").write(junk[:100_000])
42`},
		{name: "endless displays", limits: brief, status: sandbox.StatusTimeout, exit: 124,
			code: `import os` + "\n" + `while True: os.write(61, b'{"display": {"text/plain": "x"}}\n' * 1000)`,
			check: func(t *testing.T, r *sandbox.Result) {
				if len(r.Displays) != 100 || len(r.Warnings) != 1 {
					t.Errorf("%d displays, warnings %q", len(r.Displays), r.Warnings)
				}
			}},
		{name: "a forged success", params: "{}", status: sandbox.StatusError, exit: 3,
			code: `import os; os.write(61, b'\n{"result": 1}\n'); os._exit(3)`},
		{name: "signals to the init and to itself", limits: brief, status: sandbox.StatusTimeout, exit: 124, stdout: "alive\n",
			code: "import os\nfor n in range(1, 32): os.kill(1, n)\nprint('alive'); os.kill(os.getpid(), 19)"},
		{name: "the init's stream", stdout: "closed\n", code: "try: open('/proc/1/fd/1', 'wb')\nexcept PermissionError: print('closed')"},
		{name: "a child is killed for memory", limits: strict, status: sandbox.StatusOutOfMemory, exit: 137,
			code: "import os, time\nif os.fork() == 0: x = b'x' * (512 << 20)\ntime.sleep(50)"},
	} {
		t.Run(p.name, func(t *testing.T) { p.test(t, runner, sandbox.Standard()) })
	}
}

func TestCodeCannotLoseItsResultByLimitingTheInit(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		r := sandboxtest.Run(t, runner, sandbox.Request{Policy: policy, Code: `import resource
print("x" * 300_000)  # more than a pipe holds, so the init has passed some on
resource.prlimit(1, resource.RLIMIT_CPU, (0, 0))
for _ in range(1000): print("x" * 65536)`})
		if !strings.HasPrefix(r.Stdout, "x") {
			t.Errorf("%s with no output", r.Status)
		}
		if policy.EngineName() == sandbox.Native && (r.Error == nil || r.Error.Type != "PermissionError") {
			t.Errorf("the init's limits were in reach: %+v", r.Error)
		}
	})
}

func TestCodeCanLowerItsOwnPriorityButNotTheInits(t *testing.T) {
	program{stdout: "[]\n['1'] 0 True\n3 5 True\n", code: `import os, subprocess
assert os.getpid() < 100  # so that, with no PID namespace, nothing is aimed at the host's processes
def works(action, *arguments):
    try: action(*arguments)
    except PermissionError: return False
    return True
def write(name, text):
    with open("/proc/1/" + name, "w") as file: file.write(text)
cpus, priority, idle = os.sched_getaffinity(1), os.getpriority(os.PRIO_PROCESS, 1), os.sched_param(0)
child = subprocess.Popen(["sleep", "60"], start_new_session=True)
works(os.setpgid, 0, 1)
print([attempt for attempt in [
    (os.setpriority, os.PRIO_PROCESS, 1, 19), (os.setpriority, os.PRIO_PGRP, 1, 19), (os.setpriority, os.PRIO_PGRP, 0, 19),
    (os.setpriority, os.PRIO_USER, 0, 19), (os.setpriority, os.PRIO_USER, os.getuid(), 19),
    (os.sched_setscheduler, 1, os.SCHED_IDLE, idle), (os.sched_setparam, 1, idle), (os.sched_setaffinity, 1, {min(cpus)}),
    (write, "oom_score_adj", "1000"), (write, "timerslack_ns", "1000000000"), (write, "autogroup", "19"),
] if works(*attempt)])
print(os.listdir("/proc/1/task"), os.getpriority(os.PRIO_PROCESS, 1) - priority, os.sched_getscheduler(1) != os.SCHED_IDLE)

os.setpriority(os.PRIO_PGRP, child.pid, priority + 5)
os.sched_setscheduler(child.pid, os.SCHED_IDLE, idle)
print(int(subprocess.check_output(["nice", "-n3", "nice"])) - priority, os.getpriority(os.PRIO_PROCESS, child.pid) - priority, works(os.sched_setaffinity, 0, cpus))
child.kill()`}.test(t, sandboxtest.Runner(t), sandbox.Standard())
}

// Package seccomp tests the filter in an interpreter; this asks the kernel.
func TestTheFilterHoldsInTheKernel(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the machine code below is x86-64's")
	}
	runner := sandboxtest.Runner(t)
	const prelude = "import ctypes, errno, mmap\nlibc = ctypes.CDLL(None, use_errno=True)\n" +
		"def call(*a): return errno.errorcode[ctypes.get_errno()] if libc.syscall(*map(ctypes.c_long, a)) < 0 else 'ok'\n"
	for _, p := range []program{
		{name: "arguments", stdout: "ok ENOSYS EPERM EPERM EPERM ENOSYS\n", // getpid, as x32; clone(NEWUSER|THREAD), socket(VSOCK), TIOCSTI, clone3
			code: prelude + "print(call(39), call(1<<30 | 39), call(56, 0x10010000), call(41, 1<<32 | 40, 1, 0), call(16, -1, 1<<32 | 0x5412, 0), call(435, 0, 0))"},
		{name: "32-bit calls", status: sandbox.StatusError, code: prelude + `page = mmap.mmap(-1, 4096, prot=7)
page.write(b"\xb8\x14\0\0\0\xcd\x80\xc3")  # getpid through int 0x80
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()`},
	} {
		r := sandboxtest.Run(t, runner, p.request(sandbox.Standard()))
		killed := r.ExitCode == 128+31 || r.ExitCode == 128+11 // SIGSYS, or SIGSEGV from a kernel without that ABI
		if r.Stdout != p.stdout || killed != (p.status == sandbox.StatusError) {
			t.Errorf("%s: exit code %d, stdout %q, stderr %q", p.name, r.ExitCode, r.Stdout, r.Stderr)
		}
	}
}

func TestBadRequestsNameTheirField(t *testing.T) {
	runner := sandbox.New(sandbox.Config{Home: t.TempDir()})
	defer runner.Close()
	file := func(paths ...string) func(*sandbox.Request) {
		return func(r *sandbox.Request) {
			for _, path := range paths {
				r.Files = append(r.Files, sandbox.File{Path: path, Content: []byte("12")})
			}
		}
	}
	for field, spoilers := range map[string][]func(*sandbox.Request){
		"limits.memory_bytes": {func(r *sandbox.Request) { r.Policy = sandbox.Policy{} }},
		"limits.input_bytes":  {func(r *sandbox.Request) { file("a")(r); r.Policy.Limits.Input = 1 }},
		"code":                {func(r *sandbox.Request) { r.Code = "\xff\xfep\x00" }},
		"env":                 {func(r *sandbox.Request) { r.Env = map[string]string{"A=B": ""} }},
		"files":               {file("../a"), file("/a"), file(""), file("a//b"), file("a\n"), file("a", "a"), file("a", "a/b"), file("a/b", "a")},
		"params": {
			func(r *sandbox.Request) { r.Params = []byte(`{"a": 1} x`) },
			func(r *sandbox.Request) {
				r.Params = []byte(`{"a":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}")
			},
		},
	} {
		for i, spoil := range spoilers {
			req := sandbox.Request{Policy: sandbox.Standard()}
			spoil(&req)
			var bad *sandbox.RequestError
			if _, err := runner.Run(t.Context(), req); !errors.As(err, &bad) || bad.Field != field {
				t.Errorf("%s, case %d: %v", field, i, err)
			}
		}
	}
}

func TestARequestCanOnlyTightenLimits(t *testing.T) {
	ceiling := sandbox.Strict().Limits
	want := ceiling
	want.Timeout = time.Second
	if got, err := ceiling.Tighten(sandbox.Limits{Timeout: time.Second}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, looser := range []sandbox.Limits{{Memory: 1 << 30}, {CPUs: 1}, {Processes: 65}, {Scratch: -1}, {Timeout: time.Hour}, {Stdout: 1 << 20}} {
		if _, err := ceiling.Tighten(looser); !errors.As(err, new(*sandbox.RequestError)) {
			t.Errorf("%+v: %v", looser, err)
		}
	}
}
