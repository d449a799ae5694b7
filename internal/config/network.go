package config

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/rootfs/deps"
	"github.com/glovebox/glovebox/internal/spec"
)

// networkSection is [network]; spec.Network documents the fields.
type networkSection struct {
	Upstream       string   `toml:"upstream"`
	Direct         []string `toml:"direct"`
	CAFiles        []string `toml:"ca_files"`
	PlainHTTP      []string `toml:"plain_http"`
	MaxConnections int      `toml:"max_connections"`
	MaxBytes       Size     `toml:"max_bytes"`
}

// indexSection is [index]; spec.Index documents the fields.
type indexSection struct {
	URL string `toml:"url"`
	// PasswordEnv names the variable that holds the password for URL.
	PasswordEnv    string   `toml:"password_env"`
	Installer      string   `toml:"installer"`
	MaxAge         Duration `toml:"max_age"`
	CacheSize      Size     `toml:"cache_size"`
	InstallTimeout Duration `toml:"install_timeout"`
	InstallMemory  Size     `toml:"install_memory"`
	Pinned         []struct {
		URL         string   `toml:"url"`
		PasswordEnv string   `toml:"password_env"`
		Packages    []string `toml:"packages"`
	} `toml:"pinned"`
}

// NetworkSettings returns [network].
func (c *Config) NetworkSettings() spec.Network {
	s := c.Network
	network := spec.Network{Upstream: s.Upstream, Direct: s.Direct, PlainHTTP: s.PlainHTTP, MaxConnections: s.MaxConnections, MaxBytes: int64(s.MaxBytes)}
	for _, file := range s.CAFiles {
		if !filepath.IsAbs(file) { // never the working folder's, which may be someone else's repository
			file = filepath.Join(filepath.Dir(c.Path), file)
		}
		network.CAFiles = append(network.CAFiles, file)
	}
	return network
}

// IndexSettings returns [index], with its password from the environment.
func (c *Config) IndexSettings() spec.Index {
	s := c.Index
	return spec.Index{
		URL: withPassword(s.URL, s.PasswordEnv), Installer: s.Installer, MaxAge: s.MaxAge.Duration, CacheSize: int64(s.CacheSize),
		Timeout: s.InstallTimeout.Duration, Memory: int64(s.InstallMemory),
	}
}

// PinnedIndexes returns each [[index.pinned]].
func (c *Config) PinnedIndexes() (all []spec.PinnedIndex) {
	for _, s := range c.Index.Pinned {
		all = append(all, spec.PinnedIndex{URL: withPassword(s.URL, s.PasswordEnv), Packages: s.Packages})
	}
	return all
}

func withPassword(index, variable string) string {
	address, err := url.Parse(index)
	if err != nil || index == "" || os.Getenv(variable) == "" {
		return index
	}
	address.User = url.UserPassword(address.User.Username(), os.Getenv(variable))
	return address.String()
}

// UseIndex replaces the configured index, whose password the other does not get.
func (c *Config) UseIndex(address string) error {
	c.Index.URL, c.Index.PasswordEnv = address, ""
	return deps.CheckIndex(c.IndexSettings())
}

func (c *Config) checkNetwork() error {
	if err := egress.CheckNetwork(c.NetworkSettings()); err != nil {
		return fmt.Errorf("network: %w", err)
	}
	if err := deps.CheckIndex(c.IndexSettings(), c.PinnedIndexes()...); err != nil {
		return fmt.Errorf("index: %w", err)
	}
	return nil
}
