package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/glovebox/glovebox/internal/config"
)

// Listener is one of the server's sockets.
type Listener struct {
	net.Listener
	url string
	// e2b is the socket for E2B's SDKs, if there is one.
	e2b *Listener
	// certificate is that of both sockets.
	certificate *certificate
}

// certificate is the server's, as its files were when they were last read. With no files there is no TLS.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

func (c *certificate) load() error {
	if c.certFile == "" {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("load the TLS certificate: %w", err)
	}
	c.current.Store(&pair)
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.current.Load(), nil
}

// Listen checks the settings and opens the sockets. It fills in the public URL and the URL
// for peers where they are not set, so it comes before Open. A warning goes to note.
func Listen(settings *config.Server, note func(format string, args ...any)) (*Listener, error) {
	if err := cmp.Or(settings.Check(), checkAddresses(settings)); err != nil {
		return nil, err
	}
	shared := &certificate{certFile: settings.TLSCert, keyFile: settings.TLSKey}
	if err := shared.load(); err != nil {
		return nil, err
	}
	l, err := listen(settings, shared, settings.Listen, "--listen", note)
	if err != nil {
		return nil, err
	}
	settings.PublicURL = strings.TrimSuffix(cmp.Or(settings.PublicURL, l.url), "/")
	if err = defaultPeerURL(settings, l.Listener, l.url); err == nil && settings.E2BListen != "" {
		l.e2b, err = listen(settings, shared, settings.E2BListen, "--e2b-listen", note)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func checkAddresses(settings *config.Server) error {
	if u, err := url.Parse(settings.PublicURL); settings.PublicURL != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
		return errors.New("--public-url must be an http or https URL, such as https://glovebox.example.com")
	}
	if settings.Listen == "" { // which would mean every interface
		return errors.New("--listen needs an address, such as 127.0.0.1:8750")
	}
	return nil
}

// CloseAll closes every socket.
func (l *Listener) CloseAll() {
	for ; l != nil; l = l.e2b {
		l.Close()
	}
}

func listen(settings *config.Server, shared *certificate, address, flag string, note func(string, ...any)) (*Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	host := reachable(listener.Addr().(*net.TCPAddr))
	if settings.TLSCert == "" {
		if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() && !strings.HasPrefix(settings.PublicURL, "https:") {
			note("%s is not loopback, and tokens will cross the network unencrypted; use --tls-cert or a TLS proxy", address)
		}
		return &Listener{Listener: listener, url: "http://" + host, certificate: shared}, nil
	}
	listener = tls.NewListener(listener, &tls.Config{GetCertificate: shared.get, NextProtos: []string{"h2", "http/1.1"}})
	return &Listener{Listener: listener, url: "https://" + host, certificate: shared}, nil
}

// reachable is a listener's address as a link can have it. Browsers refuse the one that means every interface.
func reachable(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return address.String()
}
