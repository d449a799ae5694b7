package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

func loadText(t *testing.T, text string) (*Config, error) {
	home := t.TempDir()
	t.Setenv("GLOVEBOX_HOME", home)
	if err := os.WriteFile(filepath.Join(home, fileName), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("")
}

func TestProfilesInheritOnlyWhatTheyName(t *testing.T) {
	const text = "[profiles.plain]\nmemory = \"1g\"\ncpus = 2\n\n[profiles.child]\nextends = \"strict\"\ntimeout = \"3s\"\nallow = [\"example.com\"]\nrequire_approval = true\n"
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
		c, err := loadText(t, saved)
		if err != nil {
			t.Fatal(err)
		}
		plain, _ := c.Profile("plain")
		if p := plain.Policy; p.Limits.Memory != 1<<30 || p.Limits.CPUs != 2 || p.Limits.Timeout != time.Minute || p.Install || p.Allow != nil {
			t.Errorf("plain: %+v", p)
		}
		child, _ := c.Profile("child")
		want := spec.Strict().Limits
		want.Timeout = 3 * time.Second
		if child.Policy.Limits != want || !child.RequireApproval || !slices.Equal(child.Policy.Allow, []string{"example.com"}) {
			t.Errorf("child: %+v", child)
		}
	}
}

func TestMistakesAreNamedAtLoad(t *testing.T) {
	for text, want := range map[string]string{
		"[profiles.a]\nmemory = \"lots\"":   "not a size",
		"[profiles.a]\ntimeout = 10":        "not a duration",
		"[profiles.a]\npids = 0":            "profiles.a: limits.processes",
		"[profiles.a]\nextends = \"a\"":     "extends itself",
		"[profiles.a]\nextends = \"b\"":     `no profile "b"`,
		"[profiles.a]\nengine = \"none\"":   "profiles.a: engine",
		"[profiles.a]\nsecrets = [\"KEY\"]": "NAME@HOST",
		"\nsandbox = false":                 "line 2: unknown key sandbox",
		"[server]\npool = \"4\"":            "server.pool must be a whole number, without quotes",
		"[server]\nlisten = 8750":           "server.listen must be text in quotes",
		"[server]\nmax_body = true":         `server.max_body: "true" is not a size`,
		"[[server]]":                        "server must be a table, under [server]",
		"[profiles]\na = 1":                 "profiles.a must be a table, under [profiles.a]",
		"[profiles.a]\nallow = \"x\"":       "profiles.a.allow must be a list",
		"[profiles.a]\nallow = [1]":         "each item of profiles.a.allow must be text in quotes",
		"[profiles.a]\ncpus = \"2\"":        "profiles.a.cpus must be a number",
		"[profiles.a]\ninstall = [true]":    "profiles.a.install must be true or false",
		"[profiles.a]\ntimeout = [1]":       `profiles.a.timeout: "[1]" is not a duration`,
		"[[index.pinned]]\nurl = 1":         "index.pinned.url must be text",
		"[index]\npinned = 1":               "under [[index.pinned]]",
		"[model]\nretries = 300":            "model.retries must be a whole number from 0 to 255",
		"[quota]\nsandboxes = 1.5":          "quota.sandboxes must be a whole number",
		"[quota.tokens.ci]\nsandboxes = -1": "cannot be negative",
		"\xff\xfe[\x00":                     "save it as UTF-8",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
