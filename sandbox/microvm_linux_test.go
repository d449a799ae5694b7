package sandbox_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// An emulated machine takes seconds to boot, so each of these tests asks much of few.

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.As(err, new(*sandbox.RefusedError)) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestAMachineHasPandasAPackageAMountAnAllowedHostAndAHeldRequest(t *testing.T) {
	policy, config := sandboxtest.MicroVM(t), sandboxtest.Config(t)
	config.Index.URL = depstest.Index(t, depstest.Greeting("1.0")).URL
	req, arrived := askingRequest(t, policy, &slowYes{after: time.Second}, `
import greeting, pandas, socket
print(pandas.Series([20, 22]).sum(), greeting.TEXT, urllib.request.urlopen(os.environ["URL"]).read().decode())
pay()
print([name for _, name in socket.if_nameindex()], os.listdir("/opt/tool"))`)
	req.Policy.Mounts = []sandbox.Mount{{Source: toolchain(t), Path: "/opt/tool"}}
	req.Requirements, req.Policy.Allow = []string{"greeting"}, []string{strings.TrimPrefix(req.Env["URL"], "http://")}
	req.Policy.Limits.Timeout = 3 * time.Minute
	result := sandboxtest.Run(t, configured(t, config), req)
	wantPrinted(t, result, "42 hello 1.0 paid 1\npaid 2\n['lo'] ['bin']")
	if len(result.Requests) != 2 || result.Requests[1].Decision != sandbox.Approved || arrived.Load() != 2 {
		t.Errorf("%d requests arrived, and the result has %v", arrived.Load(), result.Requests)
	}
}

func TestEachPooledMachineServesOneRunAtTheRightTime(t *testing.T) {
	policy, runner := sandboxtest.MicroVM(t), sandboxtest.Runner(t)
	if err := runner.Warm(policy, 1, nil); err != nil {
		t.Fatal(err)
	}
	req := sandbox.Request{Policy: policy, Code: `import os, time
print(os.listdir("/tmp"), abs(time.time() - int(open("now").read())) < 30)
open("/tmp/mark", "w")
print(os.urandom(16).hex())`}
	var printed []string
	for range 2 {
		awaitPool(t, runner)
		req.Files = []sandbox.File{{Path: "now", Content: []byte(strconv.FormatInt(time.Now().Unix(), 10))}}
		printed = append(printed, pooled(t, runner, req).Stdout)
	}
	if !strings.HasPrefix(printed[0], "[] True\n") || !strings.HasPrefix(printed[1], "[] True\n") || printed[0] == printed[1] {
		t.Errorf("they printed %q", printed)
	}
}

func TestAMachineRunsAnImageWithoutPython(t *testing.T) {
	policy, runner := sandboxtest.MicroVM(t), sandboxtest.Runner(t)
	_, policy.Image = imagetest.OneProgram(t, "./testdata/static")
	result := sandboxtest.Run(t, runner, sandbox.Request{Argv: []string{"/static", "é\xff"}, Stdin: strings.NewReader("in"), Policy: policy})
	wantPrinted(t, result, `["é\xff"]`+"\nin")
}

func TestAMachinesDiskLastsIsBoundedAndIsReadOnlyByAMachine(t *testing.T) {
	policy, runner := sandboxtest.MicroVM(t), sandboxtest.Runner(t)
	req := sandbox.Request{Policy: policy, Disk: &sandbox.Disk{Path: t.TempDir() + "/disk", MaxBytes: 32 << 20, MaxFiles: 1000}}
	const fill = "head -c 40M /dev/zero | tr '\\0' x >big"
	first := openLive(t, runner, req)
	first.prints(shell("echo work >file; echo home >~/file; echo gone >/tmp/file"), "")
	if r := first.run(shell(fill)); !strings.Contains(r.Stderr, "No space left") || !slices.Equal(r.LimitsReached, []string{"disk"}) {
		t.Errorf("filling the disk: %+v", r)
	}
	first.prints(shell("rm big; echo last >>file"), "")
	first.check(first.box.Close())

	req.Disk.MaxBytes *= 2
	second := openLive(t, runner, req)
	second.prints(shell("cat file ~/file; ls /tmp; "+fill+" && rm big"), "work\nlast\nhome\n")
	second.check(second.box.Pause())
	for deadline := time.Now().Add(hangAfter); second.box.DiskUsage().Bytes == 0 || second.box.DiskUsage().Bytes > 16<<20; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("with the large file removed, the disk takes %v", second.box.DiskUsage())
		}
	}
	var archive bytes.Buffer
	second.check(runner.ExportDisk(t.Context(), req.Disk.Path, policy, &archive))
	files := map[string]string{}
	for entries := tar.NewReader(&archive); ; {
		header, err := entries.Next()
		if err != nil {
			break
		}
		content, _ := io.ReadAll(entries)
		files[header.Name] = string(content)
	}
	if left, _ := filepath.Glob(req.Disk.Path + "/copy-*"); files["workspace/file"] != "work\nlast\n" || files["home/file"] != "home\n" || len(left) > 0 {
		t.Errorf("the archive has %.100q, and %v was left", files, left)
	}
	if second.box.Provenance().Emulated {
		policy.Isolation = sandbox.SeparateKernel
		wantRefusal(t, runner.ExportDisk(t.Context(), req.Disk.Path, policy, io.Discard), "would use emulation")
	}
	second.check(second.box.Close())

	req.Policy.Engine = sandbox.Native
	_, err := runner.Open(t.Context(), req)
	wantRefusal(t, err, "of the other kind")
}

func TestAMachineRefusesADiskOfFolders(t *testing.T) {
	policy, runner := sandboxtest.MicroVM(t), sandboxtest.Runner(t)
	disk := &sandbox.Disk{Path: t.TempDir() + "/disk", MaxBytes: 32 << 20, MaxFiles: 1000}
	native := openLive(t, runner, sandbox.Request{Policy: sandbox.Standard(), Disk: disk})
	native.prints(shell("echo work >file"), "")
	native.check(native.box.Close())
	_, err := runner.Open(t.Context(), sandbox.Request{Policy: policy, Disk: disk})
	wantRefusal(t, err, "of the other kind")
}
