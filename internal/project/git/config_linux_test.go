package git_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/project/git"
)

// newHome makes a home folder with files, and a repository at work/app in it.
func newHome(t *testing.T, files map[string]string) (home string, repo git.Repository) {
	home = t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": "", "GIT_CONFIG_GLOBAL": "", "GIT_CONFIG_NOSYSTEM": "1"} {
		t.Setenv(name, value)
	}
	sh(t, home, "mkdir -p .config/git; git init -q -b main work/app; git -C work/app remote add origin https://example.com/acme/app")
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return home, git.Find(home + "/work/app")
}

func TestTheUsersNameIsTheOneThatGitFinds(t *testing.T) {
	const named, other = "[user]\nname = A\n", "\npath = other\n"
	for _, config := range []string{
		"[user] name = A B", "[color.ui]\nx = y\n" + named, "[a \"\"]\nb\n" + named, "[a \"C:\\work\"]\n" + named, "# J\xfcrgen\n[user]\nname = J\xfcrgen",
		"\uFEFF[USER]\r\nName = \" A;\\\r\n B\" C\\t\\\\ # D\r\n", "[user]\nname = A \\\n  B  ", named + "[user.x]\nname = B\n[user \"\"]\nname = C",
		named + "[include]" + other, "[include]" + other + named, "[include]\npath = ~/.config/git/nested", named + "[include]\npath = missing",
		named + `[includeIf "gitdir:~/work/"]` + other, named + `[includeIf "gitdir:~/play/"]` + other, named + `[includeIf "gitdir:app/.git"]` + other,
		named + `[includeIf "gitdir:./work/"]` + other, named + `[includeIf "gitdir:WORK/"]` + other, named + `[includeIf "gitdir/i:WORK/"]` + other,
		named + `[includeIf "onbranch:ma*"]` + other, named + `[includeIf "onbranch:topic/"]` + other, named + `[includeIf "unknown:x"]` + other,
		named + `[includeIf "hasconfig:remote.*.url:https://example.com/**"]` + other, named + `[includeIf "hasconfig:remote.*.url:https://example.org/**"]` + other,
	} {
		home, repo := newHome(t, map[string]string{".gitconfig": config, "other": "[user]\nname = Other", ".config/git/nested": "[include]\npath = ../../other"})
		inside, _ := repo.UserFiles()
		if err := os.WriteFile(home+"/inside", []byte(inside), 0o644); err != nil {
			t.Fatal(err)
		}
		if names := strings.Split(sh(t, repo.Top, "git config -f ../../inside user.name || echo; HOME="+home+" git config user.name"), "\n"); names[0] != names[1] {
			t.Errorf("with %q, the name is %q inside and %q outside", config, names[0], names[1])
		}
	}
}

func TestGitConfigGlobalReplacesBothOfTheUsersFiles(t *testing.T) {
	_, repo := newHome(t, map[string]string{".gitconfig": "[user]\nname = A", ".config/git/config": "[user]\nemail = a@example.com"})
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	if config, _ := repo.UserFiles(); config != "" {
		t.Errorf("got %q", config)
	}
}

func TestObeysFollowsEveryInclude(t *testing.T) {
	home, repo := newHome(t, map[string]string{
		".gitconfig":           "[includeIf \"onbranch:later\"]\npath = work/app/mine",
		"work/app/mine":        "[core] fsmonitor = tools/watch\n[include]\npath = mine\npath = mine\npath = pipe",
		"work/app/.git/config": "[branch.main]\nremote = origin\n[include]\npath = ../shared",
		"work/app/shared":      "[core]\nhooksPath = :(optional)checks\n[diff \"x\"]\ntextconv = sh 'show.sh' src",
	})
	sh(t, repo.Top, "mkfifo pipe; touch show.sh; mkdir src")
	var got []string
	for _, name := range repo.Obeys() {
		got = append(got, strings.TrimPrefix(filepath.Clean(name), repo.Top+"/"))
	}
	for _, want := range []string{home + "/.gitconfig", ".git/hooks", "mine", "tools/watch", "pipe", "shared", "checks", "show.sh"} {
		if !slices.Contains(got, want) || slices.Contains(got, "src") {
			t.Errorf("%s is missing from %q, or src is there", want, got)
		}
	}
}

func TestObeysFindsAScriptHoweverItsCommandNamesIt(t *testing.T) {
	for command, want := range map[string]string{
		`'my tools/s'`: "my tools/s", `\"$(git rev-parse --show-toplevel)\"/s`: "s", `sh $PWD/s`: "s", `node --require=./s x`: "s", `sh ./a=b`: "a=b",
	} {
		_, repo := newHome(t, map[string]string{"work/app/.git/config": "[core]\nhooksPath =\nfsmonitor = " + command})
		sh(t, repo.Top, "mkdir 'my tools'; touch s 'my tools/s'")
		got := repo.Obeys()
		for i := range got {
			got[i] = filepath.Clean(got[i])
		}
		if !slices.Contains(got, repo.Top+"/"+want) || slices.Contains(got, repo.Top) {
			t.Errorf("for %s: %q", command, got)
		}
	}
}

func TestTheUsersSettingsMayNameALinkedFolderOrAFileOfTheProject(t *testing.T) {
	home, repo := newHome(t, map[string]string{
		".gitconfig": "[includeIf \"gitdir:~/linked/\"]\npath = other", "other": "[core]\nexcludesFile = mine", "work/app/mine": "*.log",
	})
	sh(t, home, "ln -s work linked")
	if _, ignore := repo.UserFiles(); ignore != "*.log" {
		t.Errorf("git inside ignores %q", ignore)
	}
	sh(t, repo.Top, "ln -sf ../../other mine")
	if _, ignore := repo.UserFiles(); ignore != "" {
		t.Errorf("a link in the project brought in %q", ignore)
	}
}

func TestCredentialsInOtherSpellingsAreTakenOutToo(t *testing.T) {
	for config, want := range map[string]string{
		"[http] extraHeader = canary\n":                                "[http]\n",
		"[credential]\nhelper = !echo password=canary\nhelper = store": "[credential]\n\nhelper = store",
		"[imap]\n\tpass = canary\n":                                    "[imap]\n\n",
		"[github]\n\toauth-token = canary\n":                           "[github]\n\n",
		"[remote \"o\"]\nproxy = socks5h://me:canary@host":             "[remote \"o\"]\nproxy = socks5h://host",
		"[lfs]\nurl = https://me@example.com:canary@host/":             "[lfs]\nurl = https://host/",
		"[lfs]\nurl = ssh://git@host/token":                            "[lfs]\nurl = ssh://git@host/token",
	} {
		if got := string(git.WithoutCredentials([]byte(config))); got != want {
			t.Errorf("%q becomes %q", config, got)
		}
	}
}

func TestUnusualPatternsAgreeWithGit(t *testing.T) {
	dir := t.TempDir()
	files := strings.Split(sh(t, dir, `git init -q; mkdir -p d/e; touch a 1 B ] - '[' 'a\' 'a ' a1 d/a d/e/a d/e/ba; git ls-files -zo`), "\x00")
	files = files[:len(files)-1]
	for _, pattern := range []string{
		"[[:digit:]]", "a[[:digit:]]", "[![:alpha:]]", "[[:upper:][:punct:]]", "[^a]", "[]a]", "[!]a]", "[a-]", "[-a]", `[\]]`, "[", `\[`, `a\`, `a\\ `, `a\ `,
		"d/***/a", "***/a", "d/**a", "d/**/", "**/", "d[!x]a", "/d?a", "/d[!x]a",
	} {
		if err := os.WriteFile(dir+"/.git/info/exclude", []byte(pattern), 0o644); err != nil {
			t.Fatal(err)
		}
		ignored := strings.Split(sh(t, dir, "git ls-files -zoi --exclude-standard"), "\x00")
		ignores := git.NewIgnores([]byte(pattern), func(string) []byte { return nil })
		for _, file := range files {
			if got := ignores.Ignored(file, false) != ""; got != slices.Contains(ignored, file) {
				t.Errorf("with %q, %q is ignored: %v", pattern, file, got)
			}
		}
	}
}

func FuzzConfigAndPatterns(f *testing.F) {
	for _, seed := range []string{"[extensions]\nobjectFormat = sha256\nworktreeConfig", `[a "\`, `[a] b = "\`, "[", "=", "[[:alpha", "[!", "[[:alpha:]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if format := git.Format(text); git.Format([]byte(format)) != format || strings.Count(format, "\n") > 5 {
			t.Errorf("the format is %q", format)
		}
		git.NewIgnores(text, func(string) []byte { return nil }).Ignored("a/b", false)
	})
}
