// Package typescript turns TypeScript into JavaScript, inside a sandbox.
//
// The compiler must not run in the supervisor: 200 bytes of nested arrow functions
// keep it busy for seconds, and deep nesting overflows Go's stack. So a program that
// links this package is itself started in a sandbox, with Arguments, and does only this.
package typescript

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/evanw/esbuild/pkg/api"
)

const marker = "--glovebox-compile-typescript"

// Arguments has this program compile its standard input, under a name, to its standard output.
// A cell keeps the imports that it does not use, since a later cell may.
func Arguments(name string, cell bool) []string { return []string{marker, name, fmt.Sprint(cell)} }

func init() {
	if len(os.Args) != 4 || os.Args[1] != marker {
		return
	}
	source, err := io.ReadAll(os.Stdin)
	if err == nil {
		_, err = os.Stdout.Write(compile(string(source), os.Args[2], os.Args[3] == "true"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// compile checks no types. Code that it cannot read becomes code that throws the reason.
func compile(source, name string, cell bool) []byte {
	result := api.Transform(source, api.TransformOptions{
		Loader: api.LoaderTS, Sourcefile: name, Charset: api.CharsetUTF8,
		Sourcemap: api.SourceMapInline, SourcesContent: api.SourcesContentExclude,
		// No Node runs these yet, or only the newest do.
		Supported:   map[string]bool{"decorators": false, "using": false},
		TsconfigRaw: fmt.Sprintf(`{"compilerOptions": {"preserveValueImports": %t}}`, cell),
	})
	if len(result.Errors) == 0 {
		return result.Code
	}
	first, place := result.Errors[0], name
	if at := first.Location; at != nil {
		place = fmt.Sprintf("%s:%d:%d\n%.200s\n", name, at.Line, at.Column+1, at.LineText)
	}
	message, _ := json.Marshal(first.Text)
	stack, _ := json.Marshal("SyntaxError: " + first.Text + "\n    at " + place)
	return fmt.Appendf(nil, "throw Object.assign(new SyntaxError(%s), {stack: %s})", message, stack)
}
