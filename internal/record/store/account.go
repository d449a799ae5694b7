package store

import (
	"context"
	"errors"
)

// Account is what one caller has in the store, or all of them together.
type Account struct {
	// Waiting counts queued and pending runs, and workflow runs that have not ended.
	Waiting int
	// Bytes is the size of runs with their files, of workflow runs and of approvals.
	Bytes int64
}

// Account returns what a caller has.
func (r Reader) Account(ctx context.Context, callerID string) (a Account, err error) {
	if err = r.row(ctx, "accounts.get", callerID).Scan(&a.Waiting, &a.Bytes); errors.Is(err, ErrNotFound) {
		return a, nil
	}
	return a, err
}

// Total returns what all callers have.
func (r Reader) Total(ctx context.Context) (a Account, err error) {
	err = r.row(ctx, "accounts.total").Scan(&a.Waiting, &a.Bytes)
	return a, err
}

// WaitingCallers returns the IDs of the callers that have anything waiting.
func (r Reader) WaitingCallers(ctx context.Context) ([]string, error) {
	return list(ctx, r, column[string], "accounts.waiting")
}

// charge adds to a caller's account. A negative figure takes away.
func (t *Tx) charge(ctx context.Context, callerID string, change Account) error {
	_, err := t.exec(ctx, "accounts.add", callerID, change.Waiting, change.Bytes)
	return err
}
