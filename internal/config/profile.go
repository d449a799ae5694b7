package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/rootfs/deps"
	"github.com/glovebox/glovebox/internal/spec"
)

// DefaultProfile is the profile of a run that names none.
const DefaultProfile = "standard"

// Profile is a named policy.
type Profile struct {
	Name            string
	Policy          spec.Policy
	RequireApproval bool
	// Restricted keeps the profile from every token that was not given it by name.
	Restricted bool
}

// profileSection is one [profiles.NAME]. What it leaves out, it inherits.
type profileSection struct {
	Extends string `toml:"extends"`

	Engine    *string         `toml:"engine"`
	Runtime   *string         `toml:"runtime"`
	Image     *string         `toml:"image"`
	Isolation *spec.Isolation `toml:"isolation"`

	Memory      *Size     `toml:"memory"`
	CPUs        *float64  `toml:"cpus"`
	Pids        *int      `toml:"pids"`
	Scratch     *Size     `toml:"scratch"`
	Timeout     *Duration `toml:"timeout"`
	Stdout      *Size     `toml:"stdout"`
	Stderr      *Size     `toml:"stderr"`
	Input       *Size     `toml:"input"`
	Output      *Size     `toml:"output"`
	OutputFiles *int      `toml:"output_files"`

	Allow           *[]string `toml:"allow"`
	Ask             *[]string `toml:"ask"`
	Deny            *[]string `toml:"deny"`
	Secrets         *[]string `toml:"secrets"`
	Install         *bool     `toml:"install"`
	Packages        *[]string `toml:"packages"`
	Mounts          *[]string `toml:"mounts"`
	RequireApproval *bool     `toml:"require_approval"`
	Restricted      *bool     `toml:"restricted"`
}

var builtIn = []string{DefaultProfile, "strict", "untrusted"}

func builtInPolicy(name string, standard spec.Limits) spec.Policy {
	policy := spec.Standard()
	policy.Limits = standard
	switch name {
	case DefaultProfile:
	case "strict":
		policy = spec.Strict()
	case "untrusted":
		policy.Engine, policy.Isolation = spec.GVisor, spec.SeparateKernel
	default: // an operator's profile has the standard limits, and only the rights that it names
		policy.Install = false
	}
	return policy
}

// ProfileNames lists the built-in profiles, then the operator's.
func (c *Config) ProfileNames() []string {
	own := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Profiles)), func(name string) bool { return slices.Contains(builtIn, name) })
	return slices.Concat(builtIn, own)
}

// Profile returns a profile, or the default one for an empty name. The values
// of its secrets are read from the environment.
func (c *Config) Profile(name string) (Profile, error) {
	return c.profile(name, spec.Standard().Limits)
}

func (c *Config) profile(name string, standard spec.Limits) (Profile, error) {
	if name == "" {
		name = DefaultProfile
	}
	profile, err := c.resolve(name, standard, nil)
	if err != nil {
		return profile, err
	}
	if err := ReadSecrets(profile.Policy.Secrets); err != nil {
		return profile, fmt.Errorf("profile %s: %w", name, err)
	}
	return profile, nil
}

func (c *Config) resolve(name string, standard spec.Limits, heirs []string) (Profile, error) {
	section, defined := c.Profiles[name]
	profile := Profile{Policy: builtInPolicy(name, standard)}
	var err error
	switch {
	case !defined && !slices.Contains(builtIn, name):
		return profile, fmt.Errorf("there is no profile %.40q; there are %s", name, strings.Join(c.ProfileNames(), ", "))
	case slices.Contains(heirs, name):
		return profile, fmt.Errorf("the profile %s extends itself", name)
	case section.Extends != "":
		if profile, err = c.resolve(section.Extends, standard, append(heirs, name)); err != nil {
			return profile, err
		}
	}
	profile.Name = name
	return profile, section.apply(&profile)
}

func (s profileSection) apply(profile *Profile) (err error) {
	policy, limits := &profile.Policy, &profile.Policy.Limits
	set(&policy.Engine, s.Engine)
	set(&policy.Runtime, s.Runtime)
	set(&policy.Image, s.Image)
	set(&policy.Isolation, s.Isolation)
	setSize(&limits.Memory, s.Memory)
	set(&limits.CPUs, s.CPUs)
	set(&limits.Processes, s.Pids)
	setSize(&limits.Scratch, s.Scratch)
	setSize(&limits.Stdout, s.Stdout)
	setSize(&limits.Stderr, s.Stderr)
	setSize(&limits.Input, s.Input)
	setSize(&limits.Output, s.Output)
	set(&limits.OutputFiles, s.OutputFiles)
	set(&policy.Allow, s.Allow)
	set(&policy.Ask, s.Ask)
	set(&policy.Deny, s.Deny)
	set(&policy.Install, s.Install)
	set(&policy.Packages, s.Packages)
	set(&profile.RequireApproval, s.RequireApproval)
	set(&profile.Restricted, s.Restricted)
	*policy = egress.ExpandPolicy(*policy)
	policy.Packages = slices.Clone(policy.Packages)
	if s.Timeout != nil {
		limits.Timeout = s.Timeout.Duration
	}
	if s.Mounts != nil {
		policy.Mounts = nil
		for _, text := range *s.Mounts {
			policy.Mounts = append(policy.Mounts, ParseMount(text))
		}
	}
	if s.Secrets != nil {
		policy.Secrets, err = ParseSecrets(*s.Secrets)
	}
	return err
}

func set[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}

func setSize[T int | int64](to *T, from *Size) {
	if from != nil {
		*to = T(*from)
	}
}

// checkProfiles finds mistakes at load, not at the first run that meets them.
func (c *Config) checkProfiles() error {
	for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
		profile, err := c.resolve(name, spec.Standard().Limits, nil)
		if err == nil {
			profile.Policy.Secrets = nil // only the commands that use them need their variables
			err = cmp.Or(spec.CheckPolicy(profile.Policy), egress.CheckPolicy(profile.Policy), checkPackages(profile.Policy))
		}
		if err != nil {
			return fmt.Errorf("profiles.%s: %w", name, err)
		}
	}
	return nil
}

func checkPackages(policy spec.Policy) error {
	if _, err := deps.Parse(policy.Packages); err != nil {
		return spec.Invalid("packages", "%v", err)
	}
	return nil
}

// ParseMount parses PATH[:INSIDE]. A colon is part of the path unless a slash follows it.
func ParseMount(text string) spec.Mount {
	if at := strings.LastIndex(text, ":/"); at >= max(1, len(filepath.VolumeName(text))) {
		return spec.Mount{Source: filepath.Clean(text[:at]), Path: path.Clean(text[at+1:])}
	}
	return spec.Mount{Source: filepath.Clean(text), Path: path.Clean(text)}
}

// ParseSecrets parses NAME@HOST[:PORT]. Writing the host as http://HOST opts in to plain HTTP.
func ParseSecrets(texts []string) (secrets []spec.Secret, err error) {
	for _, text := range texts {
		name, host, _ := strings.Cut(text, "@")
		if name == "" || host == "" || strings.Contains(name, "=") {
			// The text is not repeated: it may be the value itself.
			return nil, fmt.Errorf("a secret is written NAME@HOST, where the variable NAME holds its value")
		}
		host, plain := strings.CutPrefix(host, "http://")
		secrets = append(secrets, spec.Secret{Name: name, Host: host, PlainHTTP: plain})
	}
	return secrets, nil
}

// ReadSecrets gives each secret the value of the variable that it names.
func ReadSecrets(secrets []spec.Secret) error {
	for i := range secrets {
		if secrets[i].Value = os.Getenv(secrets[i].Name); secrets[i].Value == "" {
			return fmt.Errorf("the secret %s has no value: set that variable in Glovebox's environment", secrets[i].Name)
		}
	}
	return nil
}
