package config

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/glovebox/glovebox/internal/bytesize"
)

// Problems lists what would make a server's runs fail, though it can start.
func (c *Config) Problems() (problems []string) {
	for _, name := range c.ProfileNames() {
		profile, err := c.Profile(name)
		if err != nil {
			problems = append(problems, err.Error())
		}
		limits := profile.Policy.Limits
		if budget := c.MemoryBudget(); limits.Memory > budget {
			problems = append(problems, fmt.Sprintf("profile %s: its memory of %s can never fit server.memory_budget, which is %s; lower the one or raise the other",
				name, bytesize.Format(limits.Memory), bytesize.Format(budget)))
		}
		for _, mount := range profile.Policy.Mounts {
			if _, err := os.Stat(mount.Source); err != nil {
				problems = append(problems, fmt.Sprintf("profile %s: its mount %s: %v", name, mount.Source, errors.Unwrap(err)))
			}
		}
	}
	for _, variable := range c.passwordVariables() {
		if os.Getenv(variable) == "" {
			problems = append(problems, fmt.Sprintf("index: its password_env, %s, has no value: set that variable in Glovebox's environment", variable))
		}
	}
	return problems
}

func (c *Config) passwordVariables() []string {
	names := []string{c.Index.PasswordEnv}
	for _, pinned := range c.Index.Pinned {
		names = append(names, pinned.PasswordEnv)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
