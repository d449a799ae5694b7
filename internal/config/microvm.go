package config

import (
	"fmt"
	"path/filepath"

	"github.com/glovebox/glovebox/internal/spec"
)

// microVMSection is [microvm].
type microVMSection struct {
	Kernel  string `toml:"kernel"`
	Emulate bool   `toml:"emulate"`
}

func (s microVMSection) check() error {
	if s.Kernel != "" && !filepath.IsAbs(s.Kernel) {
		return fmt.Errorf("microvm.kernel: %.200q must be an absolute path", s.Kernel)
	}
	return nil
}

// MicroVMSettings are those of the microvm engine.
func (c *Config) MicroVMSettings() spec.MicroVMSettings { return spec.MicroVMSettings(c.MicroVM) }
