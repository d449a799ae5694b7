package sandbox_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

const walTable = `c = sqlite3.connect("a.db"); c.execute("pragma journal_mode=wal"); c.execute("create table t(x)"); c.commit()`

func oneWholeDatabase(t *testing.T, r *sandbox.Result) {
	if len(r.Files) != 1 || !strings.Contains(string(r.Files[0].Content), "CREATE TABLE t(x)") {
		t.Errorf("want one a.db with its table, got %d files", len(r.Files))
	}
}

// exits holds programs that leave something for Python's exit to finish.
var exits = []program{
	{name: "a database in a global", everywhere: true, code: "import sqlite3; " + walTable, check: oneWholeDatabase},
	{name: "a database in a library's class", code: "import sqlite3, json; " + walTable + "; json.JSONEncoder.c = c; del c", check: oneWholeDatabase},
	{name: "a database in a closure", code: "import sqlite3\ndef f():\n " + walTable + "\n return lambda: c\ng = f()", check: oneWholeDatabase},
	{name: "a database after an error", code: "import sqlite3; " + walTable + "; 1/0", status: sandbox.StatusError, exit: 1, check: oneWholeDatabase},
	{name: "a callable's destructor", code: "class A:\n def __call__(s): pass\n def __del__(s): print('bye')\na = A()", stdout: "bye\n"},
	{name: "a generator's finally", code: "def g():\n try: yield\n finally: print('bye')\nx = g(); _ = next(x)", stdout: "bye\n"},
	{name: "a file of C's", everywhere: true, outputs: map[string]string{"c": "kept"},
		code: `import ctypes as t; c = t.CDLL(None); c.fopen.restype = t.c_void_p; _ = c.fputs(b"kept", t.c_void_p(c.fopen(b"c", b"w")))`},
	{name: "a wrapped stdout", code: "import io, sys; out = io.TextIOWrapper(sys.stdout.buffer); _ = out.write('kept')", stdout: "kept"},
}

// shows wants one display for each list of media types.
func shows(lists ...string) func(*testing.T, *sandbox.Result) {
	return func(t *testing.T, r *sandbox.Result) {
		var got []string
		for _, display := range r.Displays {
			got = append(got, strings.Join(slices.Sorted(maps.Keys(display)), " "))
			for kind, data := range display {
				if strings.HasSuffix(kind, "json") && !json.Valid([]byte(data)) {
					t.Errorf("%s is %.100q", kind, data)
				}
			}
		}
		if !slices.Equal(got, lists) || r.Stdout+r.Stderr != "" {
			t.Errorf("displays %q, want %q; printed %q", got, lists, r.Stdout+r.Stderr)
		}
	}
}

// anyOutput is for a program whose status and warning are what counts.
func anyOutput(*testing.T, *sandbox.Result) {}

const picture = "image/png text/plain"

// habits holds what a model brings along from notebooks.
var habits = []program{
	{name: "display", code: "display(1, 'a'); display({'text/plain': 'raw'}, raw=True); 2;", shown: "1'a'raw"},
	{name: "the display protocol", check: shows("application/json text/html text/markdown text/plain", "text/plain", "text/plain", "text/html"), code: `
class Rich:
    def _repr_mimebundle_(self, include, exclude): return {"text/html": "<b>"}, {}
    def _repr_markdown_(self): return "*a*", {}
    def _repr_json_(self): return {"a": 1}
    def _repr_latex_(self): return None
class Own:
    def _ipython_display_(self): display(1)
class Anything:
    def __getattr__(self, name): return lambda: "x"
display(Rich(), Own(), Anything()); display(Rich(), include=["text/html"])`},
	{name: "IPython's display", needs: "IPython", onHost: true, check: shows("text/html text/plain", "application/json text/plain", "text/plain", "text/plain"),
		code: "from IPython.display import *\ndisplay(HTML('<b>'), JSON({'a': 1})); clear_output(); display(1, display_id=True).update(2)"},
	{name: "Pillow's show", needs: "PIL", code: "from PIL import Image\nfor mode in 'RGB', 'CMYK': Image.new(mode, (2, 2)).show()", check: shows(picture, picture)},
	{name: "Plotly's show", needs: "plotly", onHost: true, code: "import plotly.graph_objects as g; f = g.Figure(g.Bar(y=[1])); f.show(); f",
		check: shows("application/vnd.plotly.v1+json text/plain", "application/vnd.plotly.v1+json text/plain")},
	{name: "inline figures", needs: "matplotlib", code: "%matplotlib inline\nimport matplotlib.pyplot as p\n_ = p.plot([1])", check: shows(picture)},
	{name: "a label in Japanese", everywhere: true, needs: "matplotlib", font: "/usr/share/fonts/opentype/ipafont-gothic", onHost: true, code: "import matplotlib.pyplot as p; p.title('日本語'); p.show()", check: func(t *testing.T, r *sandbox.Result) {
		if shows(picture)(t, r); len(r.Warnings) > 0 {
			t.Error(r.Warnings)
		}
	}},
	{name: "a label that no font has", needs: "matplotlib", warning: "U+30EDE", check: shows(picture),
		code: "import warnings, matplotlib.pyplot as p; warnings.simplefilter('ignore'); p.title('\U00030EDE'); p.show()"},
	{name: "await", everywhere: true, code: "import asyncio\nx = await asyncio.sleep(0, 2)\nawait asyncio.sleep(0, x + 1)", shown: "3"},
	{name: "await that fails", code: "import asyncio\nawait asyncio.sleep(0)\n1/0", status: sandbox.StatusError, exit: 1, check: failsWith("ZeroDivisionError", "line 3")},
	{name: "shell escapes", everywhere: true, stdout: "don't 2 2\nb\n", shown: "['a', 'b']",
		code: "n = 2\r\nif n:\r\n    !echo \"don't\" {n} $n\r\nlines = !echo a; echo b\r\n!echo a b | awk '{print $2}'\r\nlines"},
	{name: "captures", code: "d = {}\nd['a'] = !echo a; echo b\nd['a'].s # shown;", shown: "'a b'"},
	{name: "habits in a spawned child", stdout: "[1]\n", code: "%matplotlib inline\nimport multiprocessing as m\ndisplay\n" +
		"if __name__ == '__main__':\n    with m.get_context('spawn').Pool(1) as pool: print(pool.map(abs, [-1]))"},
	{name: "a bash cell", everywhere: true, code: "\n%%bash\n[[ a == a ]] && echo '''yes'", stdout: "yes\n"},
	{name: "a file cell", code: "%%writefile 'a b'\n%x\n", stdout: "Writing a b\n", outputs: map[string]string{"a b": "%x\n"}},
	{name: "another magic", code: "%load_ext sql", status: sandbox.StatusError, exit: 1, check: failsWith("UsageError", "the magic %load_ext is not available")},
	{name: "Python that looks like magics", stdout: "1 True '\\n%pip install x\\n!ls\\n' 1\n",
		code: "ls = 2\na = (5\n%ls)\nb = 1 \\\n!= 2\nc = '''\n%pip install x\n!ls\n''' # it's\ndef display(x): return x\nprint(a, b, repr(c), display(1))"},
	{name: "dates and such", params: "{}", value: `{"2026-01-02":["2026-01-02","2026-01-02T03:04:00","1.10"]}`,
		code: "from datetime import *; import decimal\ndef main(p): d = date(2026, 1, 2); return {d: [d, datetime(2026, 1, 2, 3, 4), decimal.Decimal('1.10')]}"},
	{name: "numpy's times", needs: "pandas", params: "{}", value: `[["2026-01-02T00:00:00"],null,null,{"1":["PT86400S"]}]`,
		code: "import pandas as pd\ndef main(p): return pd.to_datetime(['2026-01-02']).values, pd.NaT, pd.NA, {pd.Series([1]).sum(): pd.to_timedelta(['1d']).values}"},
	{name: "a large value that is not ASCII", everywhere: true, params: "{}", code: `def main(p): return "ж"*1400000`, value: `"` + strings.Repeat("ж", 1400000) + `"`},
	{name: "a terminal", everywhere: true, code: "import os, pty; a, b = pty.openpty(); os.write(a, b'hi\\n'); os.read(b, 9)", shown: `b'hi\n'`},
}

const bashTest = "if [[ 1 == 1 ]]; then echo yes; else echo no; fi"

var shellsAndTypes = []program{
	{name: "bash as a language", everywhere: true, language: sandbox.Bash, code: bashTest + "\r\n", stdout: "yes\n"},
	{name: "sh trips over bash", language: sandbox.Shell, code: bashTest, warning: "use the language bash", check: anyOutput},
	{name: "a missing program", everywhere: true, language: sandbox.Bash, code: "no-such-go run m.go", status: sandbox.StatusError, exit: 127, warning: "--mount", check: anyOutput},
	{name: "a missing program, from Python", everywhere: true, code: "import subprocess; subprocess.run(['no-such-go'])", status: sandbox.StatusError, exit: 1, warning: "--mount", check: anyOutput},
	{name: "a log is no failure", code: "print('x: not found; Connection refused')", stdout: "x: not found; Connection refused\n"},
	failing(program{name: "an error with a long word", language: sandbox.Node, code: `throw new Error("x".repeat(1 << 20))`}, "Error", "xxxx"),
	{name: "node's awaited value", language: sandbox.Node, code: "const n = await 2; n + 1", shown: "3"},
	{name: "a module's rejection stays unhandled", language: sandbox.Node, stdout: "handled\n",
		code: "import 'os'; process.on('unhandledRejection', () => console.log('handled')); Promise.reject(1)"},
	{name: "typescript", everywhere: true, language: sandbox.TypeScript, stdout: "1 B\n", shown: "3", code: "import { EOL, type CpuInfo } from 'os'\nimport { Unused } from 'absent'\n" +
		"enum E { A, B }\nclass P { constructor(public n: number) {} }\nconsole.log(EOL.length, E[1]); new P(3).n"},
	{name: "typescript with params", language: sandbox.TypeScript, params: `{"n": 2}`, code: "export function main(p: {n: number}) { return p.n }", value: "2"},
	failing(program{name: "typescript's line numbers", language: sandbox.TypeScript, code: "interface A {\n a: 1\n}\n\nconst a: any = null\na.b"}, "TypeError", "main.ts:6:"),
	failing(program{name: "typescript's syntax", everywhere: true, language: sandbox.TypeScript, code: "\nlet a: = 1"}, "SyntaxError", "main.ts:2:"),
}

func roomy(l *sandbox.Limits) { l.Memory, l.CPUs, l.Timeout = 2<<30, 2, 3*time.Minute }

// packaged holds programs that need their settings, or calls that few others make.
var packaged = []program{
	{name: "java", uses: "java", onHost: true, limits: roomy, language: sandbox.Shell, code: "java A.java", stdout: "hi\n",
		files: map[string]string{"A.java": `class A { public static void main(String[] a) { System.out.println("hi"); } }`}},
	{name: "a leak checker", uses: "gcc", onHost: true, limits: roomy, language: sandbox.Shell, warning: "does not look for leaks", stdout: "0\n",
		code: "echo 'int main(void) { return 0; }' | gcc -fsanitize=address -xc -o /tmp/a - && /tmp/a; echo $?"},
	{name: "a browser", uses: "chromium", onHost: true, limits: roomy, language: sandbox.Shell, stdout: "<html><head></head><body>42</body></html>\n",
		files: map[string]string{"a.html": "<body onload='document.body.removeAttribute(`onload`); document.body.textContent = 6*7'>"},
		code:  "chromium --headless --no-sandbox --disable-background-networking --dump-dom file:///workspace/a.html 2>/dev/null"},
}

func failing(p program, kind, text string) program {
	p.status, p.exit, p.check = sandbox.StatusError, 1, failsWith(kind, text)
	return p
}

func js(code, shown string) program { return program{language: sandbox.Node, code: code, shown: shown} }

// notebook is cells that build on each other.
var notebook = []program{
	js("let n=1", ""), js("let n=await 2", ""), js("n", "2"),
	js("const k = 1; function twice() { return 2 * k }", ""), failing(js("k = 2", ""), "TypeError", "constant"), js("let k = 3; k++; twice()", "8"),
	failing(js("\nconst typo = await nothing()", ""), "ReferenceError", ".js:2"), js("const typo = await 5; typo", "5"),
	js("import os, { EOL as end } from 'os'\nimport * as fs from 'fs'\nexport const { a, b: [c = 7] } = { a: 6, b: [] };", ""),
	js("[typeof os.cpus, end, typeof fs.statSync, a * c].join()", `'function,\n,function,42'`),
	js("class A { n = 1 }\nfunction f() { return g() }\nasync function g() { return (await import('os')).EOL }\nfor (var i = 0; i < 2; i++) await i\nf()", `'\n'`),
	js("class A { n = 2 }; function g() { return new A().n + i }; f()", "4"),
	js("fs.writeFileSync('/workspace/m.mjs', 'export default 9'); (await import('./m.mjs')).default", "9"),
	js("const __dirname = import.meta.dirname, process = 1; class B {}await __dirname", "'/workspace'"), js("__dirname + process", "'/workspace1'"),
	js("import { setTimeout } from 'timers/promises'; const URL = 'u'; class Set { URL = URL }\nconst held = { URL, Set }; await setTimeout(1, held.URL)", "'u'"),
	js("[new Set(), typeof globalThis.URL, typeof globalThis.setTimeout(() => {}).unref]", "[ Set { URL: 'u' }, 'function', 'function' ]"),
	js("const early = typeof later; import later from 'util'; early", "'object'"), failing(js("total + 1; const total = 1", ""), "ReferenceError", "total"),
	failing(js("import 'os'; Object.freeze({ a: 1 }).a = 2", ""), "TypeError", "read only"), js("const total = 2; total", "2"),
	js("let unset = 1", ""), js("let unset; typeof unset", "'undefined'"), js("if (true) var v = 1; else var v = 2\nv", "1"),
	js("`import x from 'y'; await` // let n = await 0", `"import x from 'y'; await"`),
	failing(js("import { absent } from 'os'", ""), "SyntaxError", "absent"), failing(js("let (", ""), "SyntaxError", "let ("),
	{language: sandbox.TypeScript, code: "import path from 'path'; const typed: number = await n"}, js("path.sep + typed", "'/2'"),

	{code: "import asyncio; queue = asyncio.Queue(); task = asyncio.ensure_future(queue.get()) if await asyncio.sleep(0, 1) else 0"},
	{code: "await queue.put(5); await task", shown: "5"},
	{code: "import dataclasses, math, multiprocessing as m, threading\nprint('once')\nlock, scale = threading.Lock(), 10\n" +
		"@dataclasses.dataclass\nclass Point: x: int\ndef root(x): return math.isqrt(x)", stdout: "once\n"},
	{code: "scale *= 2\ndef work(p):\n    with lock: return Point(root(p.x) * scale)"},
	{code: "for how in 'spawn', 'forkserver':\n    with m.get_context(how).Pool(1) as pool: print(pool.map(work, [Point(9)]))", stdout: "[Point(x=60)]\n[Point(x=60)]\n"},
	{stdout: "[('live', 2, 1, 5, 'P(a=1)')]\nkept True\n", code: `import collections, functools
if True:
    @functools.cache
    def which(): return "live"
else:
    def which(): return "dead"
n, table, out, P = 2, {}, open("o", "w"), None
P = collections.namedtuple("P", "a")
table["a"] = lambda: 1
class C: k = 1
def look(_, n=n): return which(), n, table["a"](), C.k, repr(P(1))
def log(text): out.write(text); out.flush()
n, C.k = 100, 5; log("kept")
with m.get_context("spawn").Pool(1) as pool:
    print(pool.map(look, [0]))
    try: pool.map(log, ["x"])
    except RuntimeError as error: print(open("o").read(), "global out" in str(error))`},
	{language: sandbox.Bash, code: bashTest, stdout: "yes\n"},
}

func TestCellsBehaveAsInANotebook(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		sandboxtest.NeedNode(t, policy)
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy})
		if err != nil {
			t.Fatal(err)
		}
		for _, cell := range notebook {
			r, err := kept.Run(t.Context(), sandbox.Request{Language: cell.language, Code: cell.code})
			if err != nil {
				t.Fatalf("%q: %v", cell.code, err)
			}
			r.Files = nil
			t.Run(cell.code[:min(len(cell.code), 20)], func(t *testing.T) { cell.judge(t, r) })
		}
	})
}

func TestTypeScriptThatWouldCrashItsCompilerIsRefused(t *testing.T) {
	_, err := sandboxtest.Runner(t).Run(t.Context(), sandbox.Request{Language: sandbox.TypeScript, Code: strings.Repeat("[", 1<<20), Policy: sandbox.Standard()})
	if err == nil || !strings.Contains(err.Error(), "nested too deeply") {
		t.Errorf("got %v", err)
	}
}
