package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

// configure holds every wall that runsc is asked for, but for its flags.
func configure(bundle string, launch engine.Spec) *specs.Spec {
	processes := uint64(launch.Limits.Processes)
	config := &specs.Spec{
		Version:  "1.0.2",
		Hostname: spec.Hostname,
		Root:     &specs.Root{Path: "root", Readonly: true},
		Mounts:   mounts(launch),
		Process: &specs.Process{
			Args:            launch.Argv,
			Env:             launch.Env,
			Cwd:             "/",
			User:            specs.User{UID: spec.UID, GID: spec.UID},
			Capabilities:    &specs.LinuxCapabilities{},
			NoNewPrivileges: true,
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NPROC", Soft: processes, Hard: processes},
				{Type: "RLIMIT_NOFILE", Soft: 4096, Hard: 4096},
				{Type: "RLIMIT_CORE"},
			},
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			},
			// Older releases exempt the root of any user namespace from RLIMIT_NPROC.
			// clone3 is left alone: they can only deny it with EPERM, on which glibc gives up.
			Seccomp: &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{{
				Names: []string{"unshare", "clone"}, Action: specs.ActErrno,
				Args: []specs.LinuxSeccompArg{{Op: specs.OpMaskedEqual, Value: syscall.CLONE_NEWUSER, ValueTwo: syscall.CLONE_NEWUSER}},
			}}},
		},
	}
	if launch.Disk != nil {
		configureDisk(config, bundle, launch.Disk)
	}
	return config
}

func configureDisk(config *specs.Spec, bundle string, disk *engine.Disk) {
	// It takes gigabytes faster than anyone could watch.
	config.Linux.Seccomp.Syscalls = append(config.Linux.Seccomp.Syscalls,
		specs.LinuxSyscall{Names: []string{"fallocate"}, Action: specs.ActErrno, ErrnoRet: new(uint(syscall.EOPNOTSUPP))})
	// gVisor must not cache these mounts as it does the others. Older releases keep a
	// length for each name of a file, and so lose what is appended through a hard link.
	config.Annotations = map[string]string{}
	late := map[string]string{}
	maps.Copy(late, disk.Kept)
	for i, inside := range slices.Sorted(maps.Keys(disk.Overlays)) {
		late[inside] = overlayStage(bundle, i) + "/merged"
	}
	for _, inside := range slices.Sorted(maps.Keys(late)) { // parents first
		config.Mounts = append(config.Mounts, writable(inside, late[inside]))
	}
	for i, source := range slices.Concat(slices.Collect(maps.Values(disk.Folders)), slices.Collect(maps.Values(late))) {
		hint := fmt.Sprint("dev.gvisor.spec.mount.disk", i)
		config.Annotations[hint+".source"], config.Annotations[hint+".type"], config.Annotations[hint+".share"] = source, "bind", "shared"
	}
}

func writable(inside, source string) specs.Mount {
	return specs.Mount{Destination: inside, Type: "bind", Source: source, Options: []string{"bind", "rw", "nosuid", "nodev"}}
}

func mounts(launch engine.Spec) []specs.Mount {
	binds := map[string]string{}
	maps.Copy(binds, launch.Image.Binds)
	for _, layer := range launch.Layers {
		binds[layer.Path] = layer.Source
	}
	all := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc"},
		{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"ro"}}, // runsc would add a writable one
	}
	for _, inside := range slices.Sorted(maps.Keys(binds)) { // parents first
		all = append(all, specs.Mount{Destination: inside, Type: "bind", Source: binds[inside], Options: []string{"rbind", "ro", "nosuid", "nodev"}})
	}
	// gVisor cannot show parts of one tmpfs in several places, so each folder has the limit to itself.
	for _, inside := range []string{spec.Workspace, spec.HomeOf(launch.User), spec.Tmp, spec.Shm} {
		if launch.Disk != nil && launch.Disk.Folders[inside] != "" {
			all = append(all, writable(inside, launch.Disk.Folders[inside]))
			continue
		}
		options := []string{"nosuid", "nodev", "mode=1777", fmt.Sprint("uid=", spec.UID), fmt.Sprint("gid=", spec.UID), fmt.Sprint("size=", launch.Limits.Scratch)}
		all = append(all, specs.Mount{Destination: inside, Type: "tmpfs", Source: "tmpfs", Options: options})
	}
	// gVisor opens no socket or pipe of the host's unless runsc is told to.
	for _, mount := range launch.Mounts {
		all = append(all, specs.Mount{Destination: mount.Path, Type: "bind", Source: mount.Source, Options: []string{"bind", "ro", "nosuid", "nodev"}})
	}
	return all
}

// writeBundle fills dir with the configuration, and with a root that holds the
// image's links, its made-up files and a place for each mount.
func writeBundle(dir string, launch engine.Spec) error {
	config := configure(dir, launch)
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "config.json"), text, 0o600); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(dir, "root"), 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Join(dir, "root"))
	if err != nil {
		return err
	}
	defer root.Close()

	var failures []error
	place := func(inside string) string {
		failures = append(failures, root.MkdirAll("."+path.Dir(inside), 0o755))
		return "." + inside
	}
	for _, mount := range config.Mounts {
		place(mount.Destination) // runsc makes the last step, as a file or a folder
	}
	for inside, content := range launch.Image.Files {
		name := place(inside)
		failures = append(failures, root.WriteFile(name, []byte(content), 0o644), root.Chmod(name, 0o644))
	}
	for inside, target := range launch.Image.Links {
		name := place(inside)
		failures = append(failures, root.Symlink(target, name))
	}
	// The code is not the owner of these folders, so our umask must not shut it out.
	return errors.Join(errors.Join(failures...), fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return root.Chmod(name, 0o755)
	}))
}
