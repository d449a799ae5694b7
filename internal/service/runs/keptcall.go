package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// RunIn is Run in a kept sandbox. Of the limits, a call can tighten only time and output.
func (s *Service) RunIn(ctx context.Context, caller Caller, id string, req Request) (*store.Run, error) {
	k, err := s.find(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}
	if field := fixedField(req, k.record.Profile); field != "" {
		return nil, &sandbox.RequestError{Field: field, Reason: "is fixed when a kept sandbox is created"}
	}
	req.Parent, req.Profile, req.Policy, req.Language = id, k.record.Profile, k.record.Policy, cmp.Or(req.Language, k.language)
	p, err := s.plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	p.run.Request.Requirements, p.run.Request.Env = k.record.Requirements, k.env

	var run *store.Run
	if err = checkRepeat(ctx, s.store.Reader, p.run); err == nil {
		ctx, span := startSpan(ctx, p.run)
		defer span.End()
		err = s.call(ctx, k, func() (err error) {
			if run, err = s.execute(ctx, p, k.box.Run); err == nil && k.box.Err() != nil {
				k.end(fmt.Errorf("its interpreter died in %s, with the status %s", run.ID, run.Status))
			}
			return err
		})
	}
	if repeat := (*repeatError)(nil); errors.As(err, &repeat) {
		return s.awaitRepeat(ctx, repeat.first)
	}
	return run, err
}

// fixedField names what a call asks for and a sandbox that is up cannot change.
func fixedField(req Request, profile string) string {
	switch l := req.Limits; {
	case req.Profile != "" && req.Profile != profile:
		return "profile"
	case req.Allow != nil:
		return "allow"
	case len(req.Requirements) > 0:
		return "requirements"
	case len(req.Env) > 0:
		return "env"
	case l.Memory != 0:
		return "limits.memory_bytes"
	case l.CPUs != 0:
		return "limits.cpus"
	case l.Processes != 0:
		return "limits.processes"
	case l.Scratch != 0:
		return "limits.scratch_bytes"
	}
	return ""
}

// call gives f a sandbox to itself. Every call thaws it, so each takes a place among those that run.
func (s *Service) call(ctx context.Context, k *kept, f func() error) error {
	if !k.turn.TryLock() {
		return cmp.Or(k.ended(), fmt.Errorf("%w: sandbox %s takes one call at a time, and is serving another", ErrConflict, k.record.ID))
	}
	defer k.turn.Unlock()
	if k.box == nil || !k.idle.Stop() {
		<-k.life.Done() // its failed start or its timer is about to say why
	}
	if err := k.ended(); err != nil {
		return err
	}
	defer k.idle.Reset(s.keeping.Idle.Duration)
	if _, err := s.health.refusal(groundOf(k.record.Policy)); err != nil {
		return err
	}
	leave, err := s.admission.enter(ctx, k.record.Caller.ID, demand{1, 0}, false)
	if err != nil {
		return err
	}
	defer leave()
	if err = f(); errors.Is(err, sandbox.ErrGone) {
		k.end(errDied)
		return k.ended()
	}
	return err
}

var errDied = errors.New("its interpreter died")

func (k *kept) ended() error {
	if why := context.Cause(k.life); why != nil {
		return gone(k.record.ID, why.Error())
	}
	return nil
}

// PutFiles stores files in a kept sandbox. It is a run of no code, so that the
// record holds them as it does any input.
func (s *Service) PutFiles(ctx context.Context, caller Caller, id string, files []sandbox.File) error {
	run, err := s.RunIn(ctx, caller, id, Request{Request: sandbox.Request{Language: sandbox.Python, Files: files}})
	if err == nil && run.Status != sandbox.StatusOK {
		return cmp.Or[error](ctx.Err(), &sandbox.RequestError{Field: "files", Reason: fmt.Sprintf("storing them ended as %s, in %s", run.Status, run.ID)})
	}
	return err
}

// ListFiles returns the names and sizes of a kept sandbox's files.
func (s *Service) ListFiles(ctx context.Context, caller Caller, id string) (files []sandbox.File, err error) {
	k, err := s.find(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}
	err = s.call(ctx, k, func() error {
		files, err = k.box.List(ctx)
		return err
	})
	return files, err
}

// GetFile returns a file of a kept sandbox, once its digest is in the audit chain.
func (s *Service) GetFile(ctx context.Context, caller Caller, id, path string) (file sandbox.File, err error) {
	k, err := s.find(ctx, caller, id, false)
	if err != nil {
		return file, err
	}
	err = s.call(ctx, k, func() error {
		file, err = k.box.Get(ctx, path)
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
