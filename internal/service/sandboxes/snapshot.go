package sandboxes

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Snapshot keeps a sandbox's workspace and home in the store. A persistent one that is paused or stopped stays so.
func (s *Service) Snapshot(ctx context.Context, caller store.Caller, id string) (*store.Snapshot, error) {
	return s.makeSnapshot(ctx, caller, id, nil)
}

// SnapshotAsTemplate is Snapshot, and also remembers the sandbox's profile and variables, under a name that may be empty.
func (s *Service) SnapshotAsTemplate(ctx context.Context, caller store.Caller, id, name string) (*store.Snapshot, error) {
	k, b, err := s.find(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}
	template := &store.Template{Name: name, Profile: b.Profile}
	if k != nil {
		template.Env = k.shared.Env()
	} else {
		template.Env = b.Stored.Env
	}
	return s.makeSnapshot(ctx, caller, id, template)
}

func (s *Service) makeSnapshot(ctx context.Context, caller store.Caller, id string, template *store.Template) (*store.Snapshot, error) {
	write, release, err := s.archiver(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	defer release()
	s.balance(ctx, caller)
	total, err := s.usage(ctx, s.store.Reader, caller)
	if err != nil {
		return nil, err
	}
	fits := func(bytes, files int64) error {
		return s.checkToken(total, store.Usage{Snapshots: 1, Bytes: bytes, Files: files})
	}
	if err := fits(0, 0); err != nil {
		return nil, err
	}
	waiting := s.admission.Spool(s.home, caller)
	defer waiting.Close()
	var archive sandbox.File
	err = s.withPlace(ctx, caller, func() (err error) {
		archive, err = spoolArchive(waiting, write, func(bytes int64) error { return cmp.Or(fits(bytes, 0), s.checkReserve(checkEvery)) })
		return err
	})
	if err != nil {
		return nil, err
	}
	made := &store.Snapshot{ID: store.NewID("snap"), Sandbox: id, Caller: caller, Size: archive.Size, SHA256: archive.SHA256, CreatedAt: store.Now(), Template: template}
	if made.Files, err = countEntries(archive); err != nil {
		return nil, fmt.Errorf("read the archive of sandbox %s: %w", id, err)
	}
	if err = s.storeArchive(ctx, made.ID, archive); err == nil {
		err = s.store.WriteDurable(ctx, func(tx *store.Tx) error {
			if b, err := tx.Sandbox(ctx, id); err != nil {
				return err
			} else if b.Persistent && b.Status == store.SandboxEnded { // its files were being removed while they were read
				return gone(id, b.Reason)
			}
			if total, err = s.usage(ctx, tx.Reader, caller); err != nil {
				return err
			} else if err := fits(made.Size, made.Files); err != nil {
				return err
			}
			return tx.AddSnapshot(ctx, made)
		})
	}
	if ctx = context.WithoutCancel(ctx); err != nil {
		_ = s.store.Write(ctx, func(tx *store.Tx) error { return tx.DropBlobs(ctx, made.ID) }) // or else retention does
		return nil, err
	}
	s.balance(ctx, caller)
	return made, nil
}

// archiver returns what writes a sandbox's files as one archive: the host if the sandbox is at rest on a disk, or else the sandbox.
// That one is started now, since a start takes a place of its own, and could wait in vain for the snapshot's.
func (s *Service) archiver(ctx context.Context, caller store.Caller, id string) (write func(io.Writer) error, release func(), _ error) {
	k, b, err := s.find(ctx, caller, id, false)
	if err != nil {
		return nil, nil, err
	}
	if b.Persistent && (k == nil && b.Stored.Ready || k != nil && k.isPaused()) {
		return s.packer(ctx, id), func() {}, s.checkFolder(id)
	}
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return nil, nil, err
	}
	return func(w io.Writer) error { return lease.Explain(lease.Kept.Sandbox().Export(ctx, w)) }, lease.Release, nil
}

// packer returns what writes a disk of this home as one archive.
func (s *Service) packer(ctx context.Context, id string) func(io.Writer) error {
	return func(w io.Writer) error {
		b, err := s.store.Sandbox(ctx, id)
		if err == nil && b.Stored != nil && volume.HasDevice(s.diskPath(id)) { // which is copied first
			err = s.checkReserve(b.Stored.Bytes)
		}
		if err == nil {
			err = s.runner.ExportDisk(ctx, s.diskPath(id), b.Policy, w)
		}
		if errors.Is(err, volume.ErrUnpackable) || errors.Is(err, volume.ErrChanged) {
			return fmt.Errorf("%w: %w", runs.ErrConflict, err)
		}
		return err
	}
}

// spoolArchive copies what write writes to a spool, for as long as check accepts its size so far.
func spoolArchive(to *spool.Spool, write func(io.Writer) error, check func(bytes int64) error) (sandbox.File, error) {
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(write(w))
	}()
	defer func() { r.Close(); <-written }()
	return to.Add("files.tar", &checkedReader{Reader: r, check: check})
}

const checkEvery = 1 << 20

// checkedReader asks check, before the first byte and after each checkEvery, whether to go on.
type checkedReader struct {
	io.Reader
	check      func(bytes int64) error
	read, next int64
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if r.read >= r.next {
		if err := r.check(r.read); err != nil {
			return 0, err
		}
		r.next = r.read + checkEvery
	}
	n, err := r.Reader.Read(p)
	r.read += int64(n)
	return n, err
}

// storeArchive puts an archive in the store. One goes in at a time, so that two cannot both count on the same free space.
func (s *Service) storeArchive(ctx context.Context, holder string, archive sandbox.File) error {
	s.storing.Lock()
	defer s.storing.Unlock()
	if err := s.checkReserve(archive.Size); err != nil {
		return err
	}
	return s.store.PutFile(ctx, holder, archive)
}

func countEntries(archive sandbox.File) (n int64, err error) {
	content, err := archive.Reader()
	if err != nil {
		return 0, err
	}
	defer content.Close()
	for entries := tar.NewReader(content); ; n++ {
		if _, err := entries.Next(); errors.Is(err, io.EOF) {
			return n, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// snapshot returns a snapshot, if it is the caller's or anyone's will do.
func (s *Service) snapshot(ctx context.Context, caller store.Caller, id string, anyones bool) (*store.Snapshot, error) {
	if store.IsID("snap", id) {
		found, err := s.store.Snapshot(ctx, id)
		if err == nil && (anyones || found.Caller.ID == caller.ID) {
			return found, nil
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("snapshot %.80q: %w", id, store.ErrNotFound)
}

// Snapshots lists the caller's snapshots, newest first. An admin sees everyone's, so as to clear up after a revoked token.
func (s *Service) Snapshots(ctx context.Context, caller store.Caller) ([]*store.Snapshot, error) {
	if caller.Can(store.RoleAdmin) {
		return s.store.Snapshots(ctx, "")
	}
	return s.store.Snapshots(ctx, caller.ID)
}

// DeleteSnapshot deletes the caller's snapshot or, for an admin, anyone's. The sandboxes that started from it do not need it.
func (s *Service) DeleteSnapshot(ctx context.Context, caller store.Caller, id string) error {
	found, err := s.snapshot(ctx, caller, id, caller.Can(store.RoleAdmin))
	if err != nil {
		return err
	}
	if err := s.store.Write(ctx, func(tx *store.Tx) error { return tx.DropSnapshot(ctx, id, caller.String()) }); err != nil {
		return err
	}
	s.balance(ctx, found.Caller)
	return nil
}
