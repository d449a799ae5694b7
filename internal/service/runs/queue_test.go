package runs_test

import (
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

func TestAnApprovedRunWhoseInputIsMissingStaysQueued(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		ctx, caller := t.Context(), runs.Local("cli")
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		approvals := approval.New(approval.Options{Store: s})
		service, _ := runs.New(runs.Options{Store: s, Runner: sandboxtest.Runner(t), Approvals: approvals, Profile: func(string) (runs.Profile, error) {
			return runs.Profile{Name: "reviewed", Policy: sandbox.Standard(), RequireApproval: true}, nil
		}})
		queue := runs.NewQueue(service)
		input := sandbox.File{Path: "a.txt", Content: []byte("42")}
		run, err := service.Run(ctx, caller, runs.Request{Argv: []string{"cat", "a.txt"}, Files: []sandbox.File{input}})
		must(err)
		_, err = approvals.Decide(ctx, caller, run.Approval, approval.Decision{Verdict: approval.Approve})
		must(err)

		must(s.Write(ctx, func(tx *store.Tx) error { return tx.DropBlobs(ctx, run.ID) }))
		if err := queue.Resume(ctx, run.ID); err == nil || !strings.Contains(err.Error(), `"a.txt"`) {
			t.Errorf("got %v, want an error that names the input", err)
		}
		run, err = s.Run(ctx, run.ID)
		must(err)
		if run.Status != sandbox.StatusQueued {
			t.Fatalf("without its input the run is %s", run.Status)
		}

		// Its approval has not been spent, so it runs once the input is back.
		must(s.PutFile(ctx, run.ID, spec.NewFile(input.Path, input.Content)))
		must(queue.Resume(ctx, run.ID))
		run, err = s.Run(ctx, run.ID)
		must(err)
		if run.Status != sandbox.StatusOK || run.Stdout != "42" {
			t.Errorf("with its input the run is %s, and printed %q", run.Status, run.Stdout)
		}
	})
}
