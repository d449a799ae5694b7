package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/glovebox/glovebox/internal/record/store"
)

// Report is the outcome of Verify.
type Report struct {
	OK bool `json:"ok"`
	// Entries and Runs count what was found sound before any problem.
	Entries int64 `json:"entries"`
	Runs    int64 `json:"runs"`
	// Problem is the first thing that is wrong, and Seq the entry that it concerns.
	Problem string `json:"problem,omitempty"`
	Seq     int64  `json:"seq,omitempty"`
}

// damage is a finding, as against a failure to look.
type damage struct {
	seq  int64
	what string
}

func (d *damage) Error() string { return d.what }

func damaged(seq int64, format string, args ...any) error {
	return &damage{seq, fmt.Sprintf(format, args...)}
}

// Verify checks the chain, and every run, file, snapshot, approval, workflow run and token
// that is still kept against it. With a head, signed by the trusted key or else by this machine's, it also
// checks that the chain still leads through that head. Writers may carry on.
func (l *Log) Verify(ctx context.Context, head *Head, trustedKey string) (Report, error) {
	v := verifier{store: l.store, head: head, files: map[string]bool{}, snapshots: map[string]store.Entry{}, expected: map[string]expectation{}}
	if head != nil {
		if problem, err := l.checkSignature(*head, trustedKey); err != nil || problem != "" {
			return Report{Problem: problem}, err
		}
	}
	err := v.chain(ctx)
	if err == nil {
		err = v.runs(ctx)
	}
	if err == nil {
		err = v.archives(ctx)
	}
	if err == nil {
		err = v.rows(ctx)
	}
	if d := (*damage)(nil); errors.As(err, &d) {
		v.report.Problem, v.report.Seq = d.what, d.seq
		return v.report, nil
	} else if err != nil {
		return Report{}, fmt.Errorf("verify the audit chain: %w", err)
	}
	v.report.OK = true
	return v.report, nil
}

type verifier struct {
	store  *store.Store
	head   *Head
	report Report
	last   store.Link
	// missing is the end of the newest run that is gone, until a pruning explains
	// it. Pruning goes oldest first, so it then explains all the others too.
	missing store.Entry
	// files holds the digests that have been checked.
	files map[string]bool
	// snapshots maps the ID of each that has not been deleted to the entry that made it.
	snapshots map[string]store.Entry
	// expected has each token, approval and workflow run that the chain has not seen deleted.
	expected map[string]expectation
}

// Each calls visit with every entry as it is stored, in order.
func (l *Log) Each(ctx context.Context, visit func(store.Link) error) error {
	return eachLink(ctx, l.store, math.MinInt64, visit)
}

func eachLink(ctx context.Context, s *store.Store, after int64, visit func(store.Link) error) error {
	for {
		links, err := s.Links(ctx, after, 1000)
		if err != nil || len(links) == 0 {
			return err
		}
		for _, link := range links {
			if err := visit(link); err != nil {
				return err
			}
			after = link.Seq
		}
	}
}

// walk follows the chain from where it last stopped to its present end.
func (v *verifier) walk(ctx context.Context) error {
	return eachLink(ctx, v.store, cmp.Or(v.last.Seq, math.MinInt64), func(link store.Link) error {
		entry, err := v.follow(link)
		if err != nil {
			return err
		}
		v.last, v.report.Entries = link, link.Seq
		v.accountForSnapshot(entry)
		v.accountForRow(entry)
		return v.accountForRun(ctx, entry)
	})
}

func (v *verifier) chain(ctx context.Context) error {
	switch err := v.walk(ctx); {
	case err != nil:
		return err
	case v.head != nil && v.last.Seq < v.head.Seq:
		return damaged(v.last.Seq+1, "the tail was cut: the chain ends at entry %d, and the head of %s is entry %d", v.last.Seq, v.head.Time, v.head.Seq)
	case v.missing.Seq != 0:
		return damaged(v.missing.Seq, "%s, which entry %d vouches for, was deleted, and not by retention", v.missing.Subject, v.missing.Seq)
	}
	return nil
}

// follow checks that a link is the one that comes next.
func (v *verifier) follow(link store.Link) (entry store.Entry, err error) {
	want := v.last.Seq + 1
	switch {
	case link.Seq != want:
		return entry, damaged(want, "entry %d was removed or moved: entry %d comes in its place", want, link.Seq)
	case store.Digest([]byte(link.Text)) != link.Hash || json.Unmarshal([]byte(link.Text), &entry) != nil:
		return entry, damaged(want, "entry %d was changed: it does not match its hash", want)
	case entry.Seq != want:
		return entry, damaged(want, "entry %d was reordered or removed: entry %d is in its place", want, entry.Seq)
	case entry.Prev != v.last.Hash:
		changed := max(v.last.Seq, 1)
		return entry, damaged(changed, "entry %d was changed and given a new hash: entry %d does not follow from what is before it", changed, want)
	case v.head != nil && want == v.head.Seq && link.Hash != v.head.Hash:
		return entry, damaged(want, "the chain was rewritten at or before entry %d: it does not match the head of %s", want, v.head.Time)
	}
	return entry, nil
}

// accountForRun checks that a run which the chain says has finished is still there, as it ended.
func (v *verifier) accountForRun(ctx context.Context, entry store.Entry) error {
	switch entry.Kind {
	case store.RunsPruned:
		if entry.Subject >= v.missing.Subject {
			v.missing = store.Entry{}
		}
	case store.RunFinished:
		seq, err := v.store.RunAuditSeq(ctx, entry.Subject)
		switch {
		case errors.Is(err, store.ErrNotFound):
			if entry.Subject > v.missing.Subject {
				v.missing = entry
			}
		case err != nil:
			return err
		case seq < entry.Seq:
			return damaged(entry.Seq, "%s was put back to a state before entry %d", entry.Subject, entry.Seq)
		}
	}
	return nil
}

func (v *verifier) runs(ctx context.Context) error {
	for after := ""; ; {
		page, err := v.store.SealedRuns(ctx, after, 20) // a record can take megabytes
		if err != nil || len(page) == 0 {
			return err
		}
		for _, sealed := range page {
			if err := v.run(ctx, sealed); err != nil {
				return err
			}
			after = sealed.ID
			v.report.Runs++
		}
	}
}

func (v *verifier) run(ctx context.Context, sealed store.SealedRun) error {
	var entry store.Entry
	var run store.Run
	if json.Unmarshal(sealed.Entry, &entry) != nil || entry.Subject != sealed.ID {
		return damaged(0, "no entry vouches for %s: its entry was removed, or the run was made up", sealed.ID)
	}
	if store.Digest(sealed.Record) != entry.Detail["record"] || json.Unmarshal(sealed.Record, &run) != nil || !sealed.ListedAs(&run) {
		return damaged(entry.Seq, "the record of %s was changed: it does not match entry %d", sealed.ID, entry.Seq)
	}
	for _, f := range slices.Concat(run.Inputs(), run.Files) {
		if v.files[f.SHA256] {
			continue
		}
		if intact, err := v.store.BlobIntact(ctx, f.SHA256); err != nil {
			return err
		} else if !intact {
			if seq, gone := v.store.RunAuditSeq(ctx, run.ID); errors.Is(gone, store.ErrNotFound) || seq > entry.Seq {
				return nil // it was pruned or erased just now
			}
			return damaged(entry.Seq, "the file %q of %s was changed or removed", f.Path, run.ID)
		}
		v.files[f.SHA256] = true
	}
	return nil
}
