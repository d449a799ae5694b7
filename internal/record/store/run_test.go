package store_test

import (
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/spec"
)

// BenchmarkRecord is what the record adds to a small run: its two writes.
func BenchmarkRecord(b *testing.B) {
	s, ctx := storetest.Open(b, store.Options{Home: b.TempDir(), Server: true}), b.Context()
	for b.Loop() {
		run := &store.Run{CreatedAt: time.Now(), Request: &store.RunInputs{Code: "print(6*7)", Policy: spec.Standard()}}
		run.ID = store.NewID("run")
		for _, run.Status = range []spec.Status{spec.StatusRunning, spec.StatusOK} {
			if err := s.Write(ctx, func(tx *store.Tx) error { return tx.SaveRun(ctx, run, "bench") }); err != nil {
				b.Fatal(err)
			}
		}
	}
}
