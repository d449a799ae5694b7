package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// WriteFile stores size bytes as a file, whole or not at all, and makes the
// folders above it. Like every path of a Sandbox, name is absolute or relative
// to /workspace. Canceling returns at once, even while a read of content blocks.
func (s *Sandbox) WriteFile(ctx context.Context, name string, mode fs.FileMode, size int64, content io.Reader) error {
	if err := cmp.Or(checkPath("path", name), checkInputSize(size, s.policy.Limits.Input)); err != nil {
		return err
	}
	if err := s.disk.admit(size); err != nil {
		return err
	}
	return s.use(func() error {
		return s.upload(ctx, s.Workspace(), func(up *guest.Upload) error {
			return up.Add(guest.Entry{Kind: guest.File, Name: s.inWorkspace(name), Mode: mode, Size: size}, content)
		})
	})
}

// upload stores what send adds below root.
func (s *Sandbox) upload(ctx context.Context, root string, send func(*guest.Upload) error) error {
	err := s.commit(ctx, func() *guest.Upload { return s.session.Upload(root) }, send)
	switch {
	case errors.Is(err, guest.ErrNoSpace):
		return spec.Invalid("limits.scratch_bytes", "the code and the input files do not fit in the scratch space")
	case errors.As(err, new(*guest.Failure)), errors.Is(err, guest.ErrWrongSize):
		return spec.Invalid("files", "cannot store %v", err)
	}
	return err
}

// commit stores what send adds. Send runs in a goroutine of its own, since it reads what a caller may never deliver.
func (s *Sandbox) commit(ctx context.Context, start func() *guest.Upload, send func(*guest.Upload) error) error {
	if err := s.disk.admit(0); err != nil {
		return err
	}
	full := s.disk.untilFull()
	up := start()
	defer up.Close()
	sent := make(chan error, 1)
	go func() {
		if err := send(up); err != nil {
			sent <- err
			return
		}
		sent <- up.Commit()
	}()
	select {
	case err := <-sent:
		if errors.As(err, new(*guest.Failure)) {
			return err
		}
		return s.explain(err)
	case <-ctx.Done():
		return ctx.Err()
	case <-full.Done():
		return context.Cause(full)
	case <-s.life.Done():
		return s.Err()
	}
}

// putFiles stores a request's files, and ends the sandbox if that takes longer than is allowed.
func (s *Sandbox) putFiles(ctx context.Context, allowed time.Duration, files []File) error {
	if len(files) == 0 {
		return nil
	}
	dog := s.watchdog(allowed)
	defer dog.stop()
	return s.upload(ctx, s.Workspace(), func(up *guest.Upload) error {
		for _, file := range files {
			content, err := file.Reader()
			if err != nil {
				return fmt.Errorf("read the input %q: %w", file.Path, err)
			}
			dog.extend(timePerFile)
			err = up.Add(inputEntry(file), io.TeeReader(content, dog))
			if content.Close(); err != nil {
				return err
			}
		}
		return nil
	})
}

func inputEntry(file File) guest.Entry {
	e := guest.Entry{Kind: guest.File, Name: file.Path, Mode: file.Permissions(), Size: file.Len(), Target: file.Link}
	if file.Folder {
		e.Kind = guest.Folder
	} else if file.Link != "" {
		e.Kind = guest.Link
	}
	return e
}

// PutFiles stores files, links and folders in the workspace, as a Request's Files are, beside whatever is running.
func (s *Sandbox) PutFiles(ctx context.Context, files []File) error {
	if err := checkFiles(files, "", s.policy.Limits.Input); err != nil {
		return err
	}
	if err := s.disk.admit(spec.TotalLen(files)); err != nil {
		return err
	}
	return s.use(func() error { return s.putFiles(ctx, startTimeout, files) })
}

// ReadFile copies a regular file to w. It follows no link at the end of the
// name. If there is no such file, the error wraps fs.ErrNotExist.
func (s *Sandbox) ReadFile(ctx context.Context, name string, w io.Writer) error {
	if err := checkPath("path", name); err != nil {
		return err
	}
	return s.use(func() error { return s.readFile(ctx, name, copyTo(w)) })
}

func copyTo(w io.Writer) func(guest.Entry, io.Reader) error {
	return func(_ guest.Entry, content io.Reader) error {
		_, err := io.Copy(w, content)
		return err
	}
}

func (s *Sandbox) readFile(ctx context.Context, name string, read func(guest.Entry, io.Reader) error) error {
	return readOne(ctx, name, s.session.Download(guest.OneFile, s.inWorkspace(name), 1, s.policy.Limits.Output), read)
}

// readOne hands read the one file of a download, which it closes.
func readOne(ctx context.Context, name string, down *guest.Download, read func(guest.Entry, io.Reader) error) error {
	defer down.Close()
	return closeOnCancel(ctx, down, func() error {
		entry, err := down.Next()
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, io.EOF):
			return fmt.Errorf("%q: %w", name, fs.ErrNotExist)
		case errors.As(err, new(*guest.Failure)):
			entry.Kind = guest.Unreadable
		case err != nil:
			return err
		}
		if entry.Kind == guest.TooBig {
			return spec.Invalid("files", "%q: %s, which limits.output_bytes sets; read it in ranges", name, skipText(entry.Kind))
		} else if entry.Kind != guest.File {
			return spec.Invalid("files", "%q: %s", name, skipText(entry.Kind))
		}
		return read(entry, down)
	})
}

// closeOnCancel calls f, which waits on a stream, and ends that wait if the context ends first.
func closeOnCancel(ctx context.Context, stream io.Closer, f func() error) error {
	stop := context.AfterFunc(ctx, func() { stream.Close() })
	if err := f(); stop() {
		return err
	}
	return ctx.Err()
}
