package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// Further reasons for an output to stay behind, beside those that the init gives.
const (
	badName  guest.Kind = 'x'
	shrunk   guest.Kind = 's'
	leadsOut guest.Kind = 'o'
)

// outputs is the files that came out of a run, and those that did not.
type outputs struct {
	files, entries []File
	skipped        []skipped
}

// skipped counts the files that share a reason, and names the first.
type skipped struct {
	reason guest.Kind
	first  string
	count  int
}

// collect fetches the workspace's new and changed files. The init says that the
// code has ended, but it may lie, so the time limit holds here too. A sandbox
// that fails is noted in the task; an error is the caller's SaveFile's.
func (t *task) collect(ctx context.Context, req *Request) (found outputs, _ error) {
	if t.lost != nil || t.sandbox.launch.project != nil {
		return found, nil
	}
	s, allowed := t.sandbox, t.sandbox.grace()
	if t.verdict == "" {
		allowed += max(0, t.deadline.Sub(s.now()))
	}
	dog := s.watchdog(allowed)
	defer context.AfterFunc(ctx, dog.hurry)()
	down := s.session.Download(guest.Changes, spec.Workspace, req.Policy.Limits.OutputFiles, req.Policy.Limits.Output)
	defer down.Close()

	err := found.receiveAll(down, req, dog)
	inTime := dog.stop()
	if errors.As(err, new(*saveError)) {
		return found, err
	}
	switch t.lost = err; {
	case inTime || t.verdict != "":
	case ctx.Err() != nil:
		t.verdict = StatusCanceled
	default:
		t.verdict, t.wall = StatusTimeout, s.now().Sub(t.began)
	}
	return found, nil
}

func (o *outputs) receiveAll(down *guest.Download, req *Request, dog *watchdog) error {
	inputs := map[string]File{}
	for _, input := range req.Files {
		inputs[input.Path] = input
	}
	for {
		entry, err := down.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case entry.Kind != guest.File && entry.Kind != guest.Link && entry.Kind != guest.Folder:
			o.skip(entry.Kind, entry.Name)
			continue
		case !safeName(entry.Name):
			o.skip(badName, entry.Name)
			continue
		case entry.Kind != guest.File:
			o.addEntry(entry)
			continue
		}
		dog.extend(timePerFile)
		file, err := receiveFile(entry, io.TeeReader(down, dog), req.SaveFile)
		if input, given := inputs[entry.Name]; errors.Is(err, guest.ErrWrongSize) {
			o.skip(shrunk, entry.Name)
		} else if err != nil {
			return err
		} else if !given || input.Permissions() != file.Permissions() || !sameContent(input, file) {
			o.files = append(o.files, file)
		}
	}
}

func (o *outputs) addEntry(entry guest.Entry) {
	file := File{Path: entry.Name, Folder: entry.Kind == guest.Folder}
	switch {
	case file.Folder:
		file.SetPermissions(entry.Mode)
	case !spec.LinkStaysInside(entry.Name, entry.Target):
		o.skip(leadsOut, entry.Name)
		return
	case !safeText(entry.Target):
		o.skip(badName, entry.Name)
		return
	default:
		file.Link = entry.Target
	}
	o.entries = append(o.entries, file)
}

// saveError is a failure of a caller's SaveFile, as opposed to the sandbox's.
type saveError struct {
	path string
	err  error
}

func (e *saveError) Error() string { return fmt.Sprintf("save the output %q: %v", e.path, e.err) }
func (e *saveError) Unwrap() error { return e.err }

// receiveFile reads a file into memory or, if there is a save, hands it to that.
func receiveFile(entry guest.Entry, content io.Reader, save SaveFunc) (File, error) {
	file, sum := File{Path: entry.Name, Size: entry.Size, MIME: spec.MIME(entry.Name)}, sha256.New()
	file.SetPermissions(entry.Mode)
	from := &stickyReader{from: io.TeeReader(content, sum)}
	var err error
	if save == nil {
		// The size is only a claim, so memory is taken as the bytes come. The reader keeps the error.
		file.Content, _ = io.ReadAll(from)
	} else if file.Open, err = save(entry.Name, from); err != nil && (from.err == nil || errors.Is(from.err, io.EOF)) {
		return file, &saveError{entry.Name, err}
	}
	_, err = io.Copy(io.Discard, from)
	file.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return file, err
}

// stickyReader repeats its first error, so that we see one that a caller has met.
type stickyReader struct {
	from io.Reader
	err  error
}

func (r *stickyReader) Read(p []byte) (n int, _ error) {
	if r.err == nil {
		n, r.err = r.from.Read(p)
	}
	return n, r.err
}

// sameContent is false for an input that can no longer be read: the output is then kept.
func sameContent(input, output File) bool {
	if input.Len() != output.Size {
		return false
	}
	content, err := input.Reader()
	if err != nil {
		return false
	}
	defer content.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, content)
	return err == nil && hex.EncodeToString(sum.Sum(nil)) == output.SHA256
}

func (o *outputs) skip(reason guest.Kind, name string) {
	if i := slices.IndexFunc(o.skipped, func(s skipped) bool { return s.reason == reason }); i >= 0 {
		o.skipped[i].count++
		return
	}
	o.skipped = append(o.skipped, skipped{reason, name[:min(len(name), 100)], 1})
}

func (o *outputs) addTo(r *Result, complete bool) {
	r.Files, r.Entries = append(r.Files, o.files...), o.entries
	if !complete {
		r.Warnings = append(r.Warnings, "the sandbox ended before it had returned its files, so outputs may be lost")
	}
	for _, skipped := range o.skipped {
		what := fmt.Sprintf("the output %q was", skipped.first)
		if skipped.count > 1 {
			what = fmt.Sprintf("%d outputs, first %q, were", skipped.count, skipped.first)
		}
		r.Warnings = append(r.Warnings, what+" left behind: "+skipText(skipped.reason))
		switch skipped.reason {
		case guest.TooBig:
			r.LimitsReached = append(r.LimitsReached, "output")
		case guest.TooMany:
			r.LimitsReached = append(r.LimitsReached, "output_files")
		}
	}
}

func skipText(reason guest.Kind) string {
	switch reason {
	case guest.NotRegular:
		return "not a regular file"
	case guest.TooMany:
		return "past the limit on the count of files"
	case guest.TooBig:
		return "past the limit on the size of outputs"
	case badName:
		return "the name has a backslash, a control character or invalid UTF-8, or is over 1024 bytes"
	case leadsOut:
		return "a link whose target is absolute, or may lead out of the workspace"
	case shrunk:
		return guest.ErrWrongSize.Error()
	}
	return "cannot be read"
}
