package server

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/glovebox/glovebox/internal/config"
)

// defaultPeerURL makes the listener's address the one for other servers, unless
// that is set, or the listener is on every interface and so names none.
func defaultPeerURL(settings *config.Server, listener net.Listener, address string) error {
	if settings.PeerURL == "" {
		if !listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
			settings.PeerURL = address
		}
		return nil
	}
	u, err := url.Parse(strings.TrimSuffix(settings.PeerURL, "/"))
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || u.String() != u.Scheme+"://"+u.Host {
		return errors.New("--peer-url must be this one server's own scheme, host and port, such as http://10.0.0.5:8750")
	}
	return nil
}

// join checks the keys that servers must share, and tells the others where this one is.
func (s *Services) join(ctx context.Context) error {
	// Without this key the server would take workflows from the queue, and fail them.
	if err := s.Credentials.CheckKey(ctx); err != nil {
		return err
	}
	// Without this one it only cannot sign.
	if err := s.Audit.CheckKey(ctx); err != nil {
		s.Log.Warn("this server cannot sign the audit chain's head", "error", err)
	}
	return s.announce(ctx)
}

func (s *Services) announce(ctx context.Context) error {
	home, err := s.Sandboxes.HomeID()
	if err != nil {
		return err
	}
	return s.Store.Announce(ctx, s.Config.Server.PeerURL, home)
}
