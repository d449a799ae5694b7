package e2b

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/glovebox/glovebox/internal/service/runs"
)

type sandboxMetric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	// CPUUsedPct is of all that the profile allows.
	CPUUsedPct float64 `json:"cpuUsedPct"`
	MemUsed    int64   `json:"memUsed"`
	MemTotal   int64   `json:"memTotal"`
	MemCache   int64   `json:"memCache"`
	DiskUsed   int64   `json:"diskUsed"`
	DiskTotal  int64   `json:"diskTotal"`
}

func (s *server) sandboxMetrics(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	query, err := readQuery(r, "start", "end")
	if err != nil {
		return err
	}
	start, badStart := strconv.ParseInt(cmp.Or(query.Get("start"), "0"), 10, 64)
	end, badEnd := strconv.ParseInt(cmp.Or(query.Get("end"), "0"), 10, 64)
	if badStart != nil || badEnd != nil {
		return refuse(http.StatusBadRequest, "the parameters start and end must be whole seconds of Unix time")
	}
	samples, err := s.Sandboxes.Samples(r.Context(), runs.CallerOf(r.Context()), b.ID)
	if err != nil {
		return err
	}
	metrics, limits := []sandboxMetric{}, b.Policy.Limits
	for _, sample := range samples {
		if at := sample.Time.Unix(); at >= start && (at <= end || !query.Has("end")) {
			percent := min(100, math.Round(sample.Cores/limits.CPUs*10_000)/100)
			metrics = append(metrics, sandboxMetric{
				sample.Time.UTC().Truncate(time.Millisecond), at, b.cpuCount(), percent, sample.Memory, limits.Memory, sample.Cache, sample.Files, b.diskSize(),
			})
		}
	}
	return reply(w, http.StatusOK, metrics)
}
