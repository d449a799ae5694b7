package imagetest

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/glovebox/glovebox/internal/testenv"
)

// OneProgram builds a Go package. It returns a folder that holds only that static program, and the archive of an image that does.
func OneProgram(t testing.TB, pkg string) (folder, archive string) {
	t.Helper()
	program := path.Base(pkg)
	folder, archive = testenv.BuildStatic(t, pkg), filepath.Join(t.TempDir(), program+".tar")
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	tag, err := name.NewTag("glovebox-test:" + program)
	if err := errors.Join(err, os.Chmod(folder, 0o755), os.Chmod(filepath.Join(folder, program), 0o755), files.AddFS(os.DirFS(folder)), files.Close()); err != nil {
		t.Fatal(err)
	}
	if err := tarball.WriteToFile(archive, tag, Image(t, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))); err != nil {
		t.Fatal(err)
	}
	return folder, archive
}
