//go:build linux

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
)

func init() { suites["files"] = largeFiles }

const largeFile = 400 << 20

// largeFiles reports Glovebox's memory while a file goes in, and while one comes out, each by way of the record.
func largeFiles(b *bench) error {
	input, err := os.Create(filepath.Join(b.dir, "large"))
	if err != nil {
		return err
	}
	defer input.Close()
	if _, err := io.CopyN(input, rand.NewChaCha8([32]byte{}), largeFile); err != nil {
		return err
	}
	fmt.Println("\nA file of 400 MiB")
	exec := []string{"exec", "--scratch", "1g", "--memory", "2g"}
	if err := b.peakMemory("as --file", append(exec, "--file", "large", "--", "sh", "-c", fmt.Sprintf("test $(wc -c <large) = %d", largeFile))...); err != nil {
		return err
	}
	if err := b.peakMemory("as an output, with --out", append(exec, "--out", "out", "--", "sh", "-c", fmt.Sprintf("head -c %d /dev/urandom >made", largeFile))...); err != nil {
		return err
	}
	if saved, err := os.Stat(filepath.Join(b.dir, "out", "made")); err != nil || saved.Size() != largeFile {
		return fmt.Errorf("the output was not saved whole: %v, %w", saved, err)
	}
	return nil
}
