//go:build linux

package main

import (
	"os"
	"path/filepath"

	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
)

func init() { suites["packages"] = packages }

// packages installs the machine's own dateutil and six, so that the layer and the system image hold the same code.
func packages(b *bench) error {
	wheels, err := depstest.Debian()
	if err != nil {
		return err
	}
	index, err := localindex.Start(wheels...)
	if err != nil {
		return err
	}
	defer index.Close()
	run := func(name, want string, args ...string) entrant {
		return b.process(name, want, b.binary, append([]string{"run", "--no-record", "--index-url", index.URL}, args...)...)
	}

	const program = "from dateutil import parser; print(parser.parse('1 May 2025'), parser.__file__)"
	if _, err := b.compare("A program that imports dateutil",
		run("packages in the image", "00:00:00 /usr/", "-c", program),
		run("cached requirements", "00:00:00 /glovebox/packages/", "-c", program, "--with", "python-dateutil"),
	); err != nil {
		return err
	}

	target := filepath.Join(b.dir, "target")
	options := []string{"--target", target, "--index-url", index.URL, "six"}
	bare := b.process("bare pip", "six", python, append([]string{"-m", "pip", "install", "--isolated", "--no-cache-dir", "--disable-pip-version-check"}, options...)...)
	if installed("uv") {
		bare = b.process("bare uv", "six", "uv", append([]string{"pip", "install", "--no-config", "--no-cache", "--compile-bytecode", "--python", python}, options...)...)
	}
	bare.before = func() { os.RemoveAll(target) }
	first := run("glovebox run --with six: install and run", "/glovebox/packages/", "-c", "import six; print(six.__file__)", "--with", "six")
	first.before = func() { os.RemoveAll(filepath.Join(b.home, "packages")) }
	_, err = b.compare("A first install of one small wheel, from an index on loopback", bare, first)
	return err
}
