//go:build !linux

package docker

import "github.com/glovebox/glovebox/internal/engine"

func localUsage(int, string) func() (engine.Usage, error) { return nil }
