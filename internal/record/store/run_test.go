package store_test

import (
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/sandbox"
)

// BenchmarkRecord is what the record adds to a small run: its two writes.
func BenchmarkRecord(b *testing.B) {
	s, ctx := storetest.Open(b, store.Options{Home: b.TempDir(), Server: true}), b.Context()
	for b.Loop() {
		run := &store.Run{CreatedAt: time.Now(), Request: &store.RunInputs{Code: "print(6*7)", Policy: sandbox.Standard()}}
		run.ID = store.NewID("run")
		for _, run.Status = range []sandbox.Status{sandbox.StatusRunning, sandbox.StatusOK} {
			if err := s.Write(ctx, func(tx *store.Tx) error { return tx.SaveRun(ctx, run, "bench") }); err != nil {
				b.Fatal(err)
			}
		}
	}
}
