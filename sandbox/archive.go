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

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// maxTreeEntries bounds a tree on its way in or out, and maxExportEntries all of a sandbox that has no bound of its own.
	maxTreeEntries   = 100_000
	maxExportEntries = 1_000_000
	archiveBuffer    = 64 << 10
)

type exportedFolder struct{ name, path string }

// exported lists the folders of an export, by their names in it. Those are the same for every user.
func (s *Sandbox) exported() []exportedFolder {
	return []exportedFolder{{"workspace", spec.Workspace}, {"home", s.Home()}}
}

// treeBound is how much an archive may hold, and the setting that says so.
type treeBound struct {
	entries int
	bytes   int64
	setting string
}

func (b treeBound) tooMany() error {
	return spec.Invalid("files", "the tree has more than %d entries", b.entries)
}

func (b treeBound) tooBig() error {
	return spec.Invalid(b.setting, "the tree holds more than %s", bytesize.Format(b.bytes))
}

func inputBound(limits Limits) treeBound {
	return treeBound{maxTreeEntries, limits.Input, "limits.input_bytes"}
}

// exportBound is what the workspace and the home can hold.
func (s *Sandbox) exportBound() treeBound {
	if s.disk != nil { // with room for holes, and for a disk that is past its bounds
		used := s.DiskUsage()
		return treeBound{int(2*max(s.disk.size.Files, used.Files)) + len(s.exported()), 2 * max(s.disk.size.Bytes, used.Bytes), "disk"}
	}
	return treeBound{maxExportEntries, int64(len(s.exported())) * s.policy.Limits.Scratch, "limits.scratch_bytes"}
}

// CheckTree reads a tar archive, and returns the *RequestError that WriteTree
// would for its names, its kinds of entry, its size or its format. Checking an
// archive first keeps a bad one from changing anything.
func CheckTree(archive io.Reader, limits Limits) error {
	return readArchive(archive, inputBound(limits), func(guest.Entry, io.Reader) error { return nil })
}

// WriteTree unpacks a tar archive below a folder, with its modes, times, empty
// folders, symbolic links and hard links to earlier files, and without owners or
// set-id bits. It refuses an entry outside the folder or below one of the
// archive's links. After an error, entries before the faulty one may be in place.
func (s *Sandbox) WriteTree(ctx context.Context, folder string, archive io.Reader) error {
	if err := checkPath("path", folder); err != nil {
		return err
	}
	return s.use(func() error {
		return s.upload(ctx, s.inWorkspace(folder), func(up *guest.Upload) error {
			return readArchive(archive, inputBound(s.policy.Limits), up.Add)
		})
	})
}

// Import unpacks what Export wrote, over what is there, as WriteTree does. It is
// bounded by the room in the sandbox, and not by the limit on inputs.
func (s *Sandbox) Import(ctx context.Context, archive io.Reader) error {
	return s.use(func() error {
		return s.upload(ctx, "/", func(up *guest.Upload) error {
			return readArchive(archive, s.exportBound(), func(e guest.Entry, content io.Reader) (err error) {
				if e.Kind == guest.Folder && !strings.Contains(e.Name, "/") { // the sandbox has its own
					return nil
				}
				if e.Name, err = s.importedPath(e.Name); err == nil && e.Kind == guest.HardLink {
					e.Target, err = s.importedPath(e.Target)
				}
				if err != nil {
					return err
				}
				return up.Add(e, content)
			})
		})
	})
}

func (s *Sandbox) importedPath(name string) (string, error) {
	top, rest, _ := strings.Cut(name, "/")
	for _, folder := range s.exported() {
		if top == folder.name && rest != "" {
			return folder.path + "/" + rest, nil
		}
	}
	return "", spec.Invalid("files", "%.100q is below neither workspace/ nor home/", name)
}

// readArchive hands each entry to add, once it has been checked.
func readArchive(archive io.Reader, bound treeBound, add func(guest.Entry, io.Reader) error) error {
	from, seen, room := tar.NewReader(bufio.NewReaderSize(archive, archiveBuffer)), treeNames{".": guest.Folder}, bound.bytes
	for count := 0; ; count++ {
		header, err := from.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return archiveError(err)
		case count == bound.entries:
			return bound.tooMany()
		case header.Typeflag == tar.TypeXGlobalHeader: // git archive's note of the commit
			continue
		}
		entry, err := entryOf(header)
		if err != nil {
			return err
		} else if room -= entry.Size; room < 0 {
			return bound.tooBig()
		} else if err := seen.add(entry); err != nil {
			return err
		} else if len(seen) > 2*bound.entries { // the folders that names imply take memory too
			return bound.tooMany()
		}
		if err := add(entry, from); errors.Is(err, io.ErrUnexpectedEOF) {
			return archiveError(err)
		} else if err != nil {
			return err
		}
	}
}

func archiveError(err error) error {
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF) {
		return spec.Invalid("files", "the archive is cut short, compressed or not a tar: %v", err)
	}
	return fmt.Errorf("read the archive: %w", err)
}

func entryOf(header *tar.Header) (guest.Entry, error) {
	e := guest.Entry{Name: path.Clean(header.Name), Mode: fs.FileMode(header.Mode), ModTime: header.ModTime}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		e.Kind, e.Size = guest.File, header.Size
	case tar.TypeDir:
		e.Kind = guest.Folder
	case tar.TypeSymlink:
		e.Kind, e.Target = guest.Link, header.Linkname
	case tar.TypeLink:
		e.Kind, e.Target = guest.HardLink, path.Clean(header.Linkname)
	default:
		return e, spec.Invalid("files", "%.100q is not a file, a folder or a link", header.Name)
	}
	if path.IsAbs(e.Name) || strings.HasPrefix(e.Name+"/", "../") {
		return e, spec.Invalid("files", "%.100q does not stay below the folder", header.Name)
	}
	if e.Kind == guest.Link && e.Target == "" {
		return e, spec.Invalid("files", "%.100q is a link to nothing", header.Name)
	}
	for part := range strings.SplitSeq(e.Name, "/") {
		if len(part) > guest.MaxName {
			return e, spec.Invalid("files", "%.100q has a part of over %d bytes", header.Name, guest.MaxName)
		}
	}
	return e, cmp.Or(checkPath("files", e.Name), checkPath("files", e.Target))
}

// treeNames holds the kind of each name that an archive has used or implied so far.
type treeNames map[string]guest.Kind

func (seen treeNames) add(e guest.Entry) error {
	if e.Kind == guest.HardLink {
		if e.Kind = seen[e.Target]; e.Kind != guest.File && e.Kind != guest.Link {
			return spec.Invalid("files", "%.100q is a hard link to %.100q, which is no earlier file of the archive", e.Name, e.Target)
		}
	}
	if was, taken := seen[e.Name]; taken && (was == guest.Folder) != (e.Kind == guest.Folder) {
		return spec.Invalid("files", "%.100q is given as a folder and as something else", e.Name)
	}
	seen[e.Name] = e.Kind
	for folder := path.Dir(e.Name); seen[folder] != guest.Folder; folder = path.Dir(folder) {
		if _, taken := seen[folder]; taken {
			return spec.Invalid("files", "%.100q is below a link or a file", e.Name)
		}
		seen[folder] = guest.Folder
	}
	return nil
}

// ReadTree writes all below a folder to w as a tar archive, as WriteTree takes
// it. Pipes and sockets are left out. No entry lies outside the folder or below
// a link, but a link's target is whatever the code chose.
func (s *Sandbox) ReadTree(ctx context.Context, folder string, w io.Writer) error {
	if err := checkPath("path", folder); err != nil {
		return err
	}
	return s.writeArchive(w, treeBound{maxTreeEntries, s.policy.Limits.Output, "limits.output_bytes"}, func(to *archiveWriter) error {
		return fileError(folder, to.addTree(ctx, guest.Tree, s.inWorkspace(folder), ""))
	})
}

// Export writes the workspace and the home to w as one tar archive, below
// "workspace/" and "home/". It is as ReadTree, but keeps hard links, and is
// bounded by the room in the sandbox, not by the limit on outputs. Processes go on meanwhile.
func (s *Sandbox) Export(ctx context.Context, w io.Writer) error {
	return s.writeArchive(w, s.exportBound(), func(to *archiveWriter) error {
		for _, folder := range s.exported() {
			if err := to.addTree(ctx, guest.LinkedTree, folder.path, folder.name+"/"); err != nil {
				return fileError(folder.path, err)
			}
		}
		return nil
	})
}

// archiveWriter turns downloads into one archive.
type archiveWriter struct {
	session     *guest.Session
	tar         *tar.Writer
	bound, left treeBound
}

func (s *Sandbox) writeArchive(w io.Writer, bound treeBound, fill func(*archiveWriter) error) error {
	return s.use(func() error {
		buffered := bufio.NewWriterSize(w, archiveBuffer)
		to := &archiveWriter{s.session, tar.NewWriter(buffered), bound, bound}
		if err := fill(to); err != nil {
			return err
		}
		return cmp.Or(to.tar.Close(), buffered.Flush())
	})
}

func (a *archiveWriter) addTree(ctx context.Context, selection guest.Selection, folder, prefix string) error {
	down := a.session.Download(selection, folder, a.left.entries, a.left.bytes)
	defer down.Close()
	return closeOnCancel(ctx, down, func() error {
		buffer := make([]byte, archiveBuffer)
		for {
			e, err := down.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			} else if err := a.addHeader(e, prefix); err != nil {
				return err
			} else if _, err := io.CopyBuffer(a.tar, down, buffer); err != nil {
				return fmt.Errorf("%.100q: %w", e.Name, err)
			}
		}
	})
}

func (a *archiveWriter) addHeader(e guest.Entry, prefix string) error {
	header := &tar.Header{Name: prefix + e.Name, Mode: int64(e.Mode), ModTime: e.ModTime, Format: tar.FormatPAX}
	switch a.left.entries--; {
	case a.left.entries < 0:
		return a.bound.tooMany()
	case e.Kind == guest.TooBig:
		return a.bound.tooBig()
	case e.Kind == guest.NotRegular:
		return nil
	case e.Kind == guest.File:
		header.Typeflag, header.Size = tar.TypeReg, e.Size
		a.left.bytes -= e.Size
	case e.Kind == guest.Folder:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
	case e.Kind == guest.Link:
		header.Typeflag, header.Linkname = tar.TypeSymlink, e.Target
	case e.Kind == guest.HardLink:
		header.Typeflag, header.Linkname = tar.TypeLink, prefix+e.Target
	default:
		return spec.Invalid("files", "%.100q: %s", header.Name, skipText(e.Kind))
	}
	return a.tar.WriteHeader(header)
}
