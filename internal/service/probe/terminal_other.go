//go:build !linux

package probe

import "errors"

// openTerminal has no use here: a sandbox runs on another kernel, which has none of this host's terminals.
func openTerminal(string) (*canaryTerminal, error) { return nil, errors.ErrUnsupported }
