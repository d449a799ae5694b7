package sandboxes

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// Ports lists the TCP ports on which something in a sandbox listens, as the sandbox's own kernel tables say.
func (s *Service) Ports(ctx context.Context, caller store.Caller, id string) ([]int, error) {
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var tables *sandbox.Result
	err = s.withPlace(ctx, caller, func() error {
		// These files have no size, so they cannot be fetched as others are.
		cat, err := lease.Kept.Sandbox().Start(ctx, sandbox.Command{Argv: []string{"/bin/cat", "/proc/net/tcp", "/proc/net/tcp6"}})
		if err == nil {
			tables, err = cat.Wait()
		}
		return err
	})
	if err != nil {
		return nil, lease.Explain(err)
	} else if tables.Stdout == "" {
		return nil, fmt.Errorf("%w: the ports of this sandbox cannot be listed: %.200s", runs.ErrConflict, tables.Stderr)
	}
	return listeningPorts(tables.Stdout, lease.instance.record.Policy.HasNetwork()), nil
}

// listeningPorts reads lines such as "0: 0100007F:1F40 00000000:0000 0A …", in which 0A is the state of a listener.
func listeningPorts(tables string, hasProxy bool) []int {
	ports := []int{}
	for line := range strings.Lines(tables) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == "0A" {
			_, digits, _ := strings.Cut(fields[1], ":")
			port, err := strconv.ParseUint(digits, 16, 16)
			if isProxy := hasProxy && fmt.Sprint(port) == spec.ProxyPort; err == nil && port > 0 && !isProxy {
				ports = append(ports, int(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
