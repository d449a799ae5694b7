package store

import (
	"context"
	"encoding/json"
	"reflect"
)

// SealedRun is a stored run beside the entry that should vouch for it.
type SealedRun struct {
	ID            string
	Record, Entry []byte
	// The columns that lists go by.
	status, callerID, entrance, profile, parent string
	summary                                     RunSummary
}

// ListedAs says whether lists find and show the run as its record has it.
func (s SealedRun) ListedAs(r *Run) bool {
	return s.status == string(r.Status) && s.callerID == r.Caller.ID && s.entrance == r.Caller.Entrance &&
		s.profile == r.Profile && s.parent == r.Parent && reflect.DeepEqual(s.summary, r.Summary())
}

// SealedRuns returns up to limit runs whose IDs follow after, in order.
func (r Reader) SealedRuns(ctx context.Context, after string, limit int) ([]SealedRun, error) {
	return list(ctx, r, func(row scanner) (s SealedRun, err error) {
		var summary []byte
		err = row.Scan(&s.ID, &s.status, &s.callerID, &s.entrance, &s.profile, &s.parent, &summary, &s.Record, &s.Entry)
		_ = json.Unmarshal(summary, &s.summary) // one that is broken will not match
		return s, err
	}, "runs.sealed", after, limit)
}

// RunAuditSeq returns the number of the entry that a stored run points at.
func (r Reader) RunAuditSeq(ctx context.Context, id string) (int64, error) {
	return column[int64](r.row(ctx, "runs.audit_seq", id))
}
