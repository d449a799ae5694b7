// Package config reads the operator's glovebox.toml.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const fileName = "glovebox.toml"

// Config is the file's content. Each section has a file of its own in this package.
type Config struct {
	// Home is the folder of all state.
	Home string `toml:"-"`
	// Path is the file that was read, if there was one.
	Path string `toml:"-"`
	// fixed has the sections that no reload changes, as the file had them.
	fixed map[string]any

	Profiles  map[string]profileSection `toml:"profiles"`
	Network   networkSection            `toml:"network"`
	Index     indexSection              `toml:"index"`
	MicroVM   microVMSection            `toml:"microvm"`
	Server    Server                    `toml:"server"`
	Kept      Kept                      `toml:"kept"`
	Quotas    quotaSection              `toml:"quota"`
	Record    Record                    `toml:"record"`
	Approvals Approvals                 `toml:"approvals"`
	Telemetry Telemetry                 `toml:"telemetry"`
	Model     Model                     `toml:"model"`
}

// Load reads the file at path or, with none given, the first of those in
// GLOVEBOX_HOME and /etc/glovebox. It never looks in the working folder, which
// may be someone else's repository.
func Load(path string) (*Config, error) {
	home, err := findHome()
	if err != nil {
		return nil, err
	}
	c := &Config{Home: home, Server: defaultServer(), Kept: DefaultKept(), Record: defaultRecord()}
	candidates := []string{filepath.Join(home, fileName)}
	if path != "" {
		candidates = []string{path}
	} else if runtime.GOOS != "windows" { // where any user may make \etc
		candidates = append(candidates, "/etc/glovebox/"+fileName)
	}
	for _, file := range candidates {
		text, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) && path == "" {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read the configuration: %w", err)
		}
		c.Path = file
		if err := c.parse(text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		break
	}
	server := c.Server
	server.MaxBody = 0
	c.fixed = map[string]any{
		"network": c.Network, "index": c.Index, "microvm": c.MicroVM, "server": server, "kept": c.Kept, "record": c.Record, "approvals": c.Approvals, "telemetry": c.Telemetry, "model": c.Model,
	}
	return c, nil
}

// Reload is Load again. A file that has gone is an error, since the defaults may allow what it did not.
func (c *Config) Reload() (*Config, error) { return Load(c.Path) }

// NeedsRestart names the sections that differ from those which a server started with, and that it cannot take up while it runs.
func (c *Config) NeedsRestart(started *Config) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.fixed)), func(name string) bool { return reflect.DeepEqual(c.fixed[name], started.fixed[name]) })
}

func findHome() (string, error) {
	if home := os.Getenv("GLOVEBOX_HOME"); home != "" {
		return filepath.Abs(home)
	}
	var data string
	var err error
	switch runtime.GOOS {
	case "windows":
		data, err = os.UserCacheDir() // the local application data
	case "darwin":
		data, err = os.UserConfigDir()
	default:
		if data = os.Getenv("XDG_DATA_HOME"); !filepath.IsAbs(data) {
			data, err = os.UserHomeDir()
			data = filepath.Join(data, ".local", "share")
		}
	}
	if err != nil {
		return "", fmt.Errorf("find a folder for Glovebox's state: %w; set GLOVEBOX_HOME", err)
	}
	return filepath.Join(data, "glovebox"), nil
}

func (c *Config) parse(text []byte) error {
	if bytes.IndexByte(text, 0) >= 0 {
		return errors.New("holds NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(c)
	if document := map[string]any{}; err != nil && toml.Unmarshal(text, &document) == nil {
		if mistake := wrongType("", document, reflect.TypeFor[Config]()); mistake != nil {
			return mistake
		}
	}
	var unknown *toml.StrictMissingError
	var malformed *toml.DecodeError
	switch {
	case errors.As(err, &unknown):
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: unknown key %s", line, strings.Join(unknown.Errors[0].Key(), "."))
	case errors.As(err, &malformed):
		line, column := malformed.Position()
		return fmt.Errorf("line %d, column %d: %s", line, column, strings.TrimPrefix(err.Error(), "toml: "))
	}
	return cmp.Or(err, c.checkProfiles(), c.checkNetwork(), c.MicroVM.check(), c.Server.Check(), c.Kept.check(), c.Quotas.check())
}
