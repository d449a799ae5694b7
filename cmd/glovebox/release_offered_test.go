//go:build linux

package main

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// releaseData holds what the release wrote and offered. Its README says what each file is.
const releaseData = "testdata/release/"

func releaseFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(releaseData + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return value
}

// stillOffered fails the test for each thing in a file of offered/ that the current description lacks.
func stillOffered(t *testing.T, name string, current map[string]any) {
	t.Helper()
	for _, loss := range losses(decode[map[string]any](t, releaseFile(t, "offered/"+name)), current) {
		t.Error(loss)
	}
}

// newReleaseSite returns a site with the release's configuration and an empty store.
func newReleaseSite(t *testing.T) *site {
	return newSite(t, store.Options{Home: t.TempDir()}, releaseFile(t, "store/glovebox.toml"))
}

func TestReleasedGoAPIIsStillOffered(t *testing.T) { stillOffered(t, "go.json", describeGoAPI()) }

// A changed digest would void the approvals that wait across an upgrade, and cut runs off from their probes.
func TestReleasedPoliciesKeepTheirDigests(t *testing.T) {
	t.Setenv("GLOVEBOX_HOME", t.TempDir())
	t.Setenv("RELEASE_SECRET", "unused")
	t.Setenv("RELEASE_SECRET_PLAIN", "unused")
	loaded, err := config.Load(releaseData + "store/glovebox.toml")
	if err != nil {
		t.Fatal(err)
	}
	digests := map[string]any{}
	for _, name := range loaded.ProfileNames() {
		profile, err := loaded.Profile(name)
		if err != nil {
			t.Fatal(err)
		}
		digests[name] = profile.Policy.Digest()
	}
	stillOffered(t, "digests.json", digests)
}

func TestReleasedRoutesAreStillOffered(t *testing.T) {
	t.Parallel()
	srv := newReleaseSite(t).serve()
	stillOffered(t, "openapi.json", apitest.JSON[map[string]any](srv.Client, http.StatusOK, "GET /openapi.json", ""))
}

func TestReleasedMCPToolsAreStillOffered(t *testing.T) {
	t.Parallel()
	s, profiles := newReleaseSite(t), map[string]any{}
	for _, profile := range []string{"standard", "reviewed"} { // a profile that needs approval has other tools
		tools := map[string]any{}
		for tool, err := range connect(t, &sdk.CommandTransport{Command: s.command("mcp", "--profile", profile)}).Tools(t.Context(), nil) {
			s.must(err)
			tools[tool.Name] = map[string]any{"inputSchema": tool.InputSchema}
		}
		profiles[profile] = tools
	}
	stillOffered(t, "mcp.json", profiles)
}

func TestReleasedPythonClientIsStillOffered(t *testing.T) {
	t.Parallel()
	s := &site{t: t, env: []string{"PYTHONPATH=../../clients/python/src"}}
	stillOffered(t, "python.json", decode[map[string]any](t, s.program(python, "-B", releaseData+"python_api.py")))
}

type releasedFlag struct{ Shorthand, Type, Default string }

// flagSamples has, for each type of flag, a value that a narrower type would refuse.
var flagSamples = map[string]string{
	"bool": "true", "int": "-70000", "uint16": "65535", "float64": "0.5", "duration": "1h30m", "size": "2g",
	"string": `a"b`, "stringArray": `a"b`, "stringSlice": "a,b",
}

func TestReleasedCommandsAndFlagsAreStillOffered(t *testing.T) {
	t.Parallel()
	s := newReleaseSite(t)
	for command, flags := range decode[map[string]map[string]releasedFlag](t, releaseFile(t, "offered/commands.json")) {
		t.Run(command, func(t *testing.T) {
			checkCommand(&site{t: t, home: s.home, env: s.env}, command, flags)
		})
	}
}

func checkCommand(s *site, command string, flags map[string]releasedFlag) {
	words := strings.Fields(command)[1:]
	var samples []string
	for name, flag := range flags {
		samples = append(samples, "--"+name+"="+flagSamples[flag.Type])
	}
	// With --help the flags are parsed, so an unknown flag or a refused value fails, and nothing is done.
	help := s.run(slices.Concat(words, samples, []string{"--help"})...)
	if !regexp.MustCompile(`(?m)^Usage:\n  ` + command + `( |$)`).MatchString(help) {
		s.t.Fatalf("the command has gone; its help is\n%s", help)
	}
	// The help does not say which flags can be repeated, but only those are completed a second time.
	var completions string
	if len(flags) > 0 {
		completions = "\n" + s.run(slices.Concat([]string{"__complete"}, words, samples, []string{"--"})...)
	}
	for name, want := range flags {
		line := regexp.MustCompile(`(?m)^ +(?:-(\w), )?--` + name + `( \S.*?)?  +.*?(?: \(default "?([^:]\S*?)"?\))?$`).FindStringSubmatch(help)
		if line == nil {
			s.t.Errorf("--%s is not in the help", name)
			continue
		}
		if want.Shorthand != "" && line[1] != want.Shorthand {
			s.t.Errorf("--%s has lost its shorthand -%s", name, want.Shorthand)
		}
		if takesValue := line[2] != ""; takesValue == (want.Type == "bool") {
			s.t.Errorf("--%s had the type %s, and its help is %q", name, want.Type, line[0])
		}
		if slices.Contains([]string{"false", "0", "0s", "[]"}, want.Default) {
			want.Default = "" // the help leaves a zero out
		}
		if line[3] != want.Default {
			s.t.Errorf("--%s had the default %q, and has %q", name, want.Default, line[3])
		}
		if repeatable := want.Type == "stringArray" || want.Type == "stringSlice"; repeatable && !strings.Contains(completions, "\n--"+name+"\t") {
			s.t.Errorf("--%s can no longer be repeated", name)
		}
	}
}
