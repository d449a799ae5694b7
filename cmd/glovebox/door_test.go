package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/glovebox/glovebox/"

// sources calls visit with every Go file of the product, whatever platform it is for.
func sources(t *testing.T, visit func(path string, file *ast.File)) {
	err := fs.WalkDir(os.DirFS("../.."), ".", func(path string, _ fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(path, "/")
		if err != nil || !slices.Contains([]string{"cmd", "internal", "sandbox"}, top) || !strings.HasSuffix(path, ".go") ||
			strings.HasSuffix(path, "_test.go") || strings.HasPrefix(path, "internal/testenv/") || strings.HasSuffix(filepath.Dir(path), "test") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("../..", path), nil, parser.SkipObjectResolution)
		if err == nil {
			visit(path, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func imports(file *ast.File) (paths []string) {
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	return paths
}

func startsAProcess(file *ast.File) bool {
	found := slices.Contains(imports(file), "os/exec")
	raw := slices.Contains(imports(file), "syscall") || slices.Contains(imports(file), "golang.org/x/sys/unix")
	ast.Inspect(file, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			name := selector.Sel.Name
			found = found || slices.Contains([]string{"StartProcess", "ForkExec", "CreateProcess", "SYS_EXECVE", "SYS_EXECVEAT"}, name) || raw && name == "Exec"
		}
		return true
	})
	return found
}

func TestOnlyEnginesStartProcesses(t *testing.T) {
	inEngines := 0
	sources(t, func(path string, file *ast.File) {
		switch {
		case !startsAProcess(file):
		case strings.HasPrefix(path, "internal/engine/"):
			inEngines++
		default:
			t.Errorf("%s starts a process; send code through sandbox.Runner", path)
		}
	})
	if inEngines == 0 {
		t.Error("the search found not even the engines' own")
	}
}

func TestOnlyTheDoorSpeaksToASandbox(t *testing.T) {
	sources(t, func(path string, file *ast.File) {
		for _, imported := range imports(file) {
			if imported == module+"internal/guest" && !strings.HasPrefix(path, "sandbox/") {
				t.Errorf("%s imports the guest protocol; send code through sandbox.Runner", path)
			}
			if strings.HasPrefix(imported, module) && (strings.HasSuffix(imported, "test") || strings.HasSuffix(imported, "testenv")) {
				t.Errorf("%s links the test package %s into the product", path, imported)
			}
		}
	})
}
