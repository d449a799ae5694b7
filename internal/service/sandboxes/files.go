package sandboxes

import (
	"context"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// These each open the workspace for one operation, and leave any warnings for a later answer.

// PutFiles is Files.Put.
func (s *Service) PutFiles(ctx context.Context, caller store.Caller, id string, files []sandbox.File) error {
	f, err := s.openWorkspace(ctx, caller, id)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Put(ctx, files)
}

// ListFiles is Files.List.
func (s *Service) ListFiles(ctx context.Context, caller store.Caller, id string) ([]sandbox.File, error) {
	f, err := s.openWorkspace(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.List(ctx)
}

// GetFile is Files.Read.
func (s *Service) GetFile(ctx context.Context, caller store.Caller, id, path string, save sandbox.SaveFunc) (sandbox.File, error) {
	f, err := s.openWorkspace(ctx, caller, id)
	if err != nil {
		return sandbox.File{}, err
	}
	defer f.Close()
	return f.Read(ctx, path, save)
}
