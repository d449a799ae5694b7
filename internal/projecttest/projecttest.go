// Package projecttest serves, on loopback, all that an agent needs for a day's
// work: a git repository, a pip index and an npm registry.
//
// The repository needs the pip package shout and the npm package banner, each of
// which also has a command of its name. Its test ("python3 -m unittest") fails until
// "goodbye" in greeting.py is "hello". "npm start" prints "listening on 3000", serves
// the page "<h1>** project **</h1>", and answers a WebSocket's "hi" with "** hi **".
package projecttest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/cgi" //nolint:gosec // The flaw that it warns of was fixed in Go 1.6.3.
	"net/http/httptest"
	"os"
	"os/exec" //nolint:depguard // It runs git on the tests' own files.
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
	"github.com/glovebox/glovebox/internal/testenv"
)

//go:embed testdata
var testdata embed.FS

// Project says where the servers are.
type Project struct {
	// GitURL is what to clone. It makes the folder "project".
	GitURL string
	// Allow has the rules that reach the servers.
	Allow []string
	// Env points pip, uv and npm at them.
	Env map[string]string
}

// Serve starts the servers, which end with the test.
func Serve(t testing.TB) Project {
	t.Helper()
	index, err := localindex.Start(localindex.Wheel("shout", "1.0", map[string]string{
		"shout.py":                             string(read(t, "shout.py")),
		"shout-1.0.dist-info/entry_points.txt": "[console_scripts]\nshout = shout:main\n",
	}))
	check(t, err)
	t.Cleanup(index.Close)
	git, npm := httptest.NewServer(repository(t)), httptest.NewServer(registry(t))
	t.Cleanup(git.Close)
	t.Cleanup(npm.Close)
	p := Project{GitURL: git.URL + "/project.git", Env: map[string]string{
		"PIP_INDEX_URL": index.URL, "UV_DEFAULT_INDEX": index.URL, "NPM_CONFIG_REGISTRY": npm.URL,
	}}
	for _, url := range []string{git.URL, npm.URL, index.URL, index.FilesURL} {
		p.Allow = append(p.Allow, strings.Split(url, "/")[2])
	}
	return p
}

// Profile returns the start of a profile's table in glovebox.toml. More of its keys can follow.
func (p Project) Profile(name string) string {
	return fmt.Sprintf("[profiles.%s]\nallow = [\"%s\"]\n", name, strings.Join(p.Allow, `", "`))
}

func repository(t testing.TB) http.Handler {
	git, err := exec.LookPath("git")
	if err != nil {
		testenv.Missing(t, "git is not installed")
	}
	root := t.TempDir()
	folder := filepath.Join(root, "project.git")
	files, err := fs.Sub(testdata, "testdata/project")
	check(t, errors.Join(err, os.CopyFS(folder, files)))
	env := []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + root, "GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}
	for _, arguments := range []string{"init -b main", "add .", "-c user.name=Test -c user.email=test@example.com commit -m Start"} {
		cmd := exec.CommandContext(t.Context(), git, strings.Fields(arguments)...)
		cmd.Dir, cmd.Env = folder, env
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", arguments, err, output)
		}
	}
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env}
}

func registry(t testing.TB) http.Handler {
	files := fstest.MapFS{}
	for _, name := range []string{"package.json", "lib/banner.js", "lib/command.js"} {
		files["package/"+name] = &fstest.MapFile{Data: read(t, "banner/"+name), Mode: 0o755}
	}
	var tarball bytes.Buffer
	compressed := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(compressed)
	check(t, errors.Join(archive.AddFS(files), archive.Close(), compressed.Close()))
	sum := sha512.Sum512(tarball.Bytes())

	const tarballPath = "/banner/-/banner-1.0.0.tgz"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+tarballPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(tarball.Bytes()) })
	mux.HandleFunc("GET /banner", func(w http.ResponseWriter, r *http.Request) {
		version := map[string]any{"dist": map[string]string{
			"tarball": "http://" + r.Host + tarballPath, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:]),
		}}
		_ = json.Unmarshal(files["package/package.json"].Data, &version) // npm would complain
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{
			"name": "banner", "dist-tags": map[string]string{"latest": "1.0.0"}, "versions": map[string]any{"1.0.0": version},
		})
	})
	return mux
}

func read(t testing.TB, name string) []byte {
	content, err := testdata.ReadFile("testdata/" + name)
	check(t, err)
	return content
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
