//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
)

func TestE2BToolOfAFramework(t *testing.T) {
	t.Parallel()
	s := newE2BSite(t, "")
	s.node(t, "framework.cjs", "SDK=e2b", "OPENAI_BASE_URL="+s.url, "OPENAI_AGENTS_DISABLE_TRACING=1")
}

func TestE2BExampleOfTheDocs(t *testing.T) {
	t.Parallel()
	modules := testenv.Setting(t, "GLOVEBOX_TEST_NODE_MODULES", "the node_modules that `npm ci` makes of .ci/node")
	s, folder := newE2BSite(t, ""), t.TempDir()
	example, err := os.ReadFile("../../examples/e2b.mts")
	s.must(err)
	page, err := os.ReadFile("../../docs/e2b.md")
	if _, code, _ := strings.Cut(string(example), "\n"); !strings.Contains(string(page), code) {
		t.Errorf("the page does not show the example as it is: %v", err)
	}
	// An import finds packages only in a folder beside or above its file.
	s.must(os.Symlink(modules, filepath.Join(folder, "node_modules")))
	s.must(os.WriteFile(filepath.Join(folder, "e2b.mts"), example, 0o600))
	if out := s.node(t, filepath.Join(folder, "e2b.mts")); out != "user\n2 totals.txt\n42\n" {
		t.Errorf("the example printed %q", out)
	}
}
