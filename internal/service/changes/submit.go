package changes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/view"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/spec"
)

// ErrTooLarge is for changes that are refused whole.
var ErrTooLarge = view.ErrTooLarge

// ignoredExpiry is how long an approval waits that has nothing but ignored files, as after most builds.
const ignoredExpiry = time.Hour

// Submission is what came of handing in a view's changes.
type Submission struct {
	Review changeset.Review
	// Approval is nil if nothing has changed, or the changes were applied directly or discarded.
	Approval *approval.Approval
	// Set is the ID that Undo takes, and Outcome is set if they have been applied.
	Set     string
	Outcome *changeset.Outcome
	// Repeated says that nothing has changed since the last submission, whose Approval this is.
	Repeated bool
	// Previous is the approval of the submission before, as it stands now.
	Previous *approval.Approval
}

// SubmitOptions say how to hand changes in.
type SubmitOptions struct {
	// Ended says that the view's last sandbox has been destroyed.
	Ended bool
	// Ask makes an approval even in the mode Direct, as befits work that was cut off.
	Ask bool
	// Context is for the reviewer.
	Context map[string]any
}

// Submit hands in all that differs between the view and the project. An earlier submission that still waits is withdrawn.
func (w *Workspace) Submit(ctx context.Context, o SubmitOptions) (*Submission, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.submit(ctx, o, !o.Ended)
}

// submit copies the files if a sandbox may still write to them.
func (w *Workspace) submit(ctx context.Context, o SubmitOptions, live bool) (*Submission, error) {
	done, err := w.collect(ctx, o, live)
	if !o.Ended || w.terms.Mode == Discard {
		return done, err
	} else if w.unsaved = err != nil; !errors.Is(err, ErrTooLarge) && !errors.Is(err, fs.ErrNotExist) {
		return done, err
	}
	// Another try would fail alike, but the work need not be lost.
	kept := w.service.path(refusedFolder, filepath.Base(w.dir))
	if failure := cmp.Or(os.MkdirAll(filepath.Dir(kept), 0o700), os.Rename(w.dir, kept), os.Chtimes(kept, time.Time{}, time.Now())); failure != nil {
		return nil, errors.Join(err, failure)
	}
	return nil, fmt.Errorf("%w; none of them is applied, and the files stay for %d days in %s",
		err, retention/(24*time.Hour), filepath.Join(volume.Layers(view.DiskOf(kept), 0), spec.UpperLayer))
}

func (w *Workspace) collect(ctx context.Context, o SubmitOptions, live bool) (_ *Submission, err error) {
	s, id := w.service, store.NewID(store.ChangesPrefix)
	done := &Submission{Review: changeset.Review{Folder: w.view.Folders[0]}}
	placed, err := w.earlier(ctx, done)
	if err != nil {
		return nil, err
	} else if len(placed) == 0 && done.Previous == nil && w.view.Untouched(ctx) {
		return done, nil
	}
	dir := s.path(setsFolder, id)
	lock, err := makeLocked(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	defer func() {
		if done.Set == "" {
			os.RemoveAll(dir)
		}
	}()
	set, err := changeset.New(dir, w.view.Folders)
	if err != nil {
		return nil, err
	}
	entries, err := w.view.Scan(ctx, set, view.ScanOptions{Live: live, MaxBytes: w.terms.MaxDisk, Placed: placed})
	if err := cmp.Or(err, w.checkSize(entries)); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(entries, func(e changeset.Entry) bool { return !e.Implied }) {
		return done, s.withdraw(ctx, done.Previous)
	} else if err := set.Seal(entries); err != nil {
		return nil, err
	}
	if done.Review = set.Review(); w.terms.Mode == Discard {
		return done, nil
	} else if w.repeats(entries, done.Previous) {
		done.Approval, done.Repeated = done.Previous, true
		return done, nil
	}
	return done, w.handIn(ctx, id, set, done, o)
}

// earlier settles the sets that came from this view before, and returns what they have put into the project.
func (w *Workspace) earlier(ctx context.Context, done *Submission) (map[changeset.Name]changeset.State, error) {
	s, placed := w.service, map[changeset.Name]changeset.State{}
	for i, id := range w.terms.Sets {
		var err error
		if done.Previous, err = s.Settle(ctx, id); err != nil {
			return nil, err
		}
		journal, err := changeset.ReadJournal(s.path(setsFolder, id))
		if err != nil {
			return nil, err
		}
		for _, e := range journal.Done {
			if placed[e.Path] = e.After; journal.Phase == changeset.Undone {
				placed[e.Path] = e.Before
			}
		}
		if i == len(w.terms.Sets)-1 && w.last == nil && (done.Previous != nil || journal.Phase != changeset.Waiting) { // after a crash
			if set, err := changeset.Load(s.path(setsFolder, id)); err == nil {
				w.last = set.Entries
			}
		}
	}
	return placed, nil
}

// repeats says that a person has these changes before them, or has answered. After an apply, all that remains is what they left out.
func (w *Workspace) repeats(entries []changeset.Entry, last *approval.Approval) bool {
	if last != nil && (last.Status == store.ApprovalExpired || last.Status == store.ApprovalWithdrawn || !last.Granted() && len(entries) != len(w.last)) {
		return false
	}
	before := map[changeset.Name]changeset.State{}
	for _, e := range w.last {
		before[e.Path] = e.After
	}
	return !slices.ContainsFunc(entries, func(e changeset.Entry) bool {
		was, had := before[e.Path]
		return !had || !was.Same(e.After)
	})
}

func (w *Workspace) checkSize(entries []changeset.Entry) error {
	var bytes int64
	var files int
	for _, e := range entries {
		if e.LeftOut == "" && !e.Implied {
			if bytes += e.After.Size; e.Git == "" {
				files++
			}
		}
	}
	switch {
	case w.terms.Mode == Discard:
	case bytes > w.terms.MaxBytes:
		return fmt.Errorf("%w: they hold %s, and the limit, which --scratch raises, is %s", ErrTooLarge, bytesize.Format(bytes), bytesize.Format(w.terms.MaxBytes))
	case files > w.terms.MaxFiles:
		return fmt.Errorf("%w: they are to %d files, and the limit, which --max-files raises, is %d", ErrTooLarge, files, w.terms.MaxFiles)
	}
	return nil
}

// handIn asks about a set whose lock the caller holds, or applies it.
func (w *Workspace) handIn(ctx context.Context, id string, set *changeset.Set, done *Submission, o SubmitOptions) (err error) {
	s := w.service
	label := label{Folder: set.Folders[0], From: w.terms.From, Caller: w.terms.Caller}
	w.terms.Sets = append(w.terms.Sets, id)
	if err := cmp.Or(writeJSON(s.labelFile(id), label), writeJSON(filepath.Join(w.dir, termsFile), w.terms)); err != nil {
		return err
	}
	if w.terms.Mode == Direct && !o.Ask {
		chosen := changeset.Plain(done.Review.Changes)
		for _, e := range set.Entries {
			if e.LeftOut == changeset.Ignored {
				chosen = append(chosen, spec.Change{Path: e.Path.Text(), LeftOut: e.LeftOut})
			}
		}
		journal, err := s.apply(ctx, id, set, chosen, nil)
		if !errors.Is(err, changeset.ErrUntouched) {
			done.Set, done.Outcome, w.last = id, &journal.Outcome, set.Entries
			return cmp.Or(err, s.withdraw(ctx, done.Previous))
		}
		s.Note("the changes could not be applied: %v", err)
	}
	if done.Approval, err = s.ask(ctx, id, label, done.Review, o.Context, done.Previous); err == nil {
		done.Set, w.last = id, set.Entries
	}
	return err
}

// ask makes a set's approval, in place of an earlier one that may still wait.
func (s *Service) ask(ctx context.Context, id string, l label, review changeset.Review, reason map[string]any, earlier *approval.Approval) (a *approval.Approval, err error) {
	q := approval.Question{
		Kind: approval.KindChanges, Summary: fmt.Sprintf("%s in %s", changeset.Summary(review.Changes), l.Folder.Text()),
		Owner: store.ApprovalOwner{Kind: ApprovalOwner, ID: id, Name: l.Folder.Text(), Step: l.From}, AskedBy: l.Caller,
	}
	if OnlyIgnored(review) {
		q.Summary, q.Expires = "Only ignored files changed in "+l.Folder.Text(), ignoredExpiry
	}
	q.Action, _ = json.Marshal(changeset.Plain(review.Changes)) // texts and numbers always encode
	if q.Bound, _ = json.Marshal(review); len(q.Bound) > approval.MaxAction {
		return nil, fmt.Errorf("%w: their names do not fit in one approval", ErrTooLarge)
	} else if reason != nil {
		q.Context, _ = json.Marshal(reason)
	}
	err = s.Store.WriteDurable(ctx, func(tx *store.Tx) (err error) {
		if earlier != nil {
			err = s.Approvals.Withdraw(ctx, tx, earlier.Owner.ID, l.Caller, superseded)
		}
		if err == nil {
			a, err = s.Approvals.Ask(ctx, tx, q)
		}
		return err
	})
	return a, err
}

const superseded = "the sandbox has changed the files again"

// OnlyIgnored says that a review has nothing but files that the project ignores.
func OnlyIgnored(review changeset.Review) bool {
	return len(review.Changes) == 0 && !slices.ContainsFunc(review.LeftOut, func(item changeset.Item) bool { return item.LeftOut != changeset.Ignored })
}

func (s *Service) withdraw(ctx context.Context, a *approval.Approval) error {
	if a == nil || a.Status != store.ApprovalPending {
		return nil
	}
	return s.Store.Write(ctx, func(tx *store.Tx) error { return s.Approvals.Withdraw(ctx, tx, a.Owner.ID, a.AskedBy, superseded) })
}
