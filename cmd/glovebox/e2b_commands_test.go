//go:build linux

package main

import "testing"

const tightProfile = `
[profiles.tight]
timeout = "2s"
memory = "64m"
`

func TestE2BCommands(t *testing.T) { withEachSDK(t, "commands.cjs", quickProbe+tightProfile) }
