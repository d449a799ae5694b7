package runs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// NewSpool returns a place for the files of one of a caller's requests. It must be closed.
func (s *Service) NewSpool(caller Caller) *spool.Spool { return s.admission.Spool(s.home, caller) }

// outputs keeps a run's output files until they are in the record.
type outputs struct {
	*spool.Spool
	// lost says why they cannot all be kept.
	lost error
}

// save is a sandbox.Request.SaveFile that a full disk does not fail, so that the rest of the result, and a kept sandbox, survive that.
func (o *outputs) save(path string, content io.Reader) (open func() (io.ReadCloser, error), err error) {
	if o.lost == nil {
		if open, err = o.Save(path, content); !admission.IsStorage(err) {
			return open, err
		}
		o.lost = err
		o.Close()
	}
	_, err = io.Copy(io.Discard, content)
	return nil, err
}

// loseOutputs fails a run whose output files there is no room for.
func loseOutputs(run *store.Run, cause error) {
	if errors.Is(cause, store.ErrFull) && !errors.As(cause, new(admission.FullError)) {
		cause = errors.New("the server's disk is full") // the database's own words are for the log
	}
	why := fmt.Sprintf("the code ran, but its %s of output files were not kept: %v", bytesize.Format(sizeOf(run.Files)), cause)
	run.Files, run.Entries, run.Warnings = []sandbox.File{}, nil, append(run.Warnings, why)
	if !slices.Contains(run.LimitsReached, "disk") {
		run.LimitsReached = append(run.LimitsReached, "disk")
	}
	if run.Status == sandbox.StatusOK {
		run.Status, run.ExitCode, run.Error = sandbox.StatusError, exitNeverRan, &sandbox.Exception{Type: "StorageError", Message: why}
	}
}

func sizeOf(files []sandbox.File) (size int64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}

// describeInput returns an input file as the record names it.
func describeInput(f sandbox.File) (sandbox.File, error) {
	switch {
	case f.SHA256 != "":
		return f, nil
	case f.Open != nil: // the store and the sandbox would each open it, and might read different bytes
		return f, fmt.Errorf("the input %q has no digest: a stream must come from a spool", f.Path)
	}
	described := spec.NewFile(f.Path, f.Content)
	described.Mode, described.Link, described.Folder = f.Mode, f.Link, f.Folder
	return described, nil
}

// LoadFiles lets a recorded run's input or output files be read. Their content stays
// in the store until it is, and reading does not end with ctx.
func (s *Service) LoadFiles(ctx context.Context, files []sandbox.File) {
	ctx = context.WithoutCancel(ctx)
	for i, f := range files {
		files[i].Content, files[i].Open = nil, func() (io.ReadCloser, error) { return s.store.OpenBlob(ctx, f.SHA256) }
	}
}
