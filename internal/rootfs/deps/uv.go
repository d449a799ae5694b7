package deps

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// hostUV leases a layer with a copy of this machine's uv, or returns nil if it
// has none for Linux. The host never runs it. It is a copy because its folder
// may hold anything.
func hostUV(ctx context.Context, home string, keep bool) (*lease, string, error) {
	program, info := findUV()
	if program == "" {
		return nil, "", nil
	}
	tools := toolCache(home)
	digest := digestOf("uv", program, fmt.Sprint(info.Size(), info.ModTime().UnixNano()))
	if held := tools.hold(tools.entry(digest)); held != nil {
		return held, digest, nil
	}
	release, err := tools.claim(ctx, digest)
	if err != nil {
		return nil, "", err
	}
	defer release()
	if held := tools.hold(tools.entry(digest)); held != nil {
		return held, digest, nil
	}
	staged, err := tools.stage()
	if err != nil {
		return nil, "", err
	}
	if err := copyProgram(program, staged.tree()); err != nil {
		staged.release()
		return nil, "", err
	}
	if !keep {
		return staged, digest, nil
	}
	defer staged.release()
	held, err := tools.commit(digest, staged, &Entry{Digest: digest, Bytes: info.Size(), Resolved: time.Now(), Tool: "uv"})
	if err == nil {
		_, _ = tools.prune(2*info.Size(), maxIdle) // older versions
	}
	return held, digest, err
}

// findUV passes over shims, and over folders that depend on the working directory.
func findUV() (string, os.FileInfo) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		program, err := filepath.EvalSymlinks(filepath.Join(dir, "uv"))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		if binary, err := elf.Open(program); err == nil {
			binary.Close()
			if info, err := os.Stat(program); err == nil {
				return program, info
			}
		}
	}
	return "", nil
}

// copyProgram takes along the libraries that a conda build keeps in ../lib.
func copyProgram(program, tree string) error {
	if err := copyExecutable(program, filepath.Join(tree, "bin", "uv")); err != nil {
		return err
	}
	needed := ownLibraries(program)
	for i := 0; i < len(needed); i++ {
		library := filepath.Join(filepath.Dir(program), "..", "lib", needed[i])
		if _, err := os.Stat(library); err != nil || slices.Contains(needed[:i], needed[i]) {
			continue // the image has it, as it has libc
		}
		if err := copyExecutable(library, filepath.Join(tree, "lib", needed[i])); err != nil {
			return err
		}
		needed = append(needed, ownLibraries(library)...)
	}
	return nil
}

// ownLibraries returns the libraries of a binary that looks for them beside itself.
func ownLibraries(path string) []string {
	binary, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer binary.Close()
	rpath, _ := binary.DynString(elf.DT_RPATH)
	runpath, _ := binary.DynString(elf.DT_RUNPATH)
	if !strings.Contains(strings.Join(append(rpath, runpath...), ":"), "$ORIGIN") {
		return nil
	}
	needed, _ := binary.ImportedLibraries()
	return slices.DeleteFunc(needed, func(name string) bool { return strings.Contains(name, "/") })
}

// copyExecutable sets the modes itself, because sandboxes run under other user ids whatever the umask.
func copyExecutable(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	copied, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Chmod(0o755), copied.Close(), os.Chmod(filepath.Dir(to), 0o755))
}
