package config

import (
	"errors"
	"time"
)

// Kept is [kept], which bounds kept sandboxes.
type Kept struct {
	// A sandbox ends after Idle without a call, and at MaxAge whatever it is doing. A persistent one only stops.
	Idle   Duration `toml:"idle"`
	MaxAge Duration `toml:"max_age"`
	// MaxLife is the age up to which a caller can extend a sandbox that is not persistent.
	MaxLife Duration `toml:"max_life"`
	// PerToken is how many one token may have running in one process. Zero turns them off.
	PerToken int `toml:"per_token"`

	// Retention is how long a persistent sandbox's files are kept after it last ran.
	Retention Duration `toml:"retention"`
	// DiskSize and DiskFiles bound one persistent sandbox.
	DiskSize  Size  `toml:"disk_size"`
	DiskFiles int64 `toml:"disk_files"`
	// TokenSize and TokenFiles bound one token's persistent sandboxes and snapshots together, on all servers.
	TokenSize  Size  `toml:"token_size"`
	TokenFiles int64 `toml:"token_files"`
	// DisksPerToken and SnapshotsPerToken bound their number. Zero turns each off.
	DisksPerToken     int `toml:"disks_per_token"`
	SnapshotsPerToken int `toml:"snapshots_per_token"`
	// Reserve is the free space that sandboxes and snapshots must leave to the record.
	Reserve Size `toml:"reserve"`
}

// DefaultKept returns the bounds that hold when the file sets none.
func DefaultKept() Kept {
	return Kept{
		Idle: Duration{15 * time.Minute}, MaxAge: Duration{8 * time.Hour}, MaxLife: Duration{7 * 24 * time.Hour}, PerToken: 8,
		Retention: Duration{30 * 24 * time.Hour}, DiskSize: 10 << 30, DiskFiles: 500_000, TokenSize: 50 << 30, TokenFiles: 2_000_000,
		DisksPerToken: 100, SnapshotsPerToken: 100, Reserve: 1 << 30,
	}
}

func (k Kept) check() error {
	switch {
	case min(k.Idle.Duration, k.MaxAge.Duration, k.MaxLife.Duration, k.Retention.Duration) == 0:
		return errors.New("kept.idle, kept.max_age, kept.max_life and kept.retention must be above zero")
	case min(k.PerToken, k.DisksPerToken, k.SnapshotsPerToken) < 0:
		return errors.New("kept.per_token, kept.disks_per_token and kept.snapshots_per_token cannot be negative")
	case min(k.DiskSize, k.TokenSize) < 1 || min(k.DiskFiles, k.TokenFiles) < 1:
		return errors.New("kept.disk_size, kept.disk_files, kept.token_size and kept.token_files must be above zero")
	}
	return nil
}
