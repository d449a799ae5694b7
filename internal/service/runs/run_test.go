package runs_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

func TestTheRecordKeepsTheOutputOfARunWhoseFilesCouldNotBeSaved(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		runner, caller, full := sandboxtest.Runner(t), runs.Local("cli"), errors.New("the disk is full")
		service, _ := runs.New(runs.Options{Store: s, Runner: runner, Profile: func(string) (runs.Profile, error) {
			return runs.Profile{Name: "standard", Policy: sandbox.Standard()}, nil
		}})
		var id string
		req := runs.Request{Code: "print(42); open('made', 'w').close()", OnStart: func(started string) { id = started }}
		plan, err := service.Plan(t.Context(), caller, req)
		if err != nil {
			t.Fatal(err)
		}
		_, err = service.RunIn(t.Context(), caller, req, plan.Kept(""), func(_ context.Context, execute func(runs.RunFunc) (*store.Run, error)) (*store.Run, error) {
			return execute(func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
				req.SaveFile = func(string, io.Reader) (func() (io.ReadCloser, error), error) { return nil, full }
				return runner.Run(ctx, req)
			})
		})
		if !errors.Is(err, full) {
			t.Errorf("the caller got %v", err)
		}
		if run, err := s.Run(t.Context(), id); err != nil || run.Status != sandbox.StatusInterrupted || run.Stdout != "42\n" {
			t.Errorf("the record has %+v, %v", run, err)
		}
	})
}
