package audit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/spec"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// addRuns records n finished runs, each with one entry and one file.
func addRuns(t *testing.T, s *store.Store, n int) {
	t.Helper()
	check(t, s.Write(t.Context(), func(tx *store.Tx) error {
		for range n {
			run := &store.Run{CreatedAt: time.Now().UTC(), Request: &store.RunInputs{Code: "print('honest')"}}
			run.ID, run.Status = store.NewID("run"), spec.StatusOK
			digest, err := tx.PutBlob(t.Context(), run.ID, []byte(run.ID))
			check(t, err)
			run.Files = []spec.File{{Path: "out.txt", Size: 1000, SHA256: digest}}
			check(t, tx.SaveRun(t.Context(), run, "alice"))
		}
		return nil
	}))
}

func verify(t *testing.T, log *audit.Log, head *audit.Head) audit.Report {
	t.Helper()
	report, err := log.Verify(t.Context(), head, "")
	check(t, err)
	return report
}

func TestVerifyNamesWhatWasTamperedWith(t *testing.T) {
	cases := []struct {
		name, sql, want string
		seq             int64
	}{
		{"changed entry", "UPDATE audit SET entry = replace(entry, 'alice', 'bob') WHERE seq >= 3", "entry 3 was changed", 3},
		{"changed hash", "UPDATE audit SET hash = 'x' WHERE seq = 5", "entry 5 was changed", 5},
		{"removed entry", "DELETE FROM audit WHERE seq = 2", "entry 2 was removed", 2},
		{"removed first entry", "DELETE FROM audit WHERE seq = 1", "entry 1 was removed", 1},
		{"swapped entries", "UPDATE audit SET seq = -seq WHERE seq IN (2, 4); UPDATE audit SET seq = 6 + seq WHERE seq < 0", "entry 2 was reordered", 2},
		{"cut tail", "DELETE FROM audit WHERE seq > 3", "no entry vouches for run_", 0},
		{"changed record", "UPDATE runs SET record = replace(record, 'honest', 'forged') WHERE audit_seq = 4", "does not match entry 4", 4},
		{"changed listing", `UPDATE runs SET summary = replace(summary, '"ok"', '"error"') WHERE audit_seq = 4`, "does not match entry 4", 4},
		{"deleted run", "DELETE FROM runs WHERE audit_seq = 2", "deleted, and not by retention", 2},
		{"changed files", "UPDATE blob_chunks SET content = (SELECT content FROM blob_chunks ORDER BY digest LIMIT 1)", `the file "out.txt"`, -1},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			storetest.EachPlace(t, func(t *testing.T, o store.Options) {
				s := storetest.Open(t, o)
				addRuns(t, s, 5)
				log := audit.New(s, o.Home)
				if r := verify(t, log, nil); !r.OK || r.Entries != 5 || r.Runs != 5 {
					t.Fatalf("before: %+v", r)
				}
				_, err := storetest.Raw(t, o).Exec(c.sql)
				check(t, err)
				if r := verify(t, log, nil); r.OK || !strings.Contains(r.Problem, c.want) || (c.seq >= 0 && r.Seq != c.seq) {
					t.Fatalf("got %+v, want %q at %d", r, c.want, c.seq)
				}
			})
		})
	}
}

func TestVerifyNamesAnEntryThatWasHashedAnew(t *testing.T) {
	o := store.Options{Home: t.TempDir()}
	s := storetest.Open(t, o)
	addRuns(t, s, 5)
	links, err := s.Links(t.Context(), 2, 1)
	check(t, err)
	forged := strings.Replace(links[0].Text, "alice", "bob", 1)
	_, err = storetest.Raw(t, o).Exec("UPDATE audit SET entry = $1, hash = $2 WHERE seq = 3", forged, store.Digest([]byte(forged)))
	check(t, err)
	if r := verify(t, audit.New(s, o.Home), nil); r.OK || r.Seq != 3 {
		t.Fatalf("got %+v", r)
	}
}

func TestExportedHeadCatchesACutTailAndARewrite(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		s := storetest.Open(t, o)
		log := audit.New(s, o.Home)
		addRuns(t, s, 5)
		head, err := log.Head(t.Context())
		check(t, err)
		addRuns(t, s, 1)
		if r := verify(t, log, &head); !r.OK {
			t.Fatalf("a chain that has grown: %+v", r)
		}
		_, err = storetest.Raw(t, o).Exec("DELETE FROM audit WHERE seq > 3; DELETE FROM runs WHERE audit_seq > 3")
		check(t, err)
		if r := verify(t, log, nil); !r.OK {
			t.Fatalf("the docs say that only a head can show this: %+v", r)
		}
		if r := verify(t, log, &head); r.OK || !strings.Contains(r.Problem, "tail was cut") || r.Seq != 4 {
			t.Fatalf("cut: %+v", r)
		}
		addRuns(t, s, 5)
		if r := verify(t, log, &head); r.OK || !strings.Contains(r.Problem, "rewritten") {
			t.Fatalf("refilled: %+v", r)
		}
	})
}

func TestHeadCannotBeForged(t *testing.T) {
	s := storetest.SQLite(t)
	log, other := audit.New(s, t.TempDir()), audit.New(s, t.TempDir())
	head, err := log.Head(t.Context())
	check(t, err)
	if _, err := other.Head(t.Context()); !errors.Is(err, audit.ErrKey) {
		t.Errorf("a second key signs: %v", err)
	}
	check(t, other.ReplaceKey(t.Context()))
	foreign, err := other.Head(t.Context())
	check(t, err)
	head.Seq--
	for want, h := range map[string]audit.Head{"signature is wrong": head, "not this machine's": foreign} {
		if r := verify(t, log, &h); r.OK || !strings.Contains(r.Problem, want) {
			t.Errorf("got %+v, want %q", r, want)
		}
	}
	if r, err := log.Verify(t.Context(), &foreign, foreign.Key); err != nil || !r.OK {
		t.Errorf("with its key trusted: %+v, %v", r, err)
	}
}

func TestHeadIsReadAsEditorsSaveIt(t *testing.T) {
	head, err := audit.New(storetest.SQLite(t), t.TempDir()).Head(t.Context())
	check(t, err)
	text, _ := json.MarshalIndent(head, "", " ")
	saved := fmt.Sprintf("\ufeff{\"seq\":1}\n%s\n\n", text)
	if got, err := audit.ParseHead([]byte(strings.ReplaceAll(saved, "\n", "\r\n"))); err != nil || got != head {
		t.Fatalf("got %+v, %v", got, err)
	}
	for _, bad := range []string{"", "{}", "junk", string(text[:20])} {
		if _, err := audit.ParseHead([]byte(bad)); err == nil {
			t.Errorf("%q was taken for a head", bad)
		}
	}
}

func TestRetentionDoesNotBreakTheChain(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		ctx, s := t.Context(), storetest.Open(t, o)
		log := audit.New(s, o.Home)
		open := &store.Run{Request: &store.RunInputs{}}
		open.ID, open.Status = store.NewID("run"), spec.StatusPending
		check(t, s.Write(ctx, func(tx *store.Tx) error { return tx.SaveRun(ctx, open, "alice") }))
		addRuns(t, s, 120)
		head, err := log.Head(ctx)
		check(t, err)
		cutoff := time.Now()
		addRuns(t, s, 10)

		if n, err := s.Prune(ctx, cutoff, 0, "test"); err != nil || n != 120 {
			t.Fatalf("by age: pruned %d, %v", n, err)
		}
		n, err := s.Prune(ctx, time.Time{}, 9000, "test")
		if err != nil || n < 3 || n > 7 {
			t.Fatalf("by size: pruned %d of 10 runs of nearly 2,000 bytes, %v", n, err)
		}
		check(t, s.Shrink(ctx))
		if r := verify(t, log, &head); !r.OK || r.Runs != int64(11-n) {
			t.Fatalf("got %+v", r)
		}
		var chunks int
		check(t, storetest.Raw(t, o).QueryRow("SELECT count(*) FROM blob_chunks").Scan(&chunks))
		if _, err := s.Run(ctx, open.ID); err != nil || chunks != 10-n {
			t.Fatalf("%d files are left of %d runs; the pending run: %v", chunks, 10-n, err)
		}
	})
}
