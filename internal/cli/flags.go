package cli

import (
	"fmt"
	"path"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/rootfs/deps"
	"github.com/glovebox/glovebox/sandbox"
)

// policyFlags are the profile, limit, engine, package and network flags. The
// user of the command line is the operator, so they may raise limits.
type policyFlags struct {
	set *pflag.FlagSet

	profile, engine, runtime, image string
	timeout                         time.Duration
	memory, scratch                 config.Size
	cpus                            float64
	pids, maxFiles                  int

	with, requirementFiles            []string
	indexURL                          string
	noCache                           bool
	allow, ask, deny, secrets, mounts []string

	// project is registered only by the commands that can work on one.
	project projectFlags
}

// registerEngineFlags adds only the flags that choose the profile, the engine and the image.
func (f *policyFlags) registerEngineFlags(cmd *cobra.Command) {
	f.set = cmd.Flags()
	f.set.StringVar(&f.profile, "profile", config.DefaultProfile, "standard, strict, untrusted, or the `name` of one in glovebox.toml")
	f.set.StringVar(&f.engine, "engine", "", "the engine's `name`: native, gvisor, docker or microvm")
	f.set.StringVar(&f.runtime, "runtime", "", "the `name` of a runtime for the docker engine, such as runsc")
	f.set.StringVar(&f.image, "image", "", "an OCI image's `reference` or archive, or \"system\"")
}

func (f *policyFlags) register(cmd *cobra.Command) {
	f.registerEngineFlags(cmd)
	f.set.DurationVar(&f.timeout, "timeout", 0, "the limit on time, such as 10s")
	f.set.Var(&f.memory, "memory", "the limit on memory, scratch files included, such as 256m")
	f.set.Float64Var(&f.cpus, "cpus", 0, "the limit on CPUs, such as 0.5")
	f.set.IntVar(&f.pids, "pids", 0, "the limit on processes and threads")
	f.set.Var(&f.scratch, "scratch", "the limit on writable space, and on the files that go in and come out")
	f.set.IntVar(&f.maxFiles, "max-files", 0, "the limit on the count of output files")
	f.set.StringArrayVar(&f.with, "with", nil, "install a Python `package`, such as six or 'pandas>=2'")
	f.set.StringArrayVarP(&f.requirementFiles, "requirements", "r", nil, "install what a requirements `file` lists")
	f.set.StringVar(&f.indexURL, "index-url", "", "the package index's `URL`")
	f.set.BoolVar(&f.noCache, "no-cache", false, "install afresh and keep nothing")
	f.set.StringArrayVar(&f.mounts, "mount", nil, "show a toolchain or data of this machine, read-only, given as `PATH[:INSIDE]`")
	f.set.StringArrayVar(&f.allow, "allow", nil, "let the code reach a host, or send the requests of a `rule`: [METHODS ]HOST[:PORT][/PATH]")
	f.set.StringArrayVar(&f.ask, "ask", nil, "have the requests of a `rule` wait for a person, such as 'write api.example.com', or '*' for unnamed hosts")
	f.set.StringArrayVar(&f.deny, "deny", nil, "never send the requests of a `rule`, such as 'DELETE api.example.com/v1/**'")
	f.set.StringArrayVar(&f.secrets, "secret", nil, "given `NAME@host[:port]`, send the variable NAME to that host, unseen by the code")
}

// resolve returns the profile with the flags applied, and puts --index-url into the configuration.
func (f *policyFlags) resolve(a *app) (config.Profile, error) {
	cfg, err := a.config()
	if err != nil {
		return config.Profile{}, err
	}
	find := cfg.Profile
	if f.project.dir != "" {
		find = cfg.ProjectProfile
	}
	profile, err := find(f.profile)
	if err != nil {
		return profile, err
	}
	policy, limits := &profile.Policy, &profile.Policy.Limits
	override(f, "engine", &policy.Engine, f.engine)
	override(f, "runtime", &policy.Runtime, f.runtime)
	override(f, "image", &policy.Image, f.image)
	override(f, "timeout", &limits.Timeout, f.timeout)
	override(f, "memory", &limits.Memory, int64(f.memory))
	override(f, "cpus", &limits.CPUs, f.cpus)
	override(f, "pids", &limits.Processes, f.pids)
	override(f, "max-files", &limits.OutputFiles, f.maxFiles)
	for _, limit := range []*int64{&limits.Scratch, &limits.Input, &limits.Output} {
		override(f, "scratch", limit, int64(f.scratch))
	}

	for _, text := range f.mounts {
		mount := config.ParseMount(text)
		if mount.Source, err = filepath.Abs(expandHome(mount.Source)); err != nil {
			return profile, fmt.Errorf("--mount: %w", err)
		} else if !path.IsAbs(mount.Path) {
			mount.Path = filepath.ToSlash(mount.Source)
		}
		policy.Mounts = append(policy.Mounts, mount)
	}
	if f.set.Changed("index-url") {
		if err := cfg.UseIndex(f.indexURL); err != nil {
			return profile, fmt.Errorf("--index-url: %w", err)
		}
	}
	secrets, err := config.ParseSecrets(f.secrets)
	if err == nil {
		err = config.ReadSecrets(secrets)
	}
	if err != nil {
		return profile, fmt.Errorf("--secret: %w", err)
	}
	policy.Allow, policy.Ask, policy.Deny = append(policy.Allow, f.allow...), append(policy.Ask, f.ask...), append(policy.Deny, f.deny...)
	policy.Secrets = append(policy.Secrets, secrets...)
	*policy = egress.ExpandPolicy(*policy)
	return profile, sandbox.Request{Policy: *policy}.Validate()
}

// resolveForAll is for commands that do many runs, each of which gets the packages of --with and -r.
func (f *policyFlags) resolveForAll(a *app) (config.Profile, error) {
	profile, err := f.resolve(a)
	if err != nil {
		return profile, err
	}
	packages, err := f.requirements()
	if err != nil {
		return profile, err
	}
	profile.Policy.Packages = append(profile.Policy.Packages, packages...)
	return profile, sandbox.Request{Policy: profile.Policy}.Validate()
}

func override[T any](f *policyFlags, flag string, setting *T, value T) {
	if f.set.Changed(flag) {
		*setting = value
	}
}

// requirements returns the lines that --with and -r give.
func (f *policyFlags) requirements() ([]string, error) {
	lines := f.with
	for _, name := range f.requirementFiles {
		text, err := readFile(name, 4<<20)
		if err != nil {
			return nil, err
		}
		lines = append(lines, deps.ReadRequirements(text)...)
	}
	return lines, nil
}

// flagOf names the flag behind a field of a request.
func flagOf(field string) string {
	return map[string]string{
		"limits.memory_bytes": "--memory", "limits.cpus": "--cpus", "limits.processes": "--pids", "limits.timeout": "--timeout",
		"limits.scratch_bytes": "--scratch", "limits.input_bytes": "--scratch", "limits.output_files": "--max-files",
		"argv": "COMMAND", "input": "--input", "language": "--lang", "params": "--params", "files": "--file", "env": "--env", "mounts": "--mount",
		"engine": "--engine", "runtime": "--runtime", "image": "--image", "allow": "--allow", "ask": "--ask", "deny": "--deny", "more": "--more", "secrets": "--secret", "profile": "--profile",
		"dir": "--dir", "keep": "--keep", "disk": "--disk", "include": "--include", "exclude": "--exclude",
	}[field]
}

// inFlagWords words an error about a request's field as the user typed it.
func inFlagWords(err error) string {
	if bad, ok := err.(*sandbox.RequestError); ok && flagOf(bad.Field) != "" { //nolint:errorlint // a wrapped one came from a file, not a flag
		return flagOf(bad.Field) + ": " + bad.Reason
	}
	return err.Error()
}
