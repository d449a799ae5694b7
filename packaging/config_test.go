package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"

	"github.com/glovebox/glovebox/internal/config"
)

func TestConfigurationLoadsAsItIsAndUncommented(t *testing.T) {
	t.Setenv("GLOVEBOX_HOME", t.TempDir())
	text, err := os.ReadFile("glovebox.toml")
	if err != nil {
		t.Fatal(err)
	}
	load := func(text []byte) *config.Config {
		file := filepath.Join(t.TempDir(), "glovebox.toml")
		if err := os.WriteFile(file, text, 0o600); err != nil {
			t.Fatal(err)
		}
		loaded, err := config.Load(file)
		if err != nil {
			t.Fatal(err)
		}
		loaded.Path = ""
		return loaded
	}
	defaults, all := load(nil), load(regexp.MustCompile(`(?m)^#([a-z\[])`).ReplaceAll(text, []byte("$1")))
	if shipped := load(text); !reflect.DeepEqual(shipped, defaults) {
		t.Errorf("as it is shipped, it sets something: %+v", shipped)
	}
	shown, _ := all.Profile("standard")
	standard, _ := defaults.Profile("standard")
	if all.Server.PeerURL == "" || all.Kept != defaults.Kept || shown.Policy.Digest() != standard.Policy.Digest() {
		t.Errorf("uncommented, it sets nothing or shows wrong defaults: %+v", all)
	}
}
