package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// debFiles maps the files of packaging/deb to their places in the package.
var debFiles = map[string]entry{
	"control":          {name: "DEBIAN/control", mode: 0o644},
	"conffiles":        {name: "DEBIAN/conffiles", mode: 0o644},
	"postinst":         {name: "DEBIAN/postinst", mode: 0o755},
	"prerm":            {name: "DEBIAN/prerm", mode: 0o755},
	"postrm":           {name: "DEBIAN/postrm", mode: 0o755},
	"glovebox.service": {name: "lib/systemd/system/glovebox.service", mode: 0o644},
	"apparmor":         {name: "usr/share/glovebox/apparmor", mode: 0o644},
	"environment":      {name: "etc/glovebox/environment", mode: 0o600},
}

// debPlaces is where shared files go, if not with the manual.
var debPlaces = map[string]string{
	"glovebox.toml":             "etc/glovebox/glovebox.toml",
	"LICENSE":                   "usr/share/doc/glovebox/copyright",
	"completions/glovebox.bash": "usr/share/bash-completion/completions/glovebox",
	"completions/glovebox.zsh":  "usr/share/zsh/vendor-completions/_glovebox",
	"completions/glovebox.fish": "usr/share/fish/vendor_completions.d/glovebox.fish",
}

func (r *release) deb(arch string, shared map[string][]byte) (name string, err error) {
	program, err := r.program("linux", arch)
	if err != nil {
		return "", err
	}
	entries := []entry{{"usr/bin/glovebox", 0o755, program}}
	for name, content := range shared {
		place, found := debPlaces[name]
		if !found {
			place = "usr/share/doc/glovebox/" + name
		}
		entries = append(entries, entry{place, 0o644, content})
	}
	// To dpkg a tilde sorts before the release, as a hyphen does in a Go version.
	fill := strings.NewReplacer("@VERSION@", strings.ReplaceAll(r.version, "-", "~"), "@ARCH@", arch)
	for source, e := range debFiles {
		text, err := os.ReadFile("packaging/deb/" + source)
		if err != nil {
			return "", err
		}
		entries = append(entries, entry{e.name, e.mode, []byte(fill.Replace(string(text)))})
	}
	tree := filepath.Join(r.work, "deb-"+arch)
	if err := stage(tree, entries); err != nil {
		return "", err
	}
	name, level := fmt.Sprintf("glovebox_%s_%s.deb", r.version, arch), "-z9"
	if r.quick {
		level = "-z1"
	}
	build := exec.Command("dpkg-deb", "--root-owner-group", "-Zgzip", level, "--build", tree, filepath.Join(r.out, name))
	build.Stderr = os.Stderr
	return name, build.Run()
}

// stage sets every mode itself, so that the package does not depend on the umask.
func stage(tree string, entries []entry) error {
	for _, e := range entries {
		path := filepath.Join(tree, e.name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, e.content, e.mode), os.Chmod(path, e.mode)); err != nil {
			return err
		}
	}
	return filepath.WalkDir(tree, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() {
			return err
		}
		return os.Chmod(path, 0o755)
	})
}
