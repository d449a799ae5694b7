package sandboxes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// Setup is what a sandbox is created with, beside what a run would be.
type Setup struct {
	// Persistent keeps the workspace and the home on disk, where they outlast the sandbox's processes.
	Persistent bool
	// PreferPersistent is Persistent, unless the engine or the bounds allow no disk at all.
	PreferPersistent bool
	// From is the ID of one of the caller's snapshots, whose files the sandbox starts with.
	From string
	// User is as in a sandbox.Request.
	User string
	// Metadata is the caller's own, for finding the sandbox again.
	Metadata map[string]string
	// Timeout, when set, takes the place of idleness. Its At is filled in.
	Timeout *store.Timeout
	// Restriction and Settings are those of store.Sandbox.
	Restriction *sandbox.Restriction
	Settings    json.RawMessage
}

const maxMetadata, maxMetadataValue = 32, 1024

// metadataKey has no "=", which a filter puts between a key and its value.
var metadataKey = regexp.MustCompile(`^[\w./:-]{1,64}$`)

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > maxMetadata {
		return spec.Invalid("metadata", "may have at most %d keys", maxMetadata)
	}
	for key, value := range metadata {
		if !metadataKey.MatchString(key) {
			return spec.Invalid("metadata", "the key %.80q is not 1 to 64 letters, digits and any of _ . / : -", key)
		} else if len(value) > maxMetadataValue || !utf8.ValidString(value) {
			return spec.Invalid("metadata", "the value of %s is not text of at most %d bytes", key, maxMetadataValue)
		}
	}
	return nil
}

// Create starts a sandbox whose variables and files last from call to call. The
// request has no code; its Language is the default of the calls.
func (s *Service) Create(ctx context.Context, caller store.Caller, req runs.Request, setup Setup) (*store.Sandbox, error) {
	plan, err := s.runs.Plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	if plan.NeedsApproval() {
		return nil, fmt.Errorf("%w: profile %s needs approval, and a reviewer cannot see what earlier calls left in a kept sandbox; use a throwaway run", runs.ErrForbidden, plan.Profile())
	}
	_, diskless := s.diskless.Load(plan.Profile())
	if !setup.PreferPersistent || setup.Persistent || diskless || s.bounds.DisksPerToken == 0 || plan.Request().Policy.EngineName() == sandbox.Docker {
		return s.create(ctx, caller, plan, setup)
	}
	// Whether the other engines can give a disk depends on the user, the kernel and the filesystem, so it takes a trial.
	onDisk := setup
	onDisk.Persistent = true
	b, err := s.create(ctx, caller, plan, onDisk)
	if errors.As(err, new(*sandbox.RefusedError)) {
		if b, err = s.create(ctx, caller, plan, setup); err == nil {
			s.diskless.Store(plan.Profile(), true)
		}
	}
	return b, err
}

func (s *Service) create(ctx context.Context, caller store.Caller, plan *runs.Plan, setup Setup) (*store.Sandbox, error) {
	record, err := s.newRecord(ctx, caller, plan, setup)
	if err != nil {
		return nil, err
	}
	k := newInstance(*record, record.Policy, plan.Kept(record.ID))
	if err := s.checkHealth(ctx, k); err != nil {
		return nil, err
	}
	if _, err := s.reserve(k); err != nil {
		return nil, err
	}
	go s.live(k, plan.Request(), func(ctx context.Context) error { return s.recordCreation(ctx, record) })
	if err = k.awaitStart(ctx); err == nil && len(plan.Request().Files) > 0 {
		err = s.putFiles(ctx, caller, record.ID, plan.Request().Files)
	}
	if err == nil {
		err = s.beginTimeout(ctx, k)
	}
	if err == nil {
		return s.Get(context.WithoutCancel(ctx), caller, record.ID)
	}
	k.stop(errNotStarted)
	if setup.Persistent { // its caller never learns its ID
		if err := s.discard(context.WithoutCancel(ctx), record.ID, errNotStarted.Error(), always); err != nil && !errors.Is(err, store.ErrNotFound) {
			s.log.Error("delete a sandbox that could not be started", "sandbox", record.ID, "error", err)
		}
	}
	return nil, err
}

// putFiles gives a new sandbox the files of its request.
func (s *Service) putFiles(ctx context.Context, caller store.Caller, id string, files []sandbox.File) error {
	f, err := s.openWorkspace(ctx, caller, id)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.put(ctx, files)
}

func always(*store.Sandbox) bool { return true }

func (s *Service) newRecord(ctx context.Context, caller store.Caller, plan *runs.Plan, setup Setup) (*store.Sandbox, error) {
	if err := checkMetadata(setup.Metadata); err != nil {
		return nil, err
	}
	from := &store.Snapshot{}
	if setup.From != "" {
		var err error
		if from, err = s.snapshot(ctx, caller, setup.From, false); err != nil {
			return nil, err
		}
	}
	req := plan.Request()
	b := &store.Sandbox{
		ID: store.NewID("sbx"), Status: store.SandboxOpen, State: store.SandboxRunning, Owner: s.store.Owner(), Caller: caller,
		Profile: plan.Profile(), Policy: req.Policy, Requirements: req.Requirements,
		Persistent: setup.Persistent, From: setup.From, User: setup.User, Metadata: setup.Metadata,
		CreatedAt: store.Now(), ExpiresAt: store.Now().Add(s.bounds.MaxAge.Duration), IdleMS: s.bounds.Idle.Milliseconds(),
	}
	b.Restriction, b.Settings = setup.Restriction, setup.Settings
	if err := cmp.Or(s.giveTimeout(b, setup.Timeout), sandbox.CheckRestriction(req.Policy, b.Restriction)); err != nil || !setup.Persistent {
		return b, err
	}
	home, err := s.HomeID()
	if b.ExpiresAt = b.CreatedAt.Add(s.bounds.Retention.Duration); b.Timeout != nil {
		s.renew(b)
	}
	b.Stored = &store.Disk{Home: home, Seed: from.SHA256, Language: req.Language, Env: req.Env}
	s.balance(ctx, caller)
	return b, cmp.Or(err, s.checkReserve(from.Size))
}

func (s *Service) recordCreation(ctx context.Context, b *store.Sandbox) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		persistent := ""
		if b.Persistent {
			persistent = "true"
			if total, err := s.usage(ctx, tx.Reader, b.Caller); err != nil {
				return err
			} else if err := s.checkToken(total, store.Usage{Disks: 1}); err != nil {
				return err
			}
			if b.Stored.Seed != "" { // the snapshot can be deleted before the disk is filled
				if err := tx.HoldBlob(ctx, b.ID, b.Stored.Seed); err != nil {
					return err
				}
			}
		}
		if err := tx.SaveSandbox(ctx, b); err != nil {
			return err
		}
		return s.audit(ctx, tx, "sandbox.created", b.Caller, b.ID, "profile", b.Profile, "policy", b.Policy.Digest(), "from", b.From, "persistent", persistent)
	})
}
