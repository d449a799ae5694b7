package sandbox

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// maxTreeEntries bounds a tree on its way in or out.
const maxTreeEntries = 100_000

// WriteFile stores size bytes as a file, whole or not at all, and makes the
// folders above it. Like every path of a Sandbox, name is absolute or relative
// to /workspace. Canceling returns at once, even while a read of content blocks.
func (s *Sandbox) WriteFile(ctx context.Context, name string, mode fs.FileMode, size int64, content io.Reader) error {
	if err := cmp.Or(checkPath("path", name), checkInputSize(size, s.policy.Limits.Input)); err != nil {
		return err
	}
	return s.use(func() error {
		return s.upload(ctx, spec.Workspace, func(up *guest.Upload) error {
			return up.Add(guest.Entry{Kind: guest.File, Name: inWorkspace(name), Mode: mode, Size: size}, content)
		})
	})
}

// WriteTree unpacks a tar archive below a folder, with its modes, times, empty
// folders and symbolic links, and without owners or set-id bits. After an
// error, the entries before the faulty one are in place.
func (s *Sandbox) WriteTree(ctx context.Context, folder string, archive io.Reader) error {
	if err := checkPath("path", folder); err != nil {
		return err
	}
	return s.use(func() error {
		return s.upload(ctx, inWorkspace(folder), func(up *guest.Upload) error {
			from := tar.NewReader(archive)
			var total int64
			for count := 0; ; count++ {
				header, err := from.Next()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return fmt.Errorf("read the archive: %w", err)
				} else if count == maxTreeEntries {
					return spec.Invalid("files", "the archive has more than %d entries", maxTreeEntries)
				} else if header.Typeflag == tar.TypeXGlobalHeader { // git archive's note of the commit
					continue
				}
				entry, err := entryOf(header)
				total += min(entry.Size, s.policy.Limits.Input+1)
				if err := cmp.Or(err, checkInputSize(total, s.policy.Limits.Input)); err != nil {
					return err
				}
				if err := up.Add(entry, from); err != nil {
					return err
				}
			}
		})
	})
}

func entryOf(header *tar.Header) (guest.Entry, error) {
	e := guest.Entry{Name: path.Clean(header.Name), Mode: fs.FileMode(header.Mode), ModTime: header.ModTime}
	switch header.Typeflag {
	case tar.TypeReg:
		e.Kind, e.Size = guest.File, header.Size
	case tar.TypeDir:
		e.Kind = guest.Folder
	case tar.TypeSymlink:
		e.Kind, e.Target = guest.Link, header.Linkname
	default:
		return e, spec.Invalid("files", "%.100q is not a file, a folder or a symbolic link", header.Name)
	}
	if path.IsAbs(e.Name) || strings.HasPrefix(e.Name+"/", "../") || strings.Contains(e.Name+e.Target, "\x00") {
		return e, spec.Invalid("files", "%.100q does not stay below the folder", header.Name)
	}
	return e, nil
}

// upload commits what send adds. Send runs in a goroutine of its own, since it reads what a caller may never deliver.
func (s *Sandbox) upload(ctx context.Context, root string, send func(*guest.Upload) error) (err error) {
	up := s.session.Upload(root)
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
	case err = <-sent:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return s.Err()
	}
	switch {
	case errors.Is(err, guest.ErrNoSpace):
		return spec.Invalid("limits.scratch_bytes", "the code and the input files do not fit in the scratch space")
	case errors.As(err, new(*guest.Failure)), errors.Is(err, guest.ErrWrongSize):
		return spec.Invalid("files", "cannot store %v", err)
	}
	return s.explain(err)
}

// putFiles stores a request's files, and ends the sandbox if that takes longer than is allowed.
func (s *Sandbox) putFiles(ctx context.Context, allowed time.Duration, files []File) error {
	if len(files) == 0 {
		return nil
	}
	dog := s.watchdog(allowed)
	defer dog.stop()
	return s.upload(ctx, spec.Workspace, func(up *guest.Upload) error {
		for _, file := range files {
			content, err := file.Reader()
			if err != nil {
				return fmt.Errorf("read the input %q: %w", file.Path, err)
			}
			dog.extend(timePerFile)
			err = up.Add(guest.Entry{Kind: guest.File, Name: file.Path, Mode: 0o644, Size: file.Len()}, io.TeeReader(content, dog))
			if content.Close(); err != nil {
				return err
			}
		}
		return nil
	})
}

// ReadFile copies a regular file to w. It follows no link at the end of the
// name. If there is no such file, the error wraps fs.ErrNotExist.
func (s *Sandbox) ReadFile(ctx context.Context, name string, w io.Writer) error {
	if err := checkPath("path", name); err != nil {
		return err
	}
	return s.use(func() error {
		return s.readFile(ctx, name, func(_ guest.Entry, content io.Reader) error {
			_, err := io.Copy(w, content)
			return err
		})
	})
}

func (s *Sandbox) readFile(ctx context.Context, name string, read func(guest.Entry, io.Reader) error) error {
	down := s.session.Download(guest.OneFile, inWorkspace(name), 1, s.policy.Limits.Output)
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
		if entry.Kind != guest.File {
			return spec.Invalid("files", "%q: %s", name, skipText(entry.Kind))
		}
		return read(entry, down)
	})
}

// ReadTree writes all below a folder to w as a tar archive, as WriteTree takes
// it. Pipes and sockets are left out. No entry lies outside the folder or below
// a link, but a link's target is whatever the code chose.
func (s *Sandbox) ReadTree(ctx context.Context, folder string, w io.Writer) error {
	if err := checkPath("path", folder); err != nil {
		return err
	}
	return s.use(func() error {
		down := s.session.Download(guest.Tree, inWorkspace(folder), maxTreeEntries, s.policy.Limits.Output)
		defer down.Close()
		return closeOnCancel(ctx, down, func() error {
			buffered := bufio.NewWriterSize(w, 64<<10)
			if err := s.writeArchive(tar.NewWriter(buffered), down); err != nil {
				return err
			}
			return buffered.Flush()
		})
	})
}

func (s *Sandbox) writeArchive(to *tar.Writer, down *guest.Download) error {
	buffer := make([]byte, 64<<10)
	for count := 0; ; count++ {
		e, err := down.Next()
		header := &tar.Header{Name: e.Name, Mode: int64(e.Mode), ModTime: e.ModTime, Format: tar.FormatPAX}
		switch {
		case errors.Is(err, io.EOF):
			return to.Close()
		case err != nil:
			return err
		case count == maxTreeEntries:
			return spec.Invalid("files", "the tree has more than %d entries", maxTreeEntries)
		case e.Kind == guest.TooBig:
			return spec.Invalid("limits.output_bytes", "the tree holds more than %s", bytesize.Format(s.policy.Limits.Output))
		case e.Kind == guest.NotRegular:
			continue
		case e.Kind == guest.File:
			header.Typeflag, header.Size = tar.TypeReg, e.Size
		case e.Kind == guest.Folder:
			header.Typeflag, header.Name = tar.TypeDir, e.Name+"/"
		case e.Kind == guest.Link:
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.Target
		default:
			return spec.Invalid("files", "%.100q: %s", e.Name, skipText(e.Kind))
		}
		if err := to.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(to, down, buffer); err != nil {
			return fmt.Errorf("%.100q: %w", e.Name, err)
		}
	}
}

// closeOnCancel calls f, which waits on a stream, and ends that wait if the context ends first.
func closeOnCancel(ctx context.Context, stream io.Closer, f func() error) error {
	stop := context.AfterFunc(ctx, func() { stream.Close() })
	if err := f(); stop() {
		return err
	}
	return ctx.Err()
}
