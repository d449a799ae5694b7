package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Model is the [model] section: the server that ask and workflows call.
type Model struct {
	URL string `toml:"url"`
	Key string `toml:"key"`
	// Name overrides the model of every workflow file. NameFrom says where it was set.
	Name     string `toml:"name"`
	NameFrom string `toml:"-"`
	// Timeout bounds one reply. Default two minutes.
	Timeout Duration `toml:"timeout"`
	// Retries follow a 429, a 5xx or a broken connection. Default 3.
	Retries *uint8 `toml:"retries"`
	// MaxTurns is the most that a workflow file may ask for. Default 100.
	MaxTurns uint16 `toml:"max_turns"`
}

// Settled returns the section with the environment and the defaults applied.
func (m Model) Settled() (Model, error) {
	env := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	if url := env("GLOVEBOX_MODEL_URL"); url != "" && url != m.URL {
		if m.URL != "" {
			m.Key = "" // it was given for another server
		}
		m.URL = url
	}
	if m.NameFrom = "name under [model]"; env("GLOVEBOX_MODEL") != "" {
		m.Name, m.NameFrom = env("GLOVEBOX_MODEL"), "GLOVEBOX_MODEL"
	}
	m.Key, m.Retries, m.MaxTurns = cmp.Or(env("GLOVEBOX_MODEL_KEY"), m.Key), cmp.Or(m.Retries, new(uint8(3))), cmp.Or(m.MaxTurns, 100)
	if strings.ContainsAny(m.Key, "\r\n") {
		return m, errors.New("the model's key has a line break in it")
	}
	if timeout := env("GLOVEBOX_MODEL_TIMEOUT"); timeout != "" {
		if err := m.Timeout.UnmarshalText([]byte(timeout)); err != nil {
			return m, fmt.Errorf("GLOVEBOX_MODEL_TIMEOUT: %w", err)
		}
	}
	return m, nil
}
