package git_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/project/git"
	"github.com/glovebox/glovebox/internal/testenv"
)

func sh(t testing.TB, dir, script string) string {
	t.Helper()
	testenv.Program(t, "git")
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return string(said)
}

func TestIgnoresAgreeWithGit(t *testing.T) {
	dir := t.TempDir()
	files := strings.Fields(sh(t, dir, `git init -q; for folder in . a b a/b a/a/b b/a.x; do mkdir -p $folder; touch $folder/c $folder/d.x "$folder/{c,d}" "$folder/#" "$folder/!"; done
		git ls-files -o`))
	pieces := []string{"a", "b", "c", "*", "*.x", "?", "[!a]", "[a-c]", "**", "**", "d.*", "{c,d}", `\#`, `\!`}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 200 {
		texts := map[string]string{}
		for _, name := range []string{".gitignore", "a/.gitignore"} {
			for range random.IntN(4) {
				texts[name] += pick("", "", "", "!") + pick("", "", "/") + pick("", "", pick(pieces...)+"/") + pick(pieces...) + pick("", "", "/", "  ") + pick("\n", "\r\n", "\n\n")
			}
			if err := os.WriteFile(filepath.Join(dir, name), []byte(texts[name]), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		ignored := strings.Fields(sh(t, dir, "git ls-files -o -i --exclude-standard"))
		ignores := git.NewIgnores(nil, func(name string) []byte { return []byte(texts[name]) })
		for _, file := range files {
			if got := ignores.Ignored(file, false) != ""; got != slices.Contains(ignored, file) {
				t.Fatalf("with %q, %s is ignored: %v", texts, file, got)
			}
		}
	}
}

func sampleIndex(t testing.TB, dir, hash string, version int) []byte {
	sh(t, dir, fmt.Sprintf(`git init -q --object-format=%s; mkdir -p d/e; long=d/e/$(printf %%0200d 0); touch a $long ${long}1 "d/sp ace" later; ln -s a link; chmod +x a
		git add a d link; git write-tree; git add -N later; git update-index --index-version %d`, hash, version))
	content, err := os.ReadFile(filepath.Join(dir, ".git", "index"))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestGitReadsAnIndexThatWeHaveRewritten(t *testing.T) {
	for _, hash := range []string{"sha1", "sha256"} {
		for _, version := range []int{3, 4} {
			dir := t.TempDir()
			content := sampleIndex(t, dir, hash, version)
			const show = "git fsck --no-dangling 2>&1 | grep -v notice || true; git ls-files -sv; git status --short"
			want := sh(t, dir, show)
			index, err := git.ParseIndex(content)
			if err != nil {
				t.Fatalf("%s, version %d: %v", hash, version, err)
			}
			if tracked := git.TrackedAmong(string(content), []string{"b", "d/sp ace", "zz"}); tracked["b"] || !tracked["d/sp ace"] || tracked["zz"] {
				t.Errorf("%s, version %d: tracked are %v", hash, version, tracked)
			}
			index.Distrust(nil, time.Now())
			if err := os.WriteFile(filepath.Join(dir, ".git", "index"), index.Bytes(), 0o644); err != nil || sh(t, dir, show) != want {
				t.Errorf("%s, version %d: %v; git says:\n%s\nand said:\n%s", hash, version, err, sh(t, dir, show), want)
			}
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(sampleIndex(f, f.TempDir(), "sha1", 3))
	f.Add(sampleIndex(f, f.TempDir(), "sha256", 4))
	f.Fuzz(func(t *testing.T, content []byte) {
		index, err := git.ParseIndex(content)
		if err != nil {
			return
		}
		index.Distrust(index, time.Now())
		if again, err := git.ParseIndex(index.Bytes()); err != nil || again.Staged() != index.Staged() {
			t.Errorf("it does not read back: %v", err)
		}
	})
}

func TestCredentialsAreTakenOutOfAConfiguration(t *testing.T) {
	const config = "[remote \"o\"]\r\n\turl = https://me:canary@example.com/a@b\r\n\tpushurl = git@example.com:x\r\n[http]\r\n\tExtraHeader = AUTHORIZATION: canary\r\n[user]\r\n\tname = \"A B\"\r\n"
	cleaned := git.WithoutCredentials([]byte("\uFEFF" + config))
	if text := string(cleaned); strings.Contains(text, "canary") || !strings.Contains(text, "https://example.com/a@b") || !strings.Contains(text, "git@example.com:x") || !strings.Contains(text, `name = "A B"`) {
		t.Errorf("got %q", cleaned)
	}
}
