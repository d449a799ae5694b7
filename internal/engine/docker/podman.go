package docker

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/system"
)

// isPodman goes by the licence, which in Docker's answers is empty or an edition's name.
func isPodman(info *system.Info) bool { return info.ProductLicense == "Apache-2.0" }

// noteRootless says it in Docker's way. Podman has a field of its own, which the client drops.
func (d *Daemon) noteRootless(ctx context.Context, info *system.Info) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://podman/info", nil)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return d.api.Dialer()(ctx) }
	answer, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	var own struct{ Rootless *bool }
	err = json.NewDecoder(answer.Body).Decode(&own)
	if own.Rootless == nil || *own.Rootless {
		info.SecurityOptions = append(info.SecurityOptions, rootless)
	}
	return err
}

// adaptToPodman, which adds a /var/tmp to a read-only root, fills each tmpfs from
// the image, and has a word of its own for the owner.
func adaptToPodman(host *container.HostConfig) {
	maskFolders(host, "/var/tmp")
	for folder, options := range host.Tmpfs {
		host.Tmpfs[folder] = strings.Replace(options, owned, "U", 1) + ",notmpcopyup"
	}
}
