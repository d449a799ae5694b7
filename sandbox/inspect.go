package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// FileDetails say more than a FileInfo: the owner, where a link finally leads, and extended attributes.
type FileDetails = guest.Details

// maxDescribed bounds the bytes that describe the files of one answer.
const maxDescribed = 32 * mib

// Inspect describes what is at a path, with those of its extended attributes whose names begin with prefix.
func (s *Sandbox) Inspect(ctx context.Context, name, prefix string) (FileDetails, error) {
	found, err := s.inspect(ctx, name, 0, prefix)
	if err != nil {
		return FileDetails{}, err
	} else if len(found) != 1 {
		return FileDetails{}, s.explain(fmt.Errorf("%w: %d entries for one path", guest.ErrProtocol, len(found)))
	}
	return found[0], nil
}

// InspectTree is Inspect for all that is up to depth levels below a folder, in the order of the names and each
// folder before its content. It follows no link below the folder, and enters no folder that is closed to the user.
func (s *Sandbox) InspectTree(ctx context.Context, folder string, depth int, prefix string) ([]FileDetails, error) {
	if depth < 1 {
		return nil, spec.Invalid("depth", "%d is less than 1", depth)
	}
	return s.inspect(ctx, folder, depth, prefix)
}

func (s *Sandbox) inspect(ctx context.Context, name string, depth int, prefix string) (found []FileDetails, _ error) {
	if err := errors.Join(checkPath("path", name), Attributes{Prefix: prefix}.check()); err != nil {
		return nil, err
	}
	err := s.use(func() error {
		files := s.session.Inspect(s.inWorkspace(name), depth, prefix)
		defer files.Close()
		return closeOnCancel(ctx, files, func() error {
			for len(found) <= maxTreeEntries && files.Received <= maxDescribed {
				next, err := files.Next()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return fileError(name, err)
				}
				found = append(found, next)
			}
			return spec.Invalid("path", "%.100q has more than %d entries, or %s of names; list fewer levels", name, maxTreeEntries, bytesize.Format(maxDescribed))
		})
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}
