package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// disksFolder, in GLOVEBOX_HOME, has a folder for each persistent sandbox.
const disksFolder = "disks"

func (s *Service) diskPath(id string) string { return filepath.Join(s.home, disksFolder, id) }

// HomeID names this GLOVEBOX_HOME among those that share the store. The name is
// kept beside the disks, so that it goes wherever they go.
func (s *Service) HomeID() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.homeID != "" {
		return s.homeID, nil
	}
	file := s.diskPath("home-id")
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createOnce(file, store.NewID("home")+"\n"); err == nil {
			text, err = os.ReadFile(file)
		}
	}
	if id := strings.TrimSpace(string(text)); err != nil {
		return "", fmt.Errorf("name the folder of the sandboxes' disks: %w", err)
	} else if store.IsID("home", id) {
		s.homeID = id
		return id, nil
	}
	return "", fmt.Errorf("%s is damaged; it should hold the name under which the store knows these disks", file)
}

// createOnce writes a whole file or none, and leaves one that another process has made.
func createOnce(name, text string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(text)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// isHere says whether this process can start a disk: it is in this home, or was restored and is in none yet.
func (s *Service) isHere(disk *store.Disk) (bool, error) {
	home, err := s.HomeID()
	return disk.Home == "" || disk.Home == home, err
}

// restart begins to start a stopped sandbox, or returns the instance that another call has begun.
func (s *Service) restart(ctx context.Context, caller store.Caller, b *store.Sandbox) (*instance, error) {
	plan, err := s.runs.PlanRestart(ctx, caller, b, s.overrides[b.Profile])
	if err != nil {
		return nil, err
	}
	k := newInstance(*b, plan.Request.Policy, plan.Shared)
	lost := "the sandbox was started again: its files were kept, and its processes and variables were lost"
	if b.Reason != "" {
		lost += " when it stopped (" + b.Reason + ")"
	}
	k.warnings = append([]string{lost}, plan.Warnings...)
	if err := s.checkHealth(ctx, k); err != nil {
		return nil, err
	}
	first, err := s.reserve(k)
	if first == k {
		go s.live(k, plan.Request, func(ctx context.Context) error { return s.claim(ctx, caller, k) })
	}
	return first, err
}

// claim makes this process the one that runs a stopped sandbox, unless another has done so since it was read.
func (s *Service) claim(ctx context.Context, caller store.Caller, k *instance) error {
	home, err := s.HomeID()
	if err != nil {
		return err
	}
	return s.store.Write(ctx, func(tx *store.Tx) error {
		b, err := tx.Sandbox(ctx, k.record.ID)
		switch {
		case err != nil:
			return err
		case b.Status == store.SandboxEnded:
			return gone(b.ID, b.Reason)
		case b.Owner != s.store.Owner() && (b.Owner != k.record.Owner || b.State != store.SandboxStopped):
			return fmt.Errorf("%w: another Glovebox process has just started sandbox %s; try again", runs.ErrConflict, b.ID)
		case b.Stored.Home == "":
			// A folder from before the restore may have newer work than the backup.
			path := s.diskPath(b.ID)
			if err := os.Rename(path, fmt.Sprint(path, ".before-restore-", time.Now().Unix())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if k.noteTimeout(); b.Suspended() {
			s.resumeTimeout(b)
		}
		b.Owner, b.State, b.Reason, b.Stored.Home, b.IdleMS = s.store.Owner(), store.SandboxRunning, "", home, s.bounds.Idle.Milliseconds()
		s.renew(b)
		*k.record.Stored = *b.Stored
		if err := tx.SaveSandbox(ctx, b); err != nil {
			return err
		}
		return s.audit(ctx, tx, "sandbox.started", caller, b.ID, "policy", k.policy.Digest())
	})
}

// renew starts a persistent sandbox's retention again, unless its timeout is to delete it.
func (s *Service) renew(b *store.Sandbox) {
	if t := b.Timeout; t != nil && t.Action == store.TimeoutDelete && !t.Lifted {
		b.ExpiresAt = t.At
		return
	}
	b.ExpiresAt = later(b.ExpiresAt, store.Now().Add(s.bounds.Retention.Duration))
}

// bootOnDisk starts a persistent sandbox, and at its first start fills its folder.
func (s *Service) bootOnDisk(k *instance, req sandbox.Request) (*sandbox.Kept, error) {
	ctx, id, disk := k.life, k.record.ID, k.record.Stored
	k.saved = sandbox.DiskUsage{Bytes: disk.Bytes, Files: disk.Files}
	total, err := s.usage(ctx, s.store.Reader, k.record.Caller)
	if err != nil {
		return nil, err
	}
	limit := s.diskLimit(total, k.saved)
	req.Disk = &sandbox.Disk{Path: s.diskPath(id), MaxBytes: limit.Bytes, MaxFiles: limit.Files, Reserve: int64(s.bounds.Reserve)}
	if disk.Ready {
		if err := s.checkFolder(id); err != nil { // an empty one would pass for the sandbox
			return nil, err
		}
		return s.runner.Keep(ctx, req)
	}
	if err := volume.Remove(req.Disk.Path); err != nil { // an earlier filling may have been cut off
		return nil, err
	}
	// Restored files are already counted, and must come back even if the quota has since shrunk.
	// Another filesystem may need more blocks for them.
	req.Disk.MaxBytes, req.Disk.MaxFiles = max(limit.Bytes, 2*disk.Bytes), max(limit.Files, 2*disk.Files)
	box, err := s.bootFrom(ctx, req, disk.Seed)
	if err != nil {
		return nil, err
	}
	box.Sandbox().SetDiskLimit(limit.Bytes, limit.Files)
	// Durable, since a disk that is not known to be ready is emptied at its next start.
	err = s.store.WriteDurable(ctx, changeSandbox(ctx, id, func(tx *store.Tx, b *store.Sandbox) error {
		b.Stored.Ready, b.Stored.Seed = true, ""
		return tx.DropBlobs(ctx, id)
	}))
	if err != nil {
		return nil, errors.Join(err, box.Close())
	}
	return box, nil
}

// checkFolder refuses a sandbox whose folder has been filled, and has since gone.
func (s *Service) checkFolder(id string) error {
	if _, err := os.Stat(s.diskPath(id)); err != nil {
		return &sandbox.RefusedError{Cause: "the folder of sandbox " + id + " is missing from " + disksFolder + " in GLOVEBOX_HOME", Fix: "put it back, or delete the sandbox"}
	}
	return nil
}

// discard ends a persistent sandbox, and removes its files if they are here. The end is on
// disk first, so that after a crash half way no call finds a part of them, and Sweep goes on.
func (s *Service) discard(ctx context.Context, id, why string, due func(*store.Sandbox) bool) error {
	err := s.store.WriteDurable(ctx, changeSandbox(ctx, id, func(tx *store.Tx, b *store.Sandbox) error {
		if !due(b) {
			return nil
		}
		return s.endSandbox(ctx, tx, b, why)
	}))
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	b, err := s.store.Sandbox(ctx, id)
	if err != nil || b.Status != store.SandboxEnded || b.Stored == nil {
		return err
	}
	if here, err := s.isHere(b.Stored); err != nil || !here {
		return err
	}
	s.local(id).stop(errors.New(why))
	if b.Stored.Home != "" {
		if err := volume.Remove(s.diskPath(id)); err != nil {
			return fmt.Errorf("remove the files of sandbox %s: %w", id, err)
		}
	}
	if err := s.store.Write(ctx, func(tx *store.Tx) error { return tx.DropDisk(ctx, id) }); err != nil {
		return err
	}
	s.balance(ctx, b.Caller)
	return nil
}

// Sweep deletes the stopped sandboxes whose retention is over, and finishes the deletions that were cut off.
func (s *Service) Sweep(ctx context.Context) (err error) {
	now := store.Now()
	all, err := s.store.DisksDue(ctx, now)
	for _, b := range all {
		if _, failure := s.reconcile(ctx, b); failure != nil {
			return failure
		}
		err = errors.Join(err, s.discard(ctx, b.ID, "it had not run for as long as kept.retention", func(b *store.Sandbox) bool {
			return b.State == store.SandboxStopped && b.ExpiresAt.Before(now)
		}))
	}
	return err
}
