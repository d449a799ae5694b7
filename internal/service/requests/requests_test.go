package requests

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/spec"
)

func open(t *testing.T, o store.Options) *Service {
	s := storetest.Open(t, o)
	return New(Options{Store: s, Approvals: approval.New(approval.Options{Store: s}), Log: slog.New(slog.DiscardHandler)})
}

func ask(t *testing.T, s *Service) (spec.Gate, string) {
	gate := s.Gate(store.NewID("run"), "standard", store.Caller{ID: "tok_1"}, spec.Policy{Ask: []string{"api.test"}})
	id, err := gate.Ask(t.Context(), spec.HeldRequest{Method: "POST", URL: "https://api.test/pay"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return gate, id
}

func approve(t *testing.T, s *Service, id string) error {
	_, err := s.Approvals.Decide(t.Context(), store.System(), id, approval.Decision{Verdict: approval.Approve})
	return err
}

func TestAYesIsNeededAndIsUsedOnce(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		s := open(t, o)
		gate, id := ask(t, s)
		if gate.Use(t.Context(), id) == nil {
			t.Error("an open question was used")
		}
		if err := errors.Join(approve(t, s, id), gate.Use(t.Context(), id)); err != nil {
			t.Fatal(err)
		}
		if gate.Use(t.Context(), id) == nil {
			t.Error("a yes was used twice")
		}
	})
}

// Recover runs only every few seconds, and a reviewer may be quicker.
func TestAYesForAProcessThatHasDiedIsTurnedDown(t *testing.T) {
	place := store.Options{Home: t.TempDir()}
	holder, other := open(t, place), open(t, place)
	_, id := ask(t, holder)
	holder.Store.Close()
	if err := approve(t, other, id); !errors.Is(err, approval.ErrClosed) {
		t.Errorf("got %v", err)
	}
	if err := other.Recover(t.Context()); err != nil {
		t.Fatal(err)
	}
	if a, err := other.Store.Approval(t.Context(), id); err != nil || a.Status != store.ApprovalWithdrawn {
		t.Errorf("got %+v, %v", a, err)
	}
}
