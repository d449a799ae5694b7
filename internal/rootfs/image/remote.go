package image

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/glovebox/glovebox/internal/spec"
)

// stall is how long a registry may stay silent. A pull as a whole may take any time.
const stall = time.Minute

func openRemote(ctx context.Context, ref name.Reference) (*source, error) {
	registry := ref.Context().RegistryStr()
	login, helper, err := findLogin(ref.Context())
	if err != nil {
		return nil, err
	}
	auth := authn.Anonymous
	if login != (authn.AuthConfig{}) {
		auth = authn.FromConfig(login)
	}
	top, err := remote.Get(ref, remote.WithContext(ctx), remote.WithAuth(auth),
		remote.WithPlatform(hostPlatform()), remote.WithTransport(newTransport()))
	var answer *transport.Error
	if errors.As(err, &answer) {
		switch answer.StatusCode {
		case http.StatusNotFound:
			return nil, &spec.RefusedError{Cause: "the registry has no such image", Fix: "check the name and the tag"}
		case http.StatusUnauthorized, http.StatusForbidden:
			fix := fmt.Sprintf("check the name, or run `docker login %s`", registry)
			if helper != "" {
				fix = fmt.Sprintf("Glovebox does not run docker-credential-%s, so put a login in a file and name it in REGISTRY_AUTH_FILE", helper)
			}
			return nil, &spec.RefusedError{Cause: "the registry denies access, or has no such image", Fix: fix}
		}
	}
	if err != nil {
		return nil, err
	}
	img, err := top.Image()
	if err != nil {
		return nil, err
	}
	manifest, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	if manifest.Config.Size < 0 || manifest.Config.Size > maxDocument {
		return nil, errors.New("its configuration is too large")
	}
	config, err := img.RawConfigFile()
	if err != nil {
		return nil, err
	}
	var layers []layer
	for _, wanted := range manifest.Layers {
		if len(wanted.URLs) > 0 {
			return nil, errors.New("it keeps a layer outside its registry")
		}
		blob, err := img.LayerByDigest(wanted.Digest)
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer{size: wanted.Size, open: blob.Compressed})
	}
	return newSource(top.Digest.String(), config, layers)
}

// tlsOnly refuses plain HTTP beyond loopback. The library would fall back to it
// for every private address, and send the login along.
type tlsOnly struct{ http.RoundTripper }

func newTransport() http.RoundTripper {
	base := http.DefaultTransport.(*http.Transport).Clone()
	dial := base.DialContext
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatient{conn}, nil
	}
	return tlsOnly{base}
}

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL.Hostname()) {
		return nil, errors.New("plain HTTP is for registries on loopback only")
	}
	return t.RoundTripper.RoundTrip(request)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stall)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
