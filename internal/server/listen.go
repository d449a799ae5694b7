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

// Listener is one of the server's sockets.
type Listener struct {
	net.Listener
	url string
	// e2b is the socket for E2B's SDKs, if there is one.
	e2b *Listener
}

// Listen checks the settings and opens the sockets. It fills in the public URL and the URL
// for peers where they are not set, so it comes before Open. A warning goes to note.
func Listen(settings *config.Server, note func(format string, args ...any)) (*Listener, error) {
	if err := settings.Check(); err != nil {
		return nil, err
	}
	if u, err := url.Parse(settings.PublicURL); settings.PublicURL != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
		return nil, errors.New("--public-url must be an http or https URL, such as https://glovebox.example.com")
	}
	if settings.Listen == "" { // which would mean every interface
		return nil, errors.New("--listen needs an address, such as 127.0.0.1:8750")
	}
	l, err := listen(settings, settings.Listen, "--listen", note)
	if err != nil {
		return nil, err
	}
	settings.PublicURL = strings.TrimSuffix(cmp.Or(settings.PublicURL, l.url), "/")
	if err = defaultPeerURL(settings, l.Listener, l.url); err == nil && settings.E2BListen != "" {
		l.e2b, err = listen(settings, settings.E2BListen, "--e2b-listen", note)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// CloseAll closes every socket.
func (l *Listener) CloseAll() {
	for ; l != nil; l = l.e2b {
		l.Close()
	}
}

func listen(settings *config.Server, address, flag string, note func(string, ...any)) (*Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	host := reachable(listener.Addr().(*net.TCPAddr))
	if settings.TLSCert == "" {
		if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() && !strings.HasPrefix(settings.PublicURL, "https:") {
			note("%s is not loopback, and tokens will cross the network unencrypted; use --tls-cert or a TLS proxy", address)
		}
		return &Listener{Listener: listener, url: "http://" + host}, nil
	}
	certificate, err := tls.LoadX509KeyPair(settings.TLSCert, settings.TLSKey)
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("load the TLS certificate: %w", err)
	}
	listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}})
	return &Listener{Listener: listener, url: "https://" + host}, nil
}

// reachable is a listener's address as a link can have it. Browsers refuse the one that means every interface.
func reachable(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return address.String()
}
