package runs

import (
	"context"
	"fmt"
	"io"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// NewSpool returns a place for the files of one request. The caller must close it.
func (s *Service) NewSpool() *spool.Spool { return spool.New(s.home) }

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
