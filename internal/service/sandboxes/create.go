package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Setup is what a sandbox is created with, beside what a run would be.
type Setup struct {
	// Persistent keeps the workspace and the home on disk, where they outlast the sandbox's processes.
	Persistent bool
	// From is the ID of one of the caller's snapshots, whose files the sandbox starts with.
	From string
	// User is as in a sandbox.Request.
	User string
	// Metadata is the caller's own, for finding the sandbox again.
	Metadata map[string]string
}

const maxMetadata, maxMetadataValue = 32, 1024

// metadataKey has no "=", which a filter puts between a key and its value.
var metadataKey = regexp.MustCompile(`^[\w./:-]{1,64}$`)

func checkMetadata(metadata map[string]string) error {
	invalid := func(format string, args ...any) error {
		return &sandbox.RequestError{Field: "metadata", Reason: fmt.Sprintf(format, args...)}
	}
	if len(metadata) > maxMetadata {
		return invalid("may have at most %d keys", maxMetadata)
	}
	for key, value := range metadata {
		if !metadataKey.MatchString(key) {
			return invalid("the key %.80q is not 1 to 64 letters, digits and any of _ . / : -", key)
		} else if len(value) > maxMetadataValue || !utf8.ValidString(value) {
			return invalid("the value of %s is not text of at most %d bytes", key, maxMetadataValue)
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
	if err = k.awaitStart(ctx); err == nil && len(req.Files) > 0 {
		err = s.PutFiles(ctx, caller, record.ID, req.Files)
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
	if !setup.Persistent {
		return b, nil
	}
	home, err := s.HomeID()
	b.ExpiresAt = b.CreatedAt.Add(s.bounds.Retention.Duration)
	b.Stored = &store.Disk{Home: home, Seed: from.SHA256, Language: req.Language, Env: req.Env}
	s.balance(ctx, caller.ID)
	return b, cmp.Or(err, s.checkReserve(from.Size))
}

func (s *Service) recordCreation(ctx context.Context, b *store.Sandbox) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		persistent := ""
		if b.Persistent {
			persistent = "true"
			if total, err := tx.Usage(ctx, b.Caller.ID); err != nil {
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
		return audit(ctx, tx, "sandbox.created", b.Caller, b.ID, "profile", b.Profile, "policy", b.Policy.Digest(), "from", b.From, "persistent", persistent)
	})
}
