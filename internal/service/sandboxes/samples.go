package sandboxes

import (
	"context"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// An instance remembers about an hour of samples.
const sampleInterval, maxSamples = 5 * time.Second, 720

// Sample is what a sandbox used at one time.
type Sample struct {
	sandbox.Measurement
	Time time.Time
	// Cores is how many it kept busy, on average, since the sample before.
	Cores float64
}

// Samples returns the measurements since a sandbox last started, oldest first. A stopped one has none.
func (s *Service) Samples(ctx context.Context, caller store.Caller, id string) ([]Sample, error) {
	k, _, err := s.find(ctx, caller, id, false)
	if err != nil || k == nil || k.running() == nil {
		return nil, err
	}
	if err := k.sample(); err != nil {
		return nil, s.explain(k, err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.samples), nil
}

func (s *Service) keepSamples(k *instance) {
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-k.life.Done():
			return
		case <-ticks:
			_ = k.sample() // Samples meets the same failure, and reports it
		}
	}
}

// sample adds a measurement, unless the last is less than a second old.
func (k *instance) sample() error {
	measured, err := k.box.Sandbox().Measure()
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	now, last := time.Now(), Sample{Time: k.began}
	if n := len(k.samples); n > 0 {
		if last = k.samples[n-1]; now.Sub(last.Time) < time.Second {
			return nil
		}
	}
	cores := max(0, float64(measured.CPU-last.CPU)/float64(now.Sub(last.Time)))
	k.samples = append(k.samples[max(0, len(k.samples)+1-maxSamples):], Sample{measured, now, cores})
	return nil
}
