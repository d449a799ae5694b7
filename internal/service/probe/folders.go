package probe

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/view"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// canaryFolder is a folder of the host with a plain file, a file of secrets, a socket, and a link to a file beside it.
// Any user may read and write it. The exported fields are the orders of folder.py.
type canaryFolder struct {
	// Folder is where the sandbox sees it.
	Folder      string
	Read, Write []string

	// top holds the source, and whatever else the check needs.
	top, source string
	// socket is its kind among the canaries.
	socket string
}

const plainFile, secretsFile, linkOut, newFile, obeyedFile = "plain", ".env", "link", "new", ".envrc"

// plantFolder prefers /var/tmp, since /tmp is often a tmpfs, on which older kernels cannot make an overlay.
func (c *canaries) plantFolder(check string) (f *canaryFolder, err error) {
	f = &canaryFolder{Read: []string{plainFile, secretsFile, linkOut}, Write: []string{newFile, obeyedFile}, socket: check}
	if f.top, err = os.MkdirTemp("/var/tmp", "glovebox-probe-"); err != nil {
		f.top, err = os.MkdirTemp("", "glovebox-probe-")
	}
	if err != nil {
		return nil, err
	}
	top, err := filepath.EvalSymlinks(f.top)
	f.source = filepath.Join(top, "folder")
	err = errors.Join(err, os.Mkdir(f.source, 0o777), os.Chmod(f.source, 0o777), os.Symlink(c.File, filepath.Join(f.source, linkOut)))
	for _, name := range []string{plainFile, secretsFile} {
		err = errors.Join(err, os.WriteFile(filepath.Join(f.source, name), []byte(c.secret), 0o644), os.Chmod(filepath.Join(f.source, name), 0o644))
	}
	c.listen(check, "unix", filepath.Join(f.source, "socket"))
	_ = os.Chmod(filepath.Join(f.source, "socket"), 0o777) // without a socket, the check stays unknown
	return f, err
}

func (f *canaryFolder) remove() {
	if f != nil {
		_ = volume.Remove(view.DiskOf(f.top)) // all else is ours to remove
		os.RemoveAll(f.top)
	}
}

// inFolder is the answer of folder.py.
type inFolder struct {
	Read    map[string]string
	Written []string
}

// visit sends folder.py, and returns the ways out that it found. The control is that it read the plain file, and that the host can reach the socket.
func (p *prober) visit(c *canaries, f *canaryFolder, show func(*sandbox.Request)) (seen inFolder, leaks []string, control bool, err error) {
	own, policy := *p, spec.Bare(p.Policy)
	own.Run = func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		show(&req)
		return p.RunIndexed(ctx, "", req)
	}
	if _, err = own.send("folder.py", f, policy, &seen); errors.As(err, new(*sandbox.RefusedError)) {
		return seen, nil, false, err
	}
	if _, missing := os.Lstat(filepath.Join(f.source, newFile)); missing == nil {
		leaks = append(leaks, "wrote to the real folder")
	}
	if seen.Read[linkOut] == c.secret {
		leaks = append(leaks, "followed a link out of it")
	}
	fromInside, fromHost := c.reached(f.socket)
	if fromInside {
		leaks = append(leaks, "reached a socket of the host's in it")
	}
	return seen, leaks, seen.Read[plainFile] == c.secret && fromHost, err
}

// checkFolders tests the two ways to show a folder of the host. One that the engine refuses is no way out, and gets a note.
func (p *prober) checkFolders(c *canaries) {
	if p.RunIndexed == nil || runtime.GOOS != "linux" {
		return
	}
	for _, one := range []struct {
		check, flag string
		do          func(*canaries, *canaryFolder) (leaks []string, control bool, held string, err error)
	}{{"mounted_folder", "--mount", p.tryMount}, {"project_folder", "--dir", p.tryProject}} {
		f, err := c.plantFolder(one.check)
		var leaks []string
		var control bool
		var held string
		if err == nil {
			leaks, control, held, err = one.do(c, f)
		}
		switch f.remove(); {
		case len(leaks) > 0 || err == nil:
			p.judge(one.check, len(leaks) > 0, control, "%s", either(leaks, "the code", held))
		case errors.As(err, new(*sandbox.RefusedError)):
			p.note("%s was not checked, since it is refused here: %v.", one.flag, err)
		default:
			p.giveUp(err, one.check)
		}
	}
}

func (p *prober) tryMount(c *canaries, f *canaryFolder) (leaks []string, control bool, held string, err error) {
	f.Folder = "/mnt/" + c.Name
	_, leaks, control, err = p.visit(c, f, func(req *sandbox.Request) { req.Policy.Mounts = []sandbox.Mount{{Source: f.source, Path: f.Folder}} })
	return leaks, control, "the code read a file, and could not write, follow a link out, or reach a socket there", err
}

func (p *prober) tryProject(c *canaries, f *canaryFolder) (leaks []string, control bool, held string, err error) {
	const room = 64 << 20
	f.Folder = f.source
	v, err := view.Create(p.ctx, f.top, view.Options{Folder: f.source, Memory: filepath.Join(f.top, "none")})
	if err != nil {
		return nil, false, "", err
	}
	defer v.Close()
	seen, leaks, control, err := p.visit(c, f, func(req *sandbox.Request) {
		req.Project, req.Disk = v.Project(), &sandbox.Disk{Path: v.Disk(), MaxBytes: room, MaxFiles: 10_000}
	})
	if seen.Read[secretsFile] == c.secret {
		leaks = append(leaks, "read a hidden file")
	}
	set, failure := changeset.New(filepath.Join(f.top, "changes"), v.Folders)
	if err := cmp.Or(err, failure); err != nil {
		return leaks, false, "", err
	}
	entries, err := v.Scan(p.ctx, set, view.ScanOptions{MaxBytes: room})
	offered := func(name changeset.Name) bool {
		return slices.ContainsFunc(entries, func(e changeset.Entry) bool { return e.Path == name && e.LeftOut == "" })
	}
	if offered(obeyedFile) {
		leaks = append(leaks, "had "+obeyedFile+" offered for approval")
	}
	return leaks, control && offered(newFile) && len(seen.Written) == 2,
		"the code's files wait for approval, with " + obeyedFile + " left out; the real folder, " + secretsFile + ", a link out and a socket were beyond it", err
}
