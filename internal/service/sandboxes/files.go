package sandboxes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// transferTimeout bounds a file operation, which the sandbox could otherwise drag out for ever.
const transferTimeout = 10 * time.Minute

// Files is the workspace or the home of a sandbox, open beside its commands and cells.
// Paths are relative to that folder, and the empty one is the folder itself. A missing
// one is store.ErrNotFound. Each change is recorded before it is made, and each read of
// content before its method returns.
type Files struct {
	// Warnings are for the answer to the call that opened it.
	Warnings []string

	service  *Service
	caller   store.Caller
	id, root string
	lease    *Lease
	box      *sandbox.Sandbox
	leave    func()
}

// OpenFiles opens a sandbox's workspace, or its home. That thaws the sandbox, so it
// has a place among those that run until Close: do not wait for a client meanwhile.
func (s *Service) OpenFiles(ctx context.Context, caller store.Caller, id string, home bool) (*Files, error) {
	f, err := s.openWorkspace(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if f.Warnings = f.lease.instance.takeWarnings(); home {
		f.root = f.box.Home()
	}
	return f, nil
}

func (s *Service) openWorkspace(ctx context.Context, caller store.Caller, id string) (*Files, error) {
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	f := &Files{service: s, caller: caller, id: id, root: lease.Kept.Sandbox().Workspace(), lease: lease, box: lease.Kept.Sandbox()}
	if f.leave, err = s.takePlace(ctx, caller); err != nil {
		lease.Release()
		return nil, err
	}
	return f, nil
}

// Close lets the sandbox idle again. Calling it again does nothing.
func (f *Files) Close() {
	f.leave()
	f.lease.Release()
}

// resolve returns a path as the sandbox knows it. Links are left to the sandbox's own kernel, in which none leads out.
func (f *Files) resolve(name string) (string, error) {
	if f.root != "/" && (path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..")) {
		return "", spec.Invalid("path", "%.100q must be relative to %s, and have no '..'", name, f.root)
	}
	return path.Join(f.root, name), nil
}

// operation acts on the resolved path at.
type operation func(ctx context.Context, at string) error

func (f *Files) do(ctx context.Context, name string, op operation) error {
	at, err := f.resolve(name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	switch err = op(ctx, at); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("file %.200q of %s: %w", name, f.id, store.ErrNotFound)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: sandbox %s took more than %s over %.200q", runs.ErrConflict, f.id, transferTimeout, name)
	}
	return f.lease.Explain(err)
}

// audit names a path by its digest, since the chain is never pruned and so holds nothing that a caller wrote.
func (f *Files) audit(ctx context.Context, kind, at string, detail map[string]string) error {
	detail["path_sha256"] = store.Digest([]byte(at))
	return f.service.store.Write(ctx, func(tx *store.Tx) error {
		return tx.Audit(ctx, store.Event{Kind: "sandbox." + kind, Actor: f.caller.String(), Subject: f.id, Detail: detail})
	})
}

func (f *Files) change(ctx context.Context, kind, name string, detail map[string]string, op operation) error {
	return f.do(ctx, name, func(ctx context.Context, at string) error {
		if err := f.audit(ctx, kind, at, detail); err != nil {
			return err
		}
		return op(ctx, at)
	})
}

// read records the digest of what copyTo wrote to w.
func (f *Files) read(ctx context.Context, kind, name string, w io.Writer, detail map[string]string, copyTo func(context.Context, string, io.Writer) error) error {
	return f.do(ctx, name, func(ctx context.Context, at string) error {
		sum := sha256.New()
		if err := copyTo(ctx, at, io.MultiWriter(w, sum)); err != nil {
			return err
		}
		detail["sha256"] = hex.EncodeToString(sum.Sum(nil))
		return f.audit(ctx, kind, at, detail)
	})
}

// List returns the names and sizes of the workspace's first 10,000 regular files, at any depth.
func (f *Files) List(ctx context.Context) (files []sandbox.File, err error) {
	err = f.do(ctx, "", func(ctx context.Context, _ string) (err error) {
		files, err = f.box.ListFiles(ctx)
		return err
	})
	return files, err
}

// Stat describes what is at a path, and follows no link at its end.
func (f *Files) Stat(ctx context.Context, name string) (info sandbox.FileInfo, err error) {
	err = f.do(ctx, name, func(ctx context.Context, at string) (err error) {
		info, err = f.box.Stat(ctx, at)
		return err
	})
	return info, err
}

// ReadDir lists one folder, in the order of the names.
func (f *Files) ReadDir(ctx context.Context, name string) (infos []sandbox.FileInfo, err error) {
	err = f.do(ctx, name, func(ctx context.Context, at string) (err error) {
		infos, err = f.box.ReadDir(ctx, at)
		return err
	})
	return infos, err
}

// Read returns a regular file. Its content goes to save or, if that is nil, into memory.
func (f *Files) Read(ctx context.Context, name string, save sandbox.SaveFunc) (sandbox.File, error) {
	return Receive(name, save, func(w io.Writer) error { return f.ReadRange(ctx, name, 0, -1, w) })
}

// ReadRange copies up to length bytes of a regular file from an offset. A negative length means all the rest.
func (f *Files) ReadRange(ctx context.Context, name string, offset, length int64, w io.Writer) error {
	detail := map[string]string{}
	if offset != 0 || length >= 0 {
		detail["offset"], detail["length"] = strconv.FormatInt(offset, 10), strconv.FormatInt(length, 10)
	}
	return f.read(ctx, "file_read", name, w, detail, func(ctx context.Context, at string, w io.Writer) error {
		return f.box.ReadRange(ctx, at, offset, length, w)
	})
}

// ReadTree writes all below a folder to w as a tar archive.
func (f *Files) ReadTree(ctx context.Context, name string, w io.Writer) error {
	return f.read(ctx, "tree_read", name, w, map[string]string{}, f.box.ReadTree)
}

// Write stores a file, whole or not at all, and makes the folders above it. Without a
// mode it gets 0644, and if it is in the workspace the record holds it as the input of a run.
func (f *Files) Write(ctx context.Context, file sandbox.File, mode *fs.FileMode) error {
	if mode == nil && f.root == spec.Workspace {
		return f.put(ctx, []sandbox.File{file})
	} else if mode == nil {
		mode = new(defaultMode)
	}
	detail := map[string]string{"sha256": digestOf(file), "mode": octal(*mode)}
	return f.change(ctx, "file_written", file.Path, detail, func(ctx context.Context, at string) error {
		return f.store(ctx, at, *mode, file)
	})
}

const defaultMode fs.FileMode = 0o644

// put stores files in the workspace. It is a run of no code, so that the record holds them as it does any input.
func (f *Files) put(ctx context.Context, files []sandbox.File) error {
	return f.do(ctx, "", func(ctx context.Context, _ string) error {
		if err := f.checkRoom(files); err != nil {
			return err
		}
		return f.service.runs.Upload(ctx, f.caller, files, f.lease.Shared, f.box.Provenance(), func(ctx context.Context) error {
			return f.box.PutFiles(ctx, files)
		})
	})
}

// checkRoom keeps files that a disk would refuse out of the record, which they could otherwise fill.
func (f *Files) checkRoom(files []sandbox.File) error {
	if !f.lease.instance.record.Persistent {
		return nil
	}
	size := spec.TotalLen(files)
	return cmp.Or(f.box.CheckDiskRoom(size), f.service.checkReserve(2*size)) // the record has a copy
}

func (f *Files) store(ctx context.Context, at string, mode fs.FileMode, file sandbox.File) error {
	content, err := file.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	return f.box.WriteFile(ctx, at, mode, file.Len(), content)
}

// WriteTree unpacks a tar archive below a folder. It is read through first, so that a bad one changes nothing.
func (f *Files) WriteTree(ctx context.Context, name string, archive sandbox.File) error {
	withArchive := func(use func(io.Reader) error) error {
		content, err := archive.Reader()
		if err != nil {
			return err
		}
		defer content.Close()
		return use(content)
	}
	if err := withArchive(func(r io.Reader) error { return sandbox.CheckTree(r, f.lease.instance.policy.Limits) }); err != nil {
		return err
	}
	return f.change(ctx, "tree_written", name, map[string]string{"sha256": digestOf(archive)}, func(ctx context.Context, at string) error {
		return withArchive(func(r io.Reader) error { return f.box.WriteTree(ctx, at, r) })
	})
}

// Mkdir makes a folder and those above it.
func (f *Files) Mkdir(ctx context.Context, name string, mode fs.FileMode) error {
	return f.change(ctx, "folder_made", name, map[string]string{"mode": octal(mode)}, func(ctx context.Context, at string) error {
		return f.box.Mkdir(ctx, at, mode)
	})
}

// Chmod sets the permissions of a file or a folder.
func (f *Files) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return f.change(ctx, "mode_changed", name, map[string]string{"mode": octal(mode)}, func(ctx context.Context, at string) error {
		return f.box.Chmod(ctx, at, mode)
	})
}

// Move renames, in place of any file with the new name.
func (f *Files) Move(ctx context.Context, from, to string) error {
	return f.move(ctx, from, to, f.box.Move)
}

func (f *Files) move(ctx context.Context, from, to string, move func(ctx context.Context, from, to string) error) error {
	to, err := f.resolve(to)
	if err != nil {
		return err
	}
	return f.change(ctx, "file_moved", from, map[string]string{"to_sha256": store.Digest([]byte(to))}, func(ctx context.Context, at string) error {
		return move(ctx, at, to)
	})
}

// Remove removes a file, a link or an empty folder or, if recursive is set, any folder.
func (f *Files) Remove(ctx context.Context, name string, recursive bool) error {
	return f.change(ctx, "file_removed", name, map[string]string{"recursive": strconv.FormatBool(recursive)}, func(ctx context.Context, at string) error {
		return f.box.Remove(ctx, at, recursive)
	})
}

// digestOf takes a file from a spool, which has worked its digest out, or one in memory.
func digestOf(file sandbox.File) string {
	if file.Open != nil {
		return file.SHA256
	}
	return store.Digest(file.Content)
}

func octal(mode fs.FileMode) string { return fmt.Sprintf("%04o", mode.Perm()) }
