package main

import (
	"archive/zip"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
)

func TestArchivesHoldTheProgramAndItsFiles(t *testing.T) {
	r := &release{version: "1.2.3", out: t.TempDir(), work: t.TempDir()}
	pack := func(system string) string {
		// A binary that is there already is not built again.
		if err := os.WriteFile(filepath.Join(r.work, system+"-arm64"), []byte("#!/bin/sh\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		name, err := r.archive(system, "arm64", map[string][]byte{"docs/run.md": []byte("text")})
		if err != nil {
			t.Fatal(err)
		}
		return filepath.Join(r.out, name)
	}

	zipped, err := zip.OpenReader(pack("windows"))
	if err != nil {
		t.Fatal(err)
	}
	defer zipped.Close()
	if program, err := fs.ReadFile(zipped, "glovebox_1.2.3_windows_arm64/glovebox.exe"); err != nil || string(program) != "#!/bin/sh\n" {
		t.Errorf("the zip holds %q, %v", program, err)
	}

	if said, err := exec.Command(testenv.Program(t, "tar"), "-xzf", pack("linux"), "-C", r.out).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, said)
	}
	top := filepath.Join(r.out, "glovebox_1.2.3_linux_arm64")
	if text, _ := os.ReadFile(filepath.Join(top, "docs/run.md")); string(text) != "text" || exec.Command(filepath.Join(top, "glovebox")).Run() != nil {
		t.Errorf("the tarball's program does not run, or its manual is %q", text)
	}
}

func TestPackagesHoldWhatTheReadmeNames(t *testing.T) {
	t.Chdir("..")
	files := map[string][]byte{}
	if err := addManual(files); err != nil {
		t.Fatal(err)
	}
	named := regexp.MustCompile(`\b(docs|examples)/[\w/-]+\.\w+`).FindAllString(string(files["README.md"]), -1)
	for _, name := range append(named, "README.md", "glovebox.toml") {
		if files[name] == nil {
			t.Errorf("%s is left out", name)
		}
	}
}
