package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
)

func dockerSave(t *testing.T, images ...v1.Image) []byte {
	tagged := map[name.Reference]v1.Image{}
	for _, img := range images {
		tagged[must(name.NewTag("app:"+must(img.Digest()).Hex))] = img
	}
	var archive bytes.Buffer
	if err := tarball.MultiRefWrite(tagged, &archive); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func packed(t *testing.T, dir string) []byte {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	if err := errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close()); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

func saveAs(t *testing.T, name string, content []byte) string {
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestEveryKindOfArchiveGivesTheSameImage(t *testing.T) {
	want := versioned(t, runtime.GOARCH)
	plain := dockerSave(t, want)
	var gzipped, exported bytes.Buffer
	compressor := gzip.NewWriter(&gzipped)
	must(compressor.Write(plain))
	compressor.Close()
	folder := string(must(ocilayout.Write(t.TempDir(), platforms(t))))
	if err := newStore(t).Export(t.Context(), must(Parse(folder)), "copy:1", &exported); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{
		saveAs(t, "my imagé.tar", plain),
		saveAs(t, "image.tar.gz", gzipped.Bytes()),
		saveAs(t, "misnamed.tar", must(zstd.NewWriter(nil)).EncodeAll(plain, nil)),
		saveAs(t, "image.oci", packed(t, folder)),
		saveAs(t, "exported.tar", exported.Bytes()),
		folder,
	} {
		img, err := newStore(t).Get(t.Context(), file)
		if err != nil || version(img) != runtime.GOARCH || img.Name != filepath.Base(file)+"@"+must(want.ConfigName()).String() {
			t.Errorf("%s: %+v, %v", file, img, err)
		}
	}
}

func TestReplacedArchiveIsLoadedAgain(t *testing.T) {
	store := newStore(t)
	file := saveAs(t, "image.tar", dockerSave(t, versioned(t, "old")))
	must(store.Get(t.Context(), file))
	bigger := imagetest.Image(t, imagetest.Layer(t, "a=1"), imagetest.Layer(t, "usr/version=new"))
	if err := os.WriteFile(file, dockerSave(t, bigger), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := version(must(store.Get(t.Context(), file))); got != "new" {
		t.Errorf("version %q", got)
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	store := newStore(t)
	good := dockerSave(t, versioned(t, "1"))
	linked := t.TempDir()
	if err := os.Symlink(saveAs(t, "private", []byte("[]")), filepath.Join(linked, "manifest.json")); err != nil {
		t.Fatal(err)
	}
	for words, file := range map[string]string{
		"does not exist":   filepath.Join(t.TempDir(), "absent.tar"),
		"neither manifest": saveAs(t, "empty.tar", nil),
		"read the archive": saveAs(t, "text.tar", bytes.Repeat([]byte("text\n"), 200)),
		"unexpected EOF":   saveAs(t, "cut.tar", good[:600]),
		"corrupt":          saveAs(t, "edited.tar", bytes.Replace(good, []byte("FROM_IMAGE=yes"), []byte("FROM_IMAGE=no!"), 1)),
		"2 images":         saveAs(t, "two.tar", dockerSave(t, versioned(t, "1"), versioned(t, "2"))),
		"escapes":          saveAs(t, "linked.tar", packed(t, linked)),
	} {
		_, err := store.Get(t.Context(), file)
		wantRefusal(t, err, words)
	}
	if folders(store, "trees")+folders(store, "work") != 0 {
		t.Error("something was left")
	}
}
