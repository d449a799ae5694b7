package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine"
)

// meter knows what a container has used, without a request for each question.
// The daemon samples only once a second and tells of a kill for memory a little
// late, so where it shares our kernel the container's cgroup is read directly.
type meter struct {
	mu     sync.Mutex
	usage  engine.Usage
	lost   error
	kernel func() (engine.Usage, error)
	// memoryEvents stand in for the kernel's count of kills only where that cannot be read.
	// On cgroup v1 such an event comes before its kill, and one kill can have several.
	memoryEvents atomic.Int64
	// ended is closed once the daemon has told of the container's death, or has gone.
	ended chan struct{}
}

func (m *meter) followEvents(ctx context.Context, api *client.Client, id string) {
	m.ended = make(chan struct{})
	ctx, cancel := context.WithCancel(ctx)
	stream := api.Events(ctx, client.EventsListOptions{Filters: client.Filters{}.Add("container", id)})
	go func() {
		defer close(m.ended)
		defer cancel()
		for signalled := false; ; {
			select {
			case event := <-stream.Messages:
				switch event.Action {
				case events.ActionOOM:
					m.memoryEvents.Add(1)
				case events.ActionKill: // only the daemon's own signals, so the code is not to blame
					signalled = true
				case events.ActionDie:
					if signalled {
						m.lose(api, "stopped the container, as it does when it shuts down")
					}
					return
				}
			case <-stream.Err:
				if ctx.Err() == nil {
					m.lose(api, "went away during the run")
				}
				return
			}
		}
	}()
}

func (m *meter) lose(api *client.Client, how string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lost = fmt.Errorf("the Docker daemon at %s %s; check that it is running, and run again", api.DaemonHost(), how)
}

// awaitExit lets the daemon's account of a death arrive before the stream's end is passed on.
// It returns an error if the daemon is what died.
func (m *meter) awaitExit() error {
	_, _ = m.read() // the cgroup's last figures, if it is still there
	select {
	case <-m.ended:
	case <-time.After(5 * time.Second):
	}
	_, err := m.read()
	return err
}

func (m *meter) followUsage(ctx context.Context, api *client.Client, state container.InspectResponse) {
	if state.State != nil && strings.HasPrefix(api.DaemonHost(), "unix:") {
		if kernel := localUsage(state.State.Pid, state.ID); kernel != nil {
			m.mu.Lock()
			m.kernel = kernel
			m.mu.Unlock()
			_, _ = m.read() // a first figure, in case the container is gone before the next
			return
		}
	}
	go func() {
		stats, err := api.ContainerStats(ctx, state.ID, client.ContainerStatsOptions{Stream: true})
		if err != nil {
			return // the container or the daemon has ended, and the events say which
		}
		defer stats.Body.Close()
		for samples := json.NewDecoder(stats.Body); ; {
			var sample container.StatsResponse
			if samples.Decode(&sample) != nil {
				return
			}
			m.raise(engine.Usage{
				CPUNanos:   int64(sample.CPUStats.CPUUsage.TotalUsage),
				PeakMemory: int64(max(sample.MemoryStats.MaxUsage, sample.MemoryStats.Usage)),
			})
		}
	}()
}

// Memory implements engine.MemoryMeter.
func (b *box) Memory() (engine.Memory, error) {
	ctx, cancel := context.WithTimeout(b.life, requestTimeout)
	defer cancel()
	stats, err := b.daemon.api.ContainerStats(ctx, b.id, client.ContainerStatsOptions{})
	if err != nil {
		return engine.Memory{}, b.daemon.explain("measure a container", err)
	}
	defer stats.Body.Close()
	var sample container.StatsResponse
	err = json.NewDecoder(stats.Body).Decode(&sample)
	return engine.MemoryFrom(int64(sample.MemoryStats.Usage), sample.MemoryStats.Stats), err
}

func (m *meter) raise(to engine.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage = engine.Usage{
		CPUNanos:     max(m.usage.CPUNanos, to.CPUNanos),
		PeakMemory:   max(m.usage.PeakMemory, to.PeakMemory),
		OOMKills:     max(m.usage.OOMKills, to.OOMKills),
		ForksRefused: max(m.usage.ForksRefused, to.ForksRefused),
	}
}

func (m *meter) read() (engine.Usage, error) {
	m.mu.Lock()
	kernel := m.kernel
	m.mu.Unlock()
	now := engine.Usage{OOMKills: m.memoryEvents.Load()}
	if kernel != nil {
		// The cgroup goes with the container, and then the last figures stand.
		if counted, err := kernel(); err == nil {
			now = counted
		}
	}
	m.raise(now)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage, m.lost
}
