package docker

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine/docker/dockerconfig"
	"github.com/glovebox/glovebox/internal/spec"
)

// locate chooses a daemon: DOCKER_HOST, then Docker's context, then Podman's
// CONTAINER_HOST, then the first of the usual sockets that exists.
func locate() ([]client.Opt, error) {
	dir := dockerconfig.Dir()
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		certificates := os.Getenv("DOCKER_CERT_PATH")
		if os.Getenv("DOCKER_TLS_VERIFY") != "" {
			certificates = cmp.Or(certificates, dir)
		}
		return endpoint(host, certificates), nil
	}
	name := os.Getenv("DOCKER_CONTEXT")
	if name == "" && dir != "" {
		config, err := dockerconfig.Read(filepath.Join(dir, "config.json"))
		if err != nil {
			return nil, err
		}
		name = config.CurrentContext
	}
	if name != "" && name != "default" {
		return fromContext(dir, name)
	}
	return endpoint(cmp.Or(os.Getenv("CONTAINER_HOST"), usualSocket()), ""), nil
}

func fromContext(dir, name string) ([]client.Opt, error) {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints map[string]struct{ Host string }
	}
	text, err := os.ReadFile(filepath.Join(dir, "contexts", "meta", id, "meta.json"))
	if dir == "" || err != nil || json.Unmarshal(text, &meta) != nil || meta.Endpoints["docker"].Host == "" {
		return nil, &spec.RefusedError{
			Cause: fmt.Sprintf("the Docker context %q names no daemon", name),
			Fix:   "choose another with `docker context use`, or set DOCKER_HOST",
		}
	}
	certificates := existing(filepath.Join(dir, "contexts", "tls", id, "docker"))
	return endpoint(meta.Endpoints["docker"].Host, certificates), nil
}

// endpoint always verifies a daemon that speaks TLS.
func endpoint(host, certificates string) []client.Opt {
	options := []client.Opt{client.WithHost(host), client.WithAPIVersionFromEnv()}
	if certificates == "" || !strings.HasPrefix(host, "tcp:") {
		return options
	}
	file := func(name string) string { return existing(filepath.Join(certificates, name)) }
	return append(options, client.WithTLSClientConfig(file("ca.pem"), file("cert.pem"), file("key.pem")))
}

func usualSocket() string {
	sockets := []string{"/var/run/docker.sock"}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		sockets = append(sockets, filepath.Join(dir, "docker.sock"), filepath.Join(dir, "podman", "podman.sock"))
	}
	for _, socket := range append(sockets, "/run/podman/podman.sock") {
		if existing(socket) != "" {
			return "unix://" + socket
		}
	}
	return client.DefaultDockerHost
}

func existing(path string) string {
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}
