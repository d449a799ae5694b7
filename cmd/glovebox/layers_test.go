package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// layers lists the module's folders from top to bottom. A package may import
// those of its own layer and of the layers below. A folder includes all below it.
var layers = [][]string{
	{"cmd", "bench", "packaging"},
	{"internal/cli"},
	{"internal/server"},
	{"internal/automation"},
	{"internal/service"},
	{"internal/record"},
	{"sandbox", "internal/sandboxtest", "internal/projecttest"},
	{"internal/guest"},
	{"internal/config"},
	{"internal/project"},
	{"internal/rootfs"},
	{"internal/network"},
	{"internal/engine"},
	{"internal/spec", "internal/bytesize", "internal/jsonshape", "internal/telemetry", "internal/termsafe", "internal/testenv"},
}

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return within(pkg, folder) })
	})
}

// importGraph maps each package of the module to those of the module that it
// imports on any platform. What only its tests import is left out.
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	err := fs.WalkDir(os.DirFS("../.."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (base == "testdata" || base == "node_modules" || base[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		own := graph[path.Dir(name)]
		for _, imported := range imports(file) {
			if pkg, ours := strings.CutPrefix(imported, module); ours && !strings.HasSuffix(name, "_test.go") && !slices.Contains(own, pkg) {
				own = append(own, pkg)
			}
		}
		graph[path.Dir(name)] = own
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

// chain returns the imports that lead from a package into a folder, or nil if none do.
func chain(graph map[string][]string, from, folder string, seen map[string]bool) []string {
	if within(from, folder) {
		return []string{from}
	}
	seen[from] = true
	for _, next := range graph[from] {
		if seen[next] {
			continue
		}
		if rest := chain(graph, next, folder, seen); rest != nil {
			return append([]string{from}, rest...)
		}
	}
	return nil
}

func TestImportsPointDownTheLayers(t *testing.T) {
	graph := importGraph(t)
	for pkg, imported := range graph {
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer; move it into one, or add it to the list", pkg)
		}
		for _, other := range imported {
			if below := layerOf(other); below >= 0 && below < layerOf(pkg) {
				t.Errorf("%s imports %s, which is in a layer above it", pkg, other)
			}
		}
	}
	for _, folder := range slices.Concat(layers...) {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(graph)), func(pkg string) bool { return within(pkg, folder) }) {
			t.Errorf("the list has %s, which holds no package", folder)
		}
	}
}

func TestSomePackagesNeverReachOthers(t *testing.T) {
	graph := importGraph(t)
	for _, rule := range []struct{ from, to string }{
		{"internal/record", "internal/engine"},
		{"internal/config", "internal/engine"},
		{"internal/automation/agent", "internal/automation/flow"},
		{"internal/server/mcp", "internal/automation/flow"},
		{"internal/server/mcp", "internal/automation/agent"},
	} {
		if chain(graph, "cmd/glovebox", rule.from, map[string]bool{}) == nil || chain(graph, "cmd/glovebox", rule.to, map[string]bool{}) == nil {
			t.Errorf("%v names a folder that the command does not reach", rule)
		}
		for pkg := range graph {
			if found := chain(graph, pkg, rule.to, map[string]bool{}); found != nil && within(pkg, rule.from) {
				t.Errorf("%s must not reach %s: %s", rule.from, rule.to, strings.Join(found, " imports "))
			}
		}
	}
}
