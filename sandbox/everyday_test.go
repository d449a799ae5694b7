package sandbox_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image/png"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// program is a request and what should come of it.
type program struct {
	name, language, code, params, stdin string
	env                                 map[string]string
	files                               map[string]string
	// font is a folder of the host's that must be there.
	font string
	// needs is a Python module, and uses a program. With onHost, only the system image is expected to have them.
	needs, uses string
	onHost      bool
	limits      func(*sandbox.Limits)
	// everywhere marks a test of a harness in which the kernel, the image or the stream plays a part. The rest need one engine.
	everywhere bool

	status                       sandbox.Status // ok if empty
	exit                         int
	stdout, stderr, value, shown string
	// warning is a part of one. Without it, or a check, there must be none.
	warning string
	outputs map[string]string
	// check replaces the comparison of the streams.
	check func(*testing.T, *sandbox.Result)
}

func strict(l *sandbox.Limits) {
	*l = sandbox.Strict().Limits
	l.Timeout = time.Minute // the machine may be busy
}

func brief(l *sandbox.Limits) { l.Timeout = 3 * time.Second }

// everyday holds ordinary programs of the kinds that sandboxes tend to break.
var everyday = []program{
	{name: "pandas", needs: "pandas", code: "import pandas as pd; print(pd.Series([1,2,3]).sum())", stdout: "6\n"},
	{name: "threads follow the limit", needs: "numpy", limits: strict, stdout: "500.0 1\n",
		code: "import os, numpy as np; a=np.ones((500,500)); print((a@a)[0,0], os.cpu_count())"},
	{name: "shared memory", code: `import multiprocessing as m; print(m.get_context("fork").Pool(2).map(abs,[-1,-2]))`, stdout: "[1, 2]\n"},
	{name: "spawned children find the script", stdout: "[1, 4]\n", code: `import multiprocessing as m
def square(x): return x*x
if __name__ == "__main__":
    with m.get_context("spawn").Pool(1) as pool: print(pool.map(square, [1, 2]))`},
	{name: "user, home and zones", stdout: "True 1\n", code: `import getpass, pathlib, socket, zoneinfo
socket.gethostbyname("localhost"); zoneinfo.ZoneInfo("UTC")
print(bool(getpass.getuser()), (pathlib.Path.home()/"x").write_text("1"))`},
	{name: "figure", needs: "matplotlib", code: "import matplotlib.pyplot as p; p.plot([1,2]); p.show()", check: func(t *testing.T, r *sandbox.Result) {
		if len(r.Displays) != 1 || r.Stderr != "" {
			t.Fatalf("%d displays, stderr %q", len(r.Displays), r.Stderr)
		}
		if _, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(r.Displays[0]["image/png"]))); err != nil {
			t.Error(err)
		}
	}},
	{name: "values that JSON lacks", needs: "pandas", code: `import pandas as pd
pd.DataFrame({"at": [pd.Timestamp("2026-01-02")]*2, "x": [float("nan"), float("inf")]})`, check: func(t *testing.T, r *sandbox.Result) {
		if _, err := json.Marshal(r); err != nil || r.Stderr != "" || len(r.Displays) != 1 || !strings.Contains(r.Displays[0]["text/html"], "<td>inf") {
			t.Errorf("%v, stderr %q, displays %v", err, r.Stderr, r.Displays)
		}
	}},
	{name: "split UTF-8", code: `print("€"*40000)`, stdout: strings.Repeat("€", 40000) + "\n"},
	{name: "invalid UTF-8", code: `import os; os.write(1,b"a\xffb")`, stdout: "a\uFFFDb", shown: "3"},
	{name: "flood", code: `import sys; sys.stderr.write("e"*50_000_000); print("o"*50_000_000)`, check: func(t *testing.T, r *sandbox.Result) {
		if !r.Truncated || max(len(r.Stdout), len(r.Stderr)) > 1<<20 || !strings.HasSuffix(r.Stdout, "oo\n") || !strings.Contains(r.Stderr, "bytes cut") {
			t.Errorf("truncated %v, with %d and %d bytes", r.Truncated, len(r.Stdout), len(r.Stderr))
		}
	}},
	{name: "a timeout keeps output and files", limits: brief, status: sandbox.StatusTimeout, exit: 124, stdout: "step 1", outputs: map[string]string{"a": "1"},
		code: `import time; print("step 1", end=""); open("a","w").write("1"); time.sleep(60)`},
	{name: "a child holds the pipe", code: `import subprocess as s; s.Popen(["sleep","600"]); print("done")`, stdout: "done\n"},
	{name: "out of memory", limits: strict, code: `x=b"x"*(1<<30)`, status: sandbox.StatusOutOfMemory, exit: 137, check: func(*testing.T, *sandbox.Result) {}},
	{name: "stderr is no failure", code: `import logging; logging.warning("w"); print(1)`, stdout: "1\n", stderr: "WARNING:root:w\n"},
}

// languages holds the rest of what a run promises, in Python, Node and shell.
var languages = []program{
	{name: "stdin", everywhere: true, code: "import sys; print(len(sys.stdin.read()))", stdin: strings.Repeat("x", 300_000), stdout: "300000\n"},
	{name: "signal", everywhere: true, code: "import os; os.kill(os.getpid(), 15)", status: sandbox.StatusError, exit: 143},
	{name: "saved on Windows", code: "\uFEFFif 1:\r\n    print('é')\r\n", stdout: "é\n"},
	{name: "variables, also Python's own", everywhere: true, env: map[string]string{"A": "b c", "PYTHONHASHSEED": "0"}, stdout: "b c 0\n", shown: "1",
		code: `import os, sys; print(os.environ["A"], sys.flags.hash_randomization); 1`},
	{name: "files", everywhere: true, files: map[string]string{"in/é b.bin": "\x00\xff\r\n", "same": "1", "edit": "1", "helper.py": "log = open('log', 'w'); log.write('x')"},
		outputs: map[string]string{"out/copy": "\x00\xff\r\n", "edit": "2", "log": "x", "unclosed": "kept"}, stdout: "bye\n",
		code: `import atexit, os, shutil, helper
open("edit", "w").write("2"); open("same", "w").write("1"); atexit.register(print, "bye")
os.mkdir("out"); shutil.copy("in/é b.bin", "out/copy")
f = open("unclosed", "w"); n = f.write("kept")`},
	{name: "exception", everywhere: true, code: "def f():\n    raise KeyError('k')\nf()", files: map[string]string{"json.py": "raise SystemExit(9)"},
		status: sandbox.StatusError, exit: 1, check: func(t *testing.T, r *sandbox.Result) {
			e := r.Error
			if e == nil || e.Type != "KeyError" || e.Message != "'k'" || !strings.Contains(e.Traceback, `File "main.py", line 2, in f`) ||
				strings.Count(e.Traceback, "File ") != 2 || r.Stderr != e.Traceback {
				t.Errorf("error %+v, stderr %q", e, r.Stderr)
			}
		}},
	{name: "syntax error", code: "def f(:", status: sandbox.StatusError, exit: 1, check: func(t *testing.T, r *sandbox.Result) {
		if !strings.HasPrefix(r.Stderr, `  File "main.py", line 1`) {
			t.Errorf("stderr %q", r.Stderr)
		}
	}},
	{name: "params", everywhere: true, params: `{"items": [{"ms": 2}], "odd key": 1}`, stdout: "hi\n", value: `{"ms":2,"all":[{"items":[{"ms":2}],"odd key":1},null]}`,
		code: `def main(params):
    print("hi")
    return {"ms": params.items[0].ms, "all": (params, float("nan"))}
if __name__ == "__main__": print("script")`},
	{name: "params with spawned children", everywhere: true, params: `{}`, value: "[1,4]", code: `import multiprocessing as m
def square(x): return x*x
def main(p):
    with m.get_context("spawn").Pool(1) as pool: return pool.map(square, [1, 2])`},
	{name: "async main", params: `{}`, code: "async def main(p): return 1", status: sandbox.StatusError, exit: 1, check: failsWith("TypeError", "asyncio.run")},
	{name: "missing param", params: `{"a": 1}`, code: "def main(p): return p.b", status: sandbox.StatusError, exit: 1, check: failsWith("AttributeError", "available: a")},
	{name: "no main", params: `{}`, code: "x = 1", status: sandbox.StatusError, exit: 1, check: failsWith("NameError", "main(params)")},
	{name: "main exits", params: `{}`, code: "def main(p): exit(0)", status: sandbox.StatusError, exit: 1, check: failsWith("SystemExit", "")},
	{name: "not JSON", params: `{}`, code: "def main(p): return {1}", status: sandbox.StatusError, exit: 1, check: failsWith("TypeError", "JSON cannot hold")},

	{name: "shell", everywhere: true, language: sandbox.Shell, code: "read x\r\nyes $x | head -n 1 > f\r\necho e >/dev/stderr; exit 3\r\n", stdin: "y\n",
		status: sandbox.StatusError, exit: 3, stderr: "e\n", outputs: map[string]string{"f": "y\n"}},
	{name: "bash", everywhere: true, language: sandbox.Shell, code: "#!/usr/bin/env bash\nset -o pipefail; a=(1 2); echo ${a[1]}", stdout: "2\n"},
	{name: "node", everywhere: true, language: sandbox.Node, files: map[string]string{"lib.js": "exports.n = 21"}, stdin: "in", stdout: "in\nlater\n", shown: "42",
		code: `const fs = require('fs'); console.log(fs.readFileSync(0, 'utf8')); setTimeout(() => console.log('later'), 1); require('./lib').n * 2`},
	{name: "node module", language: sandbox.Node, code: "import os from 'os'; console.log(await Promise.resolve(os.EOL.length))", stdout: "1\n"},
	{name: "node module with neighbours", everywhere: true, language: sandbox.Node, files: map[string]string{"lib.mjs": "export const n = 7"}, stdout: "7\n",
		code: "import { n } from './lib.mjs'; if (import.meta.url.endsWith(process.argv[1])) console.log(n); process.exit()"},
	{name: "node module with params", language: sandbox.Node, params: `{"n": 2}`, code: "export const main = (p) => p.n", value: "2"},
	{name: "node module that throws", language: sandbox.Node, code: "import 'os'\nnull.x", status: sandbox.StatusError, exit: 1, check: failsWith("TypeError", "main.js:2")},
	{name: "node early return", language: sandbox.Node, code: "console.log(1); if (require('os')) return; console.log(2)", stdout: "1\n"},
	{name: "node params", everywhere: true, language: sandbox.Node, params: `{"n": 2}`, code: "async function main(p) { return [p.n] }", value: "[2]"},
	{name: "node exception", language: sandbox.Node, code: "\nnull.x", status: sandbox.StatusError, exit: 1, check: failsWith("TypeError", "main.js:2")},
}

func failsWith(kind, text string) func(*testing.T, *sandbox.Result) {
	return func(t *testing.T, r *sandbox.Result) {
		if e := r.Error; e == nil || e.Type != kind || !strings.Contains(e.Traceback, text) || strings.Contains(e.Traceback, "glovebox") {
			t.Errorf("error %+v, want %s with %q and nothing of ours", e, kind, text)
		}
	}
}

func (p program) request(policy sandbox.Policy) sandbox.Request {
	if p.limits != nil {
		p.limits(&policy.Limits)
	}
	req := sandbox.Request{Language: p.language, Code: p.code, Env: p.env, Stdin: strings.NewReader(p.stdin), Policy: policy}
	if p.params != "" {
		req.Params = []byte(p.params)
	}
	for path, content := range p.files {
		req.Files = append(req.Files, sandbox.File{Path: path, Content: []byte(content)})
	}
	return req
}

func (p program) test(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
	if p.needs != "" {
		sandboxtest.Need(t, policy, p.needs)
	}
	if _, err := os.Stat(p.font); p.font != "" && err != nil {
		testenv.Missing(t, "install the font in %s", p.font)
	}
	if p.uses != "" {
		sandboxtest.NeedProgram(t, policy, p.uses)
	}
	if p.language == sandbox.Node || p.language == sandbox.TypeScript {
		sandboxtest.NeedNode(t, policy)
	}
	p.judge(t, sandboxtest.Run(t, runner, p.request(policy)))
}

func (p program) judge(t *testing.T, r *sandbox.Result) {
	t.Helper()
	if warned := strings.Join(r.Warnings, "\n"); !strings.Contains(warned, p.warning) || p.check == nil && p.warning == "" && warned != "" {
		t.Errorf("the warnings are %q, want %q", r.Warnings, p.warning)
	}
	if p.status == "" {
		p.status = sandbox.StatusOK
	}
	if r.Status != p.status || r.ExitCode != p.exit {
		t.Fatalf("%s with exit code %d, want %s and %d; stderr %.500q", r.Status, r.ExitCode, p.status, p.exit, r.Stderr)
	}
	if p.check != nil {
		p.check(t, r)
		return
	}
	var value bytes.Buffer
	_ = json.Compact(&value, r.Value)
	shown := ""
	for _, display := range r.Displays {
		shown += display["text/plain"]
	}
	if got, want := []string{r.Stdout, r.Stderr, value.String(), shown}, []string{p.stdout, p.stderr, p.value, p.shown}; !slices.Equal(got, want) {
		t.Errorf("stdout, stderr, result and display are %.300q, want %.300q", got, want)
	}
	if len(r.Files) != len(p.outputs) {
		t.Errorf("%d outputs, want %d: %.50v", len(r.Files), len(p.outputs), r.Files)
	}
	for _, file := range r.Files {
		if want, ok := p.outputs[file.Path]; !ok || string(file.Content) != want {
			t.Errorf("output %s holds %q, want %q", file.Path, file.Content, want)
		}
	}
}

func TestOrdinaryProgramsWorkOnEveryEngine(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		ofHarnesses := slices.DeleteFunc(slices.Concat(languages, exits, habits, shellsAndTypes), func(p program) bool {
			return !p.everywhere && policy.Engine != sandbox.Native
		})
		for _, p := range slices.Concat(everyday, ofHarnesses, packaged) {
			if !p.onHost || policy.Engine != sandbox.Docker {
				t.Run(p.name, func(t *testing.T) { p.test(t, runner, policy) })
			}
		}
	})
}

func TestStreamsGetRawBytes(t *testing.T) {
	var stdout bytes.Buffer
	var shown []sandbox.Display
	sandboxtest.Run(t, sandboxtest.Runner(t), sandbox.Request{
		Code: `import os; print("€"*400_000); os.write(1, b"a\xffb")`, Policy: sandbox.Standard(),
		Stdout: &stdout, OnDisplay: func(d sandbox.Display) { shown = append(shown, d) },
	})
	if stdout.String() != strings.Repeat("€", 400_000)+"\na\xffb" || len(shown) != 1 {
		t.Errorf("streamed %d bytes and %d displays", stdout.Len(), len(shown))
	}
}
