package sandbox

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// incoming is packages on their way into a sandbox that is already up, which can be given no new layer.
type incoming struct {
	files   []File
	release func()
}

// cellPackages installs what a cell names with %pip, and puts the outcome in the result.
func (r *Runner) cellPackages(ctx context.Context, cell *Request, box engine.Spec, result *Result) (incoming, error) {
	req := &Request{Policy: cell.Policy, OnPhase: cell.OnPhase}
	if req.Policy.Packages = nil; cell.Language == Python {
		req.Requirements = cell.pipRequirements()
	}
	packages, err := r.packages(ctx, req, box.Image)
	if packages.report != nil {
		result.Install, result.Warnings = packages.report, packages.warnings
	}
	if packages.failed {
		result.Status, err = StatusInstallFailed, ctx.Err()
	}
	if packages.layers == nil {
		return incoming{release: func() {}}, err
	}
	in, tree := incoming{release: packages.release}, os.DirFS(packages.layers[0].Source)
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		// The layer's bytecode names the layer's paths, and is never checked against a source that can now change.
		if err != nil || !entry.Type().IsRegular() || path.Base(path.Dir(name)) == "__pycache__" {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			in.files = append(in.files, File{Path: guest.IncomingPackages(spec.HomeOf(box.User)) + "/" + name, Size: info.Size(), Mode: Mode(info.Mode().Perm() | 0o200),
				Open: func() (io.ReadCloser, error) { return tree.Open(name) }})
		}
		return err
	})
	if err != nil {
		in.release()
	}
	return in, err
}
