//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/glovebox/glovebox/sandbox"
)

func init() { suites["tree"] = smallFiles }

// smallFiles times a tree on its way into a sandbox's disk and out again, beside tar on the same filesystem.
func smallFiles(b *bench) error {
	source := filepath.Join(b.dir, "source")
	for i := range 10_000 {
		name := filepath.Join(source, fmt.Sprint(i/100), fmt.Sprint(i, ".js"))
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, make([]byte, i%2000), 0o644)); err != nil {
			return err
		}
	}
	archive, err := exec.Command("tar", "-cC", source, ".").Output()
	if err != nil {
		return err
	}
	ctx, runner := context.Background(), sandbox.New(sandbox.Config{Home: b.home})
	defer runner.Close()
	disk := &sandbox.Disk{Path: filepath.Join(b.dir, "disk"), MaxBytes: 1 << 40, MaxFiles: 1 << 30}
	box, err := runner.Open(ctx, sandbox.Request{Policy: sandbox.Standard(), Disk: disk})
	if err != nil {
		return err
	}
	copies := 0
	newFolder := func() string {
		copies++
		return fmt.Sprint(copies)
	}
	b.rounds = min(b.rounds, 7) // each leaves two copies
	if _, err := b.compare("10,000 small files in",
		entrant{name: "tar", run: func() error {
			unpack := exec.Command("tar", "-x", "--no-same-owner", "--one-top-level="+newFolder())
			unpack.Dir, unpack.Stdin = b.dir, bytes.NewReader(archive)
			return unpack.Run()
		}},
		entrant{name: "WriteTree", run: func() error { return box.WriteTree(ctx, newFolder(), bytes.NewReader(archive)) }},
	); err != nil {
		return err
	}
	if err := box.WriteTree(ctx, "source", bytes.NewReader(archive)); err != nil {
		return err
	}
	var out bytes.Buffer
	_, err = b.compare("10,000 small files out",
		entrant{name: "tar", run: func() error {
			out.Reset()
			pack := exec.Command("tar", "-cC", source, ".")
			pack.Stdout = &out
			return pack.Run()
		}},
		entrant{name: "ReadTree", run: func() error {
			out.Reset()
			return box.ReadTree(ctx, "source", &out)
		}},
	)
	return err
}
