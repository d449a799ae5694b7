package spec

// Project shows a folder of the host at its own path, copy-on-write, as the workspace. The folder
// itself never changes: all that the code writes there goes to an upper layer on the request's Disk.
type Project struct {
	// Folders are absolute, and lead through no link. The first is the workspace.
	// Any other is shown in the same way, as the git folder of a linked worktree must be.
	Folders []string
	// Cache is a folder of the host for what lasts from one sandbox to the next. It counts towards the Disk's bounds.
	Cache string
	// KeepHome puts the home there, and Keep these folders of the workspace, which must exist in the view.
	KeepHome bool
	Keep     []string
	// GitConfig and GitIgnore stand in for the user's own global files.
	GitConfig, GitIgnore string
	// Path goes ahead of the image's PATH, for commands.
	Path []string
}

// The folders that an overlay has on a disk. The mask lies between the host's
// folder and the upper layer, and hides or replaces what the code must not see.
const (
	UpperLayer = "upper"
	MaskLayer  = "mask"
	WorkLayer  = "work"
)

// Change is a path that a sandbox changed in a project.
type Change struct {
	// Path is relative to the project's folder. One that is not UTF-8, or starts with a quote, is quoted as in Go.
	Path string `json:"path"`
	// Kind is "added", "modified" or "deleted".
	Kind string `json:"kind,omitempty"`
	// LeftOut says why it is applied only if a reviewer takes it in.
	LeftOut string `json:"left_out,omitempty"`
}
