package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// PutFiles stores files in a kept sandbox. It is a run of no code, so that the
// record holds them as it does any input.
func (s *Service) PutFiles(ctx context.Context, caller store.Caller, id string, files []sandbox.File) error {
	run, err := s.Run(ctx, caller, id, runs.Request{Language: sandbox.Python, Files: files})
	if err == nil && run.Status != sandbox.StatusOK {
		return cmp.Or[error](ctx.Err(), &sandbox.RequestError{Field: "files", Reason: fmt.Sprintf("storing them ended as %s, in %s", run.Status, run.ID)})
	}
	return err
}

// ListFiles returns the names and sizes of a kept sandbox's files.
func (s *Service) ListFiles(ctx context.Context, caller store.Caller, id string) (files []sandbox.File, err error) {
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	err = lease.call(ctx, func() error {
		files, err = lease.Kept.List(ctx)
		return err
	})
	return files, err
}

// GetFile returns a file of a kept sandbox, once its digest is in the audit chain.
// Its content goes to save, so that a slow reader does not keep the sandbox busy.
func (s *Service) GetFile(ctx context.Context, caller store.Caller, id, path string, save sandbox.SaveFunc) (file sandbox.File, err error) {
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return file, err
	}
	defer lease.Release()
	err = lease.call(ctx, func() error {
		file, err = lease.Kept.Save(ctx, path, save)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return file, fmt.Errorf("file %.200q of %s: %w", path, id, store.ErrNotFound)
	} else if err != nil {
		return file, err
	}
	return file, s.store.Write(ctx, func(tx *store.Tx) error {
		return tx.Audit(ctx, store.Event{Kind: "sandbox.file_read", Actor: caller.String(), Subject: id, Detail: map[string]string{"sha256": file.SHA256}})
	})
}
