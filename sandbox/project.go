package sandbox

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

const gitConfigPath, gitIgnorePath = "/glovebox/gitconfig", "/glovebox/gitignore"

// gitSettings keep git from reading every file again, as it would because their owner and inodes differ in here.
const gitSettings = "[core]\n\tcheckStat = minimal\n\texcludesFile = " + gitIgnorePath + "\n"

func (req *Request) checkProject() error {
	p := req.Project
	switch {
	case p == nil:
		return nil
	case len(p.Folders) == 0 || req.Disk == nil:
		return spec.Invalid("dir", "needs a folder, and a disk for its changes")
	case len(req.Files) > 0 || req.Name != "":
		return spec.Invalid("files", "would count as changes to the project's folder; show them with a mount")
	case p.Cache == "" && (p.KeepHome || len(p.Keep) > 0):
		return spec.Invalid("keep", "needs a cache")
	}
	for i, name := range p.Keep {
		if !fs.ValidPath(name) || name == "." || slices.ContainsFunc(p.Keep[:i], func(other string) bool { return spec.Within(name, other) || spec.Within(other, name) }) {
			return spec.Invalid("keep", "%.200q must be a folder inside the project, and apart from the others that are kept", name)
		}
	}
	for _, mount := range req.Policy.Mounts {
		if slices.ContainsFunc(p.Folders, func(shown string) bool { return spec.Within(mount.Path, shown) }) {
			return spec.Invalid("mounts", "%.200q lies in the project's folder; name another place, as in PATH:/mnt/data", mount.Path)
		}
	}
	return nil
}

// showProject makes room in the image for a project's folders. The overlays themselves come with the disk.
func (r *Runner) showProject(launch *launchSpec, p *Project) (err error) {
	if p == nil {
		return nil
	}
	img := &launch.box.Image
	for _, shown := range p.Folders {
		if resolved, err := folder.ResolveProject(shown, r.config.Home); err != nil {
			return spec.Invalid("dir", "%v", err)
		} else if resolved != shown {
			return spec.Invalid("dir", "%.200q must be named by its real path, %.200q", shown, resolved)
		}
		if *img, err = image.MakeRoom(*img, filepath.ToSlash(shown)); err != nil {
			return spec.Invalid("dir", "%v", err)
		}
	}
	files := map[string]string{gitConfigPath: gitSettings + p.GitConfig, gitIgnorePath: p.GitIgnore}
	maps.Copy(files, img.Files)
	img.Files, launch.project = files, p
	return nil
}

// projectVariables adds what a project needs to the variables of a sandbox that lasts.
func projectVariables(env map[string]string, p *Project) {
	env["PATH"] = strings.Join(append(slices.Clip(p.Path), env["PATH"]), ":")
	env["GIT_CONFIG_SYSTEM"] = gitConfigPath // the repository's own settings win over it
}

// Workspace is where commands start, and what relative paths begin at: /workspace, or a Project's folder.
func (s *Sandbox) Workspace() string {
	return cmp.Or(s.launch.project, &Project{Folders: []string{spec.Workspace}}).Folders[0]
}

func (s *Sandbox) inWorkspace(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(s.Workspace(), name)
}

// explainProject covers what a program meets only on an overlay.
func (t *task) explainProject(r *Result, printed string) string {
	switch {
	case t.sandbox.launch.project == nil || r.Status != StatusError:
		return ""
	case slices.ContainsFunc(t.sandbox.launch.project.Keep, func(name string) bool { return strings.Contains(printed, name) }) &&
		containsAny(printed, "too large for defined data type", "EOVERFLOW", "resource busy", "EBUSY"):
		return "a kept folder can be emptied, but not removed or renamed; `glovebox cache prune` starts it anew"
	case strings.Contains(printed, "hardlink different from source"):
		return "a hard link to a file that the project already had is a copy in here; give git clone --no-hardlinks"
	case containsAny(printed, "Value too large for defined data type", "value too large for defined data type", "EOVERFLOW"):
		return "a file of the project can be changed only if it has the sandbox's owner and group: your own or, for root, the folder's; chown it"
	case containsAny(printed, "nvalid cross-device link", "EXDEV"):
		return "the project, /tmp and the home are separate filesystems, and only the native engine can rename a folder that the project already had; mv copies where it must"
	case strings.Contains(printed, "not a git repository"):
		return "only the folder that was named is shown; for git, name the top of the repository"
	}
	return ""
}
