package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/spec"
)

// label is the little of a set that is cheap to read.
type label struct {
	Folder changeset.Name `json:"folder"`
	From   string         `json:"from,omitempty"`
	Caller store.Caller   `json:"caller"`
	// Phase and Round are those of the last apply or undo that is in the record, and Applied is when the apply was.
	Phase   changeset.Phase `json:"phase,omitempty"`
	Round   int             `json:"round,omitempty"`
	Applied time.Time       `json:"applied,omitzero"`
	// Stands says that the project still has some of what was applied.
	Stands bool `json:"stands,omitempty"`
}

func (s *Service) labelFile(id string) string { return s.path(setsFolder, id, "label.json") }

// Settle does what is left to do about a set, if it is in this home, and returns its latest approval, if it has one.
func (s *Service) Settle(ctx context.Context, id string) (*approval.Approval, error) {
	err := s.withSet(id, func() error { return s.settle(ctx, id) })
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	a, failure := s.approvalOf(ctx, id)
	return a, cmp.Or(err, failure)
}

// withSet calls do once no other process is working on a set.
func (s *Service) withSet(id string, do func() error) error {
	lock := lockOn(s.path(setsFolder, id))
	defer lock.Close()
	if err := lock.Lock(); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the files of %s are no longer in this GLOVEBOX_HOME, or never were: %w", id, store.ErrNotFound)
	} else if err != nil {
		return err
	}
	return do()
}

func (s *Service) approvalOf(ctx context.Context, id string) (*approval.Approval, error) {
	all, err := s.Store.ApprovalsOf(ctx, id)
	if len(all) == 0 {
		return nil, err
	}
	return s.Approvals.Get(ctx, store.System(), all[len(all)-1].ID)
}

// settle is Settle for a caller who holds the set's lock.
func (s *Service) settle(ctx context.Context, id string) error {
	dir := s.path(setsFolder, id)
	a, err := s.approvalOf(ctx, id)
	journal, failure := changeset.ReadJournal(dir)
	if err := cmp.Or(err, failure); err != nil {
		return err
	} else if _, err := os.Stat(dir); err != nil {
		return nil // whoever had the lock has removed it
	}
	switch {
	case journal.Phase != changeset.Waiting:
		return s.finish(ctx, id, a)
	case a != nil && a.Granted():
		return s.applyApproved(ctx, a)
	case a == nil && olderThan(dir, retention), a != nil && a.Status != store.ApprovalPending:
		return s.remove(id)
	}
	// Writes are serial, so a decision either shows here or leaves its word after this.
	return s.Store.Write(ctx, func(tx *store.Tx) error {
		all, err := tx.ApprovalsOf(ctx, id)
		if err == nil && (len(all) == 0 || all[len(all)-1].Status == store.ApprovalPending) {
			os.Remove(s.path(dueFolder, id))
		}
		return err
	})
}

func (s *Service) remove(id string) error {
	defer os.Remove(s.path(dueFolder, id))
	return os.RemoveAll(s.path(setsFolder, id))
}

// finish takes up an apply or an undo that a crash has cut off, or kept out of the record.
func (s *Service) finish(ctx context.Context, id string, a *approval.Approval) error {
	set, err := changeset.Load(s.path(setsFolder, id))
	if err == nil {
		_, err = s.apply(ctx, id, set, nil, a)
	}
	return err
}

// applyApproved spends the approval first. From then on the set's journal sees to it that this happens once.
func (s *Service) applyApproved(ctx context.Context, a *approval.Approval) error {
	id := a.Owner.ID
	if a.UsedAt.IsZero() {
		err := s.Store.WriteDurable(ctx, func(tx *store.Tx) error {
			_, err := s.Approvals.Use(ctx, tx, a.ID)
			return err
		})
		if err != nil {
			return err
		}
	}
	set, err := s.Set(a)
	chosen, failure := Chosen(a)
	if err != nil && !errors.Is(err, approval.ErrStale) && !errors.Is(err, store.ErrNotFound) {
		return err // which may pass, and the set is the only copy of the work
	} else if err = cmp.Or(err, failure); err != nil {
		return errors.Join(s.reportFailure(ctx, a, err.Error()), s.remove(id))
	}
	if _, err = s.apply(ctx, id, set, chosen, a); !errors.Is(err, changeset.ErrUntouched) {
		return err
	}
	// The cause may pass, as a full disk does. But nobody expects an old yes to act days later.
	var l label
	if failure := readJSON(s.labelFile(id), &l); failure != nil {
		return failure
	}
	again, failure := s.ask(ctx, id, l, set.Review(), map[string]any{"approved before as": a.ID, "which failed": err.Error()}, nil)
	if failure != nil {
		return failure
	}
	return s.reportFailure(ctx, a, fmt.Sprintf("%v; the changes wait again, as %s", err, again.ID))
}

func (s *Service) reportFailure(ctx context.Context, a *approval.Approval, why string) error {
	return s.Store.Write(ctx, func(tx *store.Tx) error {
		return cmp.Or(s.Approvals.Report(ctx, tx, a.ID, store.ApprovalOutcome{Status: "failed", Summary: why}),
			s.Approvals.NotifyFailure(ctx, tx, a.Owner, a.AskedBy, "the approved changes could not be applied"))
	})
}

// apply has no approval in the mode Direct.
func (s *Service) apply(ctx context.Context, id string, set *changeset.Set, chosen []spec.Change, a *approval.Approval) (changeset.Journal, error) {
	return s.change(ctx, id, set, a, func() (changeset.Journal, error) { return set.Apply(set.Select(chosen)) })
}

// change does an apply or an undo, and records what came of it. Until then the set is due, so that the next start would finish it.
func (s *Service) change(ctx context.Context, id string, set *changeset.Set, a *approval.Approval, do func() (changeset.Journal, error)) (changeset.Journal, error) {
	var l label
	if err := cmp.Or(readJSON(s.labelFile(id), &l), s.markDue(id)); err != nil {
		return changeset.Journal{}, err
	}
	journal, err := do()
	if err != nil {
		return journal, err
	}
	if ctx = context.WithoutCancel(ctx); l.Round != journal.Round {
		l.Stands = len(journal.Done) > 0 && (journal.Phase == changeset.Applied || len(journal.Outcome.Conflicts) > 0)
		if l.Phase, l.Round = journal.Phase, journal.Round; l.Phase == changeset.Applied {
			l.Applied = journal.At
			set.DropIgnored(journal.Outcome)
		}
		if err := s.record(ctx, id, set, journal, a); err != nil {
			return journal, fmt.Errorf("the changes were %s, but that could not be recorded yet: %w", journal.Phase, err)
		} else if err := writeJSON(s.labelFile(id), l); err != nil {
			return journal, err
		}
	}
	return journal, os.Remove(s.path(dueFolder, id))
}

func (s *Service) record(ctx context.Context, id string, set *changeset.Set, journal changeset.Journal, a *approval.Approval) error {
	detail := map[string]string{"manifest": set.Digest, "items": strconv.Itoa(journal.Outcome.Items), "conflicts": strconv.Itoa(len(journal.Outcome.Conflicts))}
	return s.Store.Write(ctx, func(tx *store.Tx) error {
		if a != nil {
			detail["approval"] = a.ID
			if err := s.Approvals.Report(ctx, tx, a.ID, Describe(journal.Phase, journal.Outcome)); err != nil {
				return err
			}
		}
		return tx.Audit(ctx, store.Event{Kind: "changes." + string(journal.Phase), Actor: store.System().String(), Subject: id, Detail: detail})
	})
}

// maxConflicts bounds those that an outcome names.
const maxConflicts = 200

// Describe puts what came of an apply or an undo into words.
func Describe(phase changeset.Phase, outcome changeset.Outcome) store.ApprovalOutcome {
	told := store.ApprovalOutcome{Status: string(phase), Summary: fmt.Sprint(changeset.Count(outcome.Items, "change"), " ", phase)}
	if n := len(outcome.Conflicts); n > 0 {
		told.Summary += fmt.Sprintf("; %s left alone", changeset.Count(n, "conflict"))
	}
	for _, c := range outcome.Conflicts[:min(len(outcome.Conflicts), maxConflicts)] {
		line := fmt.Sprintf("conflict: %s: %s", c.Path.Text(), c.Why)
		if c.Kept != "" {
			line += "; the other version is in " + c.Kept
		}
		told.Details = append(told.Details, line)
	}
	return told
}

// Undo puts back what an apply replaced. The ID is that of its approval, its run or its set.
// Without one, it is the latest apply that stands in the project which holds the folder here.
func (s *Service) Undo(ctx context.Context, id, here string) (folder string, told store.ApprovalOutcome, err error) {
	if store.IsID("apr", id) {
		a, err := s.Approvals.Get(ctx, store.System(), id)
		if err != nil {
			return "", told, err
		}
		id = a.Owner.ID
	}
	var found label
	var set string
	for _, name := range slices.Backward(s.list(setsFolder)) {
		var l label
		named := readJSON(s.labelFile(name), &l) == nil && id != "" && (id == name || id == l.From)
		if (named || id == "" && l.Stands && spec.Within(here, string(l.Folder))) && (set == "" || l.Applied.After(found.Applied)) {
			found, set = l, name
		}
	}
	switch days := retention / (24 * time.Hour); {
	case set == "" && id == "":
		return "", told, fmt.Errorf("nothing that was applied to this folder in the last %d days is left to undo", days)
	case set == "" || found.Phase == changeset.Waiting:
		return "", told, fmt.Errorf("%.80q names no changes that were applied from this GLOVEBOX_HOME in the last %d days", id, days)
	}
	err = s.withSet(set, func() error {
		a, err := s.approvalOf(ctx, set)
		loaded, failure := changeset.Load(s.path(setsFolder, set))
		if err := cmp.Or(err, failure); err != nil {
			return err
		}
		journal, err := s.change(ctx, set, loaded, a, loaded.Undo)
		told = Describe(changeset.Undone, journal.Outcome)
		return err
	})
	return string(found.Folder), told, err
}
