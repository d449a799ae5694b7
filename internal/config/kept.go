package config

import (
	"errors"
	"time"
)

// Kept is [kept], which bounds kept sandboxes.
type Kept struct {
	// A sandbox ends after Idle without a call, and at MaxAge whatever it is doing.
	Idle   Duration `toml:"idle"`
	MaxAge Duration `toml:"max_age"`
	// PerToken is how many one token may have in one process. Zero turns them off.
	PerToken int `toml:"per_token"`
}

func defaultKept() Kept {
	return Kept{Idle: Duration{15 * time.Minute}, MaxAge: Duration{8 * time.Hour}, PerToken: 8}
}

func (k Kept) check() error {
	if k.Idle.Duration == 0 || k.MaxAge.Duration == 0 || k.PerToken < 0 {
		return errors.New("kept.idle and kept.max_age must be above zero, and kept.per_token cannot be negative")
	}
	return nil
}
