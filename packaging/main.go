// Command packaging builds Glovebox's archives and Debian packages. Run it from
// the top of the repository, with dpkg-deb installed:
//
//	go run ./packaging [-version 1.2.3] [-out dist] [-quick]
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

var systems = []string{"linux", "darwin", "windows"}

// entry is a file of a package.
type entry struct {
	name    string
	mode    os.FileMode
	content []byte
}

type release struct {
	version, out, work string
	quick              bool
}

func main() {
	log.SetFlags(0)
	var r release
	flag.StringVar(&r.version, "version", "0.0.0", "the release's number")
	flag.StringVar(&r.out, "out", "dist", "the folder for the packages")
	flag.BoolVar(&r.quick, "quick", false, "build only the amd64 .deb, from the ordinary build cache, with this machine's paths in it")
	flag.Parse()
	if r.version = strings.TrimPrefix(r.version, "v"); !regexp.MustCompile(`^[0-9][0-9A-Za-z.+-]*$`).MatchString(r.version) || flag.NArg() > 0 {
		log.Fatal("give the version as in -version 1.2.3, and no other argument")
	}
	if _, err := os.Stat("packaging/deb"); err != nil {
		log.Fatal("run this from the top of the repository")
	}
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		log.Fatalf("%v; install dpkg", err)
	}
	if err := r.make(); err != nil {
		log.Fatal(err)
	}
}

func (r *release) make() (err error) {
	if r.work, err = os.MkdirTemp("", "glovebox-packaging-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.work)
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	shared, err := r.sharedFiles()
	if err != nil {
		return err
	}
	if r.quick {
		_, err := r.deb("amd64", shared)
		return err
	}
	var made []string
	for _, arch := range []string{"amd64", "arm64"} {
		for _, system := range systems {
			name, err := r.archive(system, arch, shared)
			if err != nil {
				return err
			}
			made = append(made, name)
		}
		name, err := r.deb(arch, shared)
		if err != nil {
			return err
		}
		made = append(made, name)
	}
	return r.writeSums(made)
}

// binary builds for a platform, once, and returns the file.
func (r *release) binary(system, arch string) (string, error) {
	path := filepath.Join(r.work, system+"-"+arch)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	build := exec.Command("go", "build", fmt.Sprint("-trimpath=", !r.quick), "-o", path,
		"-ldflags=-s -w -X github.com/glovebox/glovebox/internal/cli.version="+r.version, "./cmd/glovebox")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := build.Run(); err != nil {
		return "", fmt.Errorf("build for %s/%s: %w", system, arch, err)
	}
	return path, nil
}

func (r *release) program(system, arch string) ([]byte, error) {
	path, err := r.binary(system, arch)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// sharedFiles returns what every package has, by its name in an archive.
func (r *release) sharedFiles() (map[string][]byte, error) {
	host, err := r.binary(runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		if files["completions/glovebox."+shell], err = exec.Command(host, "completion", shell).Output(); err != nil {
			return nil, fmt.Errorf("make the completions for %s: %w", shell, err)
		}
	}
	if files["NOTICES"], err = notices(); err != nil {
		return nil, err
	}
	return files, addManual(files)
}

// addManual adds the README, and all that it links to or runs.
func addManual(files map[string][]byte) (err error) {
	for _, pattern := range []string{"README.md", "ARCHITECTURE.md", "LICENSE", "packaging/glovebox.toml", "docs/*.*", "examples/*.*", "examples/latency/*.*"} {
		paths, _ := filepath.Glob(pattern) // the patterns are sound
		for _, path := range paths {
			if files[strings.TrimPrefix(filepath.ToSlash(path), "packaging/")], err = os.ReadFile(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// notices gathers the licences of the modules that are linked in, which ask to go with a binary.
func notices() (all []byte, err error) {
	var modules []string
	for _, system := range systems {
		list := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}", "./cmd/glovebox")
		list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system), os.Stderr
		out, err := list.Output()
		if err != nil {
			return nil, fmt.Errorf("list the modules for %s: %w", system, err)
		}
		modules = slices.AppendSeq(modules, strings.Lines(string(out)))
	}
	slices.Sort(modules)
	for _, line := range slices.Compact(modules) {
		module, folder, _ := strings.Cut(strings.TrimSpace(line), " ")
		licences, _ := filepath.Glob(filepath.Join(folder, "LICEN[CS]E*"))
		for _, name := range []string{"NOTICE*", "COPYING*"} {
			more, _ := filepath.Glob(filepath.Join(folder, name))
			licences = append(licences, more...)
		}
		if len(licences) == 0 {
			return nil, fmt.Errorf("module %s has no licence file", module)
		}
		for _, path := range licences {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			all = fmt.Appendf(all, "==== %s: %s\n\n%s\n", module, filepath.Base(path), text)
		}
	}
	return all, nil
}

func (r *release) writeSums(names []string) error {
	var sums []byte
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(r.out, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), sums, 0o644)
}
