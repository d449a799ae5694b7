package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/glovebox/glovebox/internal/config"
)

// Listener is the server's socket.
type Listener struct {
	net.Listener
	url string
}

// Listen checks the settings and opens the socket. It fills in the public URL and the URL
// for peers where they are not set, so it comes before Open. A warning goes to note.
func Listen(settings *config.Server, note func(format string, args ...any)) (*Listener, error) {
	listener, address, err := listen(settings, note)
	if err != nil {
		return nil, err
	}
	if err := defaultPeerURL(settings, listener, address); err != nil {
		listener.Close()
		return nil, err
	}
	return &Listener{listener, address}, nil
}

// listen returns the listener and its URL, which is the public one unless that is set.
func listen(settings *config.Server, note func(string, ...any)) (listener net.Listener, address string, err error) {
	if err := settings.Check(); err != nil {
		return nil, "", err
	}
	if u, err := url.Parse(settings.PublicURL); settings.PublicURL != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
		return nil, "", errors.New("--public-url must be an http or https URL, such as https://glovebox.example.com")
	}
	if settings.Listen == "" { // which would mean every interface
		return nil, "", errors.New("--listen needs an address, such as 127.0.0.1:8750")
	}
	if listener, err = net.Listen("tcp", settings.Listen); err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	host := reachable(listener.Addr().(*net.TCPAddr))
	address = "http://" + host
	if settings.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(settings.TLSCert, settings.TLSKey)
		if err != nil {
			listener.Close()
			return nil, "", fmt.Errorf("load the TLS certificate: %w", err)
		}
		address = "https://" + host
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}})
	} else if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() && !strings.HasPrefix(settings.PublicURL, "https:") {
		note("%s is not loopback, and tokens will cross the network unencrypted; use --tls-cert or a TLS proxy", settings.Listen)
	}
	settings.PublicURL = strings.TrimSuffix(cmp.Or(settings.PublicURL, address), "/")
	return listener, address, nil
}

// reachable is a listener's address as a link can have it. Browsers refuse the one that means every interface.
func reachable(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return address.String()
}
