package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	// packAttempts is how often a disk is read whose sandbox keeps moving its folders.
	packAttempts = 3
	packPoll     = 100 * time.Millisecond
)

// BackUpDisks adds each persistent sandbox's files to a copy of the store, as a blob that fills the sandbox at its first
// start after a restore. They wait in folder on their way. LeftOut says of each disk that could not be had why not.
func (s *Service) BackUpDisks(ctx context.Context, backup *store.Store, folder string) (leftOut []error, err error) {
	all, err := backup.OpenSandboxes(ctx)
	if err != nil {
		return nil, err
	}
	for _, b := range all {
		if !b.Persistent {
			continue
		}
		if err := s.backUpDisk(ctx, backup, folder, b); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if errors.Is(err, store.ErrUnavailable) {
			return nil, err
		} else if err != nil {
			if now, unknown := s.store.Sandbox(ctx, b.ID); unknown != nil || now.Status != store.SandboxEnded { // nobody misses a deleted one
				leftOut = append(leftOut, fmt.Errorf("%s: %w", b.ID, err))
			}
		}
	}
	return leftOut, nil
}

func (s *Service) backUpDisk(ctx context.Context, backup *store.Store, folder string, b *store.Sandbox) error {
	if disk := b.Stored; disk.Ready { // or else its seed is in the copy already
		waiting := spool.New(folder)
		defer waiting.Close()
		archive, err := s.fetchDisk(ctx, waiting, b)
		if err != nil {
			return err
		}
		files, err := countEntries(archive)
		if err != nil {
			return err
		}
		if err := backup.PutFile(ctx, b.ID, archive); err != nil {
			return err
		}
		disk.Ready, disk.Seed, disk.Bytes, disk.Files = false, archive.SHA256, max(disk.Bytes, archive.Size), files
	}
	b.State, b.Reason, b.Stored.Home = store.SandboxStopped, "it was restored from a backup", ""
	return backup.Write(ctx, func(tx *store.Tx) error { return tx.SaveSandbox(ctx, b) })
}

// fetchDisk copies a disk's archive to a spool, from this home or through the store from another's server.
func (s *Service) fetchDisk(ctx context.Context, to *spool.Spool, b *store.Sandbox) (archive sandbox.File, err error) {
	unchecked := func(int64) error { return nil }
	if here, err := s.isHere(b.Stored); err != nil {
		return archive, err
	} else if here {
		return s.packDisk(ctx, to, b.ID, unchecked)
	}
	var id string
	err = s.store.Write(ctx, func(tx *store.Tx) (err error) {
		id, err = tx.AskPack(ctx, b.ID, b.Stored.Home)
		return err
	})
	if err != nil {
		return archive, err
	}
	defer func() {
		ctx := context.WithoutCancel(ctx)
		_ = s.store.Write(ctx, func(tx *store.Tx) error { return tx.DropPack(ctx, id) }) // or else retention does
	}()
	digest, err := s.awaitPack(ctx, id, b.Stored.Home)
	if err != nil {
		return archive, err
	}
	return spoolArchive(to, func(w io.Writer) error { return s.store.CopyBlob(ctx, w, digest) }, unchecked)
}

// awaitPack waits for the answer to a request for as long as the home has a server.
func (s *Service) awaitPack(ctx context.Context, id, home string) (digest string, err error) {
	for ; ; time.Sleep(packPoll) {
		switch request, err := s.store.PackRequest(ctx, id); {
		case err != nil || request.Digest != "":
			return request.Digest, err
		case request.Failure != "":
			return "", errors.New("its server could not pack it: " + request.Failure)
		}
		if server, err := s.serverOf(ctx, home, false); err != nil {
			return "", err
		} else if server == "" {
			return "", errors.New("the server that has its files is away")
		}
	}
}

func (s *Service) packDisk(ctx context.Context, to *spool.Spool, id string, check func(int64) error) (archive sandbox.File, err error) {
	for range packAttempts {
		if archive, err = spoolArchive(to, s.packer(ctx, id), check); !errors.Is(err, volume.ErrChanged) {
			break
		}
	}
	return archive, err
}

// AnswerPacks puts in the store the disks of this home that a backup on another machine has asked for.
func (s *Service) AnswerPacks(ctx context.Context) error {
	home, err := s.HomeID()
	if err != nil {
		return err
	}
	requests, err := s.store.UnansweredPacks(ctx, home)
	for _, request := range requests {
		waiting := spool.New(s.home)
		archive, err := s.packDisk(ctx, waiting, request.Sandbox, func(int64) error { return s.checkReserve(checkEvery) })
		if err == nil {
			err = s.storeArchive(ctx, request.ID, archive)
		}
		if waiting.Close(); err != nil {
			request.Failure = fmt.Sprintf("%q", err) // it can have a file's name, in any bytes
		} else {
			request.Digest = archive.SHA256
		}
		if err := s.store.Write(ctx, func(tx *store.Tx) error { return tx.AnswerPack(ctx, request) }); err != nil {
			return err
		}
	}
	return err
}

// RenewDisks starts the retention of a backup's persistent sandboxes again, so that those of an old one are not deleted once it is restored.
func (s *Service) RenewDisks(ctx context.Context, backup *store.Store) error {
	return backup.Write(ctx, func(tx *store.Tx) error {
		all, err := tx.OpenSandboxes(ctx)
		for _, b := range all {
			if b.Persistent {
				s.renew(b)
				err = errors.Join(err, tx.SaveSandbox(ctx, b))
			}
		}
		return err
	})
}
