// Package telemetry writes metrics for Prometheus and sends traces over OTLP.
//
// It writes both wire formats itself. The usual client libraries bring gRPC and
// protobuf's registries, whose initialisers would add about 1.5 ms to every
// command-line run. The tests read its output with those libraries.
package telemetry

import (
	"fmt"
	"io"
	"maps"
	runtimemetrics "runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"
)

// Counter counts by labels. The zero value is ready.
type Counter struct {
	mu     sync.Mutex
	counts map[string]int64
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Add counts one under labels, which are names and values in turn. Their values
// must come from a small set that no caller can add to.
func (c *Counter) Add(labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(pair[1])+`"`)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int64{}
	}
	c.counts[strings.Join(pairs, ",")]++
}

// Write writes the counter under a name.
func (c *Counter) Write(w io.Writer, name, help string) {
	c.mu.Lock()
	counts := maps.Clone(c.counts)
	c.mu.Unlock()
	header(w, name, help, "counter")
	for _, labels := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "%s{%s} %d\n", name, labels, counts[labels])
	}
}

// bounds span a pooled run and a long install, in seconds.
var bounds = [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// Histogram counts durations. The zero value is ready.
type Histogram struct {
	mu      sync.Mutex
	buckets [len(bounds) + 1]int64
	sum     float64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	i, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.buckets[i]++
	h.sum += d.Seconds()
}

// Write writes the histogram under a name.
func (h *Histogram) Write(w io.Writer, name, help string) {
	h.mu.Lock()
	buckets, sum := h.buckets, h.sum
	h.mu.Unlock()
	header(w, name, help, "histogram")
	var count int64
	for i, bound := range bounds {
		count += buckets[i]
		fmt.Fprintf(w, "%s_bucket{le=\"%g\"} %d\n", name, bound, count)
	}
	count += buckets[len(bounds)]
	fmt.Fprintf(w, "%[1]s_bucket{le=\"+Inf\"} %[2]d\n%[1]s_sum %[3]g\n%[1]s_count %[2]d\n", name, count, sum)
}

// WriteGauge writes a value as it is now.
func WriteGauge(w io.Writer, name, help string, value int64) {
	header(w, name, help, "gauge")
	fmt.Fprintf(w, "%s %d\n", name, value)
}

// WriteProcess writes the Go runtime's figures that would show a leak.
func WriteProcess(w io.Writer) {
	samples := []runtimemetrics.Sample{{Name: "/sched/goroutines:goroutines"}, {Name: "/memory/classes/heap/objects:bytes"}}
	runtimemetrics.Read(samples)
	WriteGauge(w, "go_goroutines", "Goroutines that exist.", int64(samples[0].Value.Uint64()))
	WriteGauge(w, "go_memstats_heap_alloc_bytes", "Heap in use.", int64(samples[1].Value.Uint64()))
}

func header(w io.Writer, name, help, kind string) {
	fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}
