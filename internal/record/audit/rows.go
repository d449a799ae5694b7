package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
)

// expectation is what the chain so far says of a token, an approval or a workflow run.
type expectation struct {
	facts store.Facts
	// seq is its latest entry, and found says that its row has been checked.
	seq   int64
	found bool
}

func (v *verifier) accountForRow(entry store.Entry) {
	was := v.expected[entry.Subject]
	if facts := store.Expect(was.facts, entry); facts != nil {
		v.expected[entry.Subject] = expectation{facts, entry.Seq, was.found}
	} else {
		delete(v.expected, entry.Subject)
	}
}

// rows checks each row against its entries, and then that the chain names no row which is gone.
func (v *verifier) rows(ctx context.Context) error {
	if err := v.store.EachRow(ctx, func(id string) error { return v.row(ctx, id) }); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(v.expected)) {
		if v.expected[id].found {
			continue
		}
		if err := v.row(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// row reports damage only if the chain has no newer entry about the row, since a writer may
// have changed both just now. A row that keeps changing is being written, and is passed over.
func (v *verifier) row(ctx context.Context, id string) error {
	for range 5 {
		seen := v.expected[id].seq
		problem := v.compare(ctx, id)
		if !errors.As(problem, new(*damage)) {
			return problem
		}
		if err := v.walk(ctx); err != nil {
			return err
		} else if v.expected[id].seq == seen {
			return problem
		}
	}
	return nil
}

func (v *verifier) compare(ctx context.Context, id string) error {
	want, known := v.expected[id]
	prefix, _, _ := strings.Cut(id, "_")
	name := cmp.Or(map[string]string{"apr": "approval", "flow": "workflow run"}[prefix], "token") + " " + id
	if want.facts["name"] != "" {
		name += fmt.Sprintf(" (%s)", want.facts["name"])
	}
	got, flaw, err := v.store.Observe(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		if pruned, err := v.store.MayBeMissing(ctx, id, want.facts); err != nil || pruned || !known {
			return err
		}
		return damaged(want.seq, "the %s, which entry %d vouches for, was deleted, and not by retention", name, want.seq)
	case errors.As(err, new(*json.SyntaxError)), errors.As(err, new(*json.UnmarshalTypeError)):
		flaw = "row"
	case err != nil:
		return err
	case !known:
		return damaged(0, "no entry vouches for the %s: it was made up, or put back after it was deleted", name)
	}
	// The digest of the whole row comes last, so that a fact with a name of its own is the one reported.
	for _, fact := range append(slices.DeleteFunc(slices.Sorted(maps.Keys(want.facts)), func(fact string) bool { return fact == "row" }), "row") {
		if value, said := want.facts[fact]; flaw == "" && said && got[fact] != value {
			flaw = fact
		}
	}
	if flaw != "" {
		return damaged(want.seq, "the %s was changed (%s): it does not match entry %d", name, flaw, want.seq)
	}
	want.found = true
	v.expected[id] = want
	return nil
}
