package config

import (
	"cmp"
	"errors"
)

// Quota bounds one token. A zero is no bound.
type Quota struct {
	// Memory is the sum of the limits of its sandboxes on one server, and Sandboxes their number. Kept ones count.
	Memory    Size `toml:"memory"`
	Sandboxes int  `toml:"sandboxes"`
	// Storage is its runs, workflow runs, approvals, disks and snapshots together, on all servers.
	Storage Size `toml:"storage"`
}

// quotaSection is [quota], which every token has, with each [quota.tokens.NAME] that differs from it.
type quotaSection struct {
	Quota
	Tokens map[string]struct {
		Memory    *Size `toml:"memory"`
		Sandboxes *int  `toml:"sandboxes"`
		Storage   *Size `toml:"storage"`
	} `toml:"tokens"`
}

// Quota returns the bounds on the token of this name.
func (c *Config) Quota(token string) Quota {
	q, own := c.Quotas.Quota, c.Quotas.Tokens[token]
	set(&q.Memory, own.Memory)
	set(&q.Sandboxes, own.Sandboxes)
	set(&q.Storage, own.Storage)
	return q
}

func (s quotaSection) check() error {
	least := s.Sandboxes
	for _, own := range s.Tokens {
		least = min(least, *cmp.Or(own.Sandboxes, new(0)))
	}
	if least < 0 {
		return errors.New("quota.sandboxes cannot be negative; 0 is no bound")
	}
	return nil
}
