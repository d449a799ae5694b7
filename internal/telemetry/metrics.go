// Package telemetry has what Glovebox's metrics and traces share: their prefix, their buckets and the exporter.
//
// Logs, labels and spans carry names, states and figures. Code, parameters, output and error messages can hold anything, so they stay in the record.
package telemetry

import "github.com/prometheus/client_golang/prometheus"

const namespace = "glovebox"

// Counter returns a counter with labels, whose values must come from a small set that no caller can add to.
func Counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

// Durations returns a histogram of seconds, from those of a pooled run to those of a long install.
func Durations(name, help string) prometheus.Histogram {
	return histogram(name, help, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300)
}

// LongDurations is Durations for what may wait for a person, up to a week.
func LongDurations(name, help string) prometheus.Histogram {
	return histogram(name, help, .01, .1, 1, 10, 60, 300, 1800, 3600, 4*3600, 24*3600, 7*24*3600)
}

func histogram(name, help string, buckets ...float64) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets})
}

// Gauge returns a gauge that is read at each scrape.
func Gauge(name, help string, read func() int64) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, func() float64 { return float64(read()) })
}
