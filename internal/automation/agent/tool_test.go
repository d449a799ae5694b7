package agent

import (
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestToolsRunInTheSandbox(t *testing.T) {
	runner := sandboxtest.Runner(t)
	file := func(path, content string) sandbox.File { return sandbox.File{Path: path, Content: []byte(content)} }
	slow := Python("f", "", nil, "def f():\n    while True: pass")
	slow.Timeout = 200 * time.Millisecond
	for _, c := range []struct {
		tool            *Tool
		arguments, want string
	}{
		{RunCode([]sandbox.File{file("a.txt", "hi")}), `{"code": "print(open('a.txt').read())\n6 * 7"}`, `"stdout":"hi\n[displayed] 42\n"`},
		{RunCode(nil), `{"code": "1 / 0"}`, `ZeroDivisionError`},
		{Python("add", "", nil, "import datetime\r\ndef add(a, b):\r\n    print('noise')\r\n    return [a + b, datetime.date(2024, 1, 2)]"), `{"b": 2, "a": 1}`, `[3,"2024-01-02"]`},
		{Python("main", "", nil, "def main(items):\n    return type(items).__name__"), `{"items": {}}`, `"dict"`},
		{Python("f", "", nil, "def main():\n    return 1\nasync def f():\n    return main() + 1"), `{}`, `2`},
		{Python("f", "", nil, "def f():\n    raise ValueError('no')"), `{}`, `{"error":"ValueError: no"}`},
		{Python("f", "", nil, "x = 1"), `{}`, `must define a function named f`},
		{slow, `{}`, `status timeout`},
		{Skill("s", []sandbox.File{file("lib.py", "n = 2"), file("run.py", "import lib\nprint('[%s]' % (int(input()) * lib.n))")}), `{"input": "21"}`, `[42]`},
		{Skill("s", []sandbox.File{file("a.py", "import os\nopen(os.environ['_OUTPUT_DIR'] + '/r.txt', 'w').write('x')\nprint('hi')")}), `{}`,
			`{"output":"hi\n","stderr":"","_generated_files":[{"path":"r.txt","size":1}]`},
	} {
		arguments, _ := expr.Decode([]byte(c.arguments))
		req, err := c.tool.Request(arguments.(*expr.Object), sandbox.Standard())
		if err != nil {
			t.Fatal(err)
		}
		given, _ := req.Under(sandbox.Standard())
		result, err := runner.Run(t.Context(), given)
		if err != nil {
			t.Fatal(err)
		}
		if v, err := c.tool.Answer(result); err != nil || !strings.Contains(string(expr.Encode(v)), c.want) {
			t.Errorf("%s(%s) = %s, %v; want %s", c.tool.Name, c.arguments, expr.Encode(v), err, c.want)
		}
	}
}
