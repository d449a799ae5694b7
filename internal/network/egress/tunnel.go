package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

// serveTunnel answers CONNECT. TLS passes through once its name is checked. The
// proxy ends the tunnel itself where it has to read the requests.
func (p *Proxy) serveTunnel(conn net.Conn, authority string) {
	to, err := parseTarget(authority, 443)
	if err != nil {
		refuse(conn, http.StatusBadRequest, err)
		return
	}
	if own := p.dialInside(to); own != nil {
		defer own.Close()
		_, _ = io.WriteString(conn, established)
		p.splice(conn, own, func() (io.Reader, error) { return conn, nil })
		return
	}
	rule, err := p.admit(to)
	if err != nil {
		p.recordDenial(decide(to, rule, err))
		refuse(conn, http.StatusForbidden, err)
		return
	}
	if p.config.Inspect != nil || len(p.secretsFor(to)) > 0 || p.access.about(to).reads() {
		p.terminate(conn, to)
		return
	}
	var remote net.Conn
	revise, err := p.recordAttempt(to, rule)
	if err == nil {
		remote, err = p.dial(p.life, rule, to)
	}
	if err != nil {
		revise(err)
		refuse(conn, http.StatusBadGateway, err)
		return
	}
	defer remote.Close()
	_, _ = io.WriteString(conn, established)

	in := bufio.NewReader(conn)
	// Other protocols name no host that could be checked, so they need a rule with their host and port.
	anyProtocol := rule.exact && rule.port != 0 && rule.port != 80 && rule.port != 443
	if !anyProtocol && !startsTLS(in) {
		remote.Close()
		p.serveHTTP(&bufferedConn{conn, in}, &origin{"http", to})
		return
	}
	p.splice(conn, remote, func() (io.Reader, error) {
		if !startsTLS(in) {
			return in, nil
		}
		var hello bytes.Buffer
		if err := checkHello(conn, io.TeeReader(in, &hello), to); err != nil {
			revise(err)
			return nil, err
		}
		return io.MultiReader(&hello, in), nil
	})
}

// terminate stands in for the host, with a certificate from the run's authority.
func (p *Proxy) terminate(conn net.Conn, to target) {
	_, _ = io.WriteString(conn, established)
	in := bufio.NewReader(conn)
	conn = &bufferedConn{conn, in}
	if !startsTLS(in) { // Node tunnels plain HTTP too.
		p.serveHTTP(conn, &origin{"http", to})
		return
	}
	secure := tls.Server(conn, &tls.Config{
		NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if err := checkServerName(hello.ServerName, to); err != nil {
				p.recordDenial(decide(to, Rule{}, err))
				return nil, err
			}
			p.doubting.Store(in, to)
			return p.authority.certificate(to.host)
		},
	})
	defer secure.Close()
	// Some clients refuse a certificate in the handshake, and others just after it.
	decrypted := bufio.NewReader(secure)
	if _, err := decrypted.Peek(1); err == nil {
		p.trusted.Store(true)
		p.doubting.Delete(in)
		p.serveHTTP(&bufferedConn{secure, decrypted}, &origin{"https", to})
	} else if _, shown := p.doubting.Load(in); shown && (!secure.ConnectionState().HandshakeComplete || !p.trusted.Load()) {
		p.recordDistrust(to)
	}
	p.doubting.Delete(in)
}

// settleDoubts comes before a report. The news that a client has exited can arrive ahead of the end of its connection.
func (p *Proxy) settleDoubts() {
	for client, to := range p.doubting.Range {
		if !p.trusted.Load() {
			p.recordDistrust(to.(target))
			p.doubting.Delete(client)
		}
	}
}

// startsTLS counts every type of record, since a server may skip others that come before the hello.
func startsTLS(in *bufio.Reader) bool {
	first, err := in.Peek(1)
	return err == nil && first[0] >= 20 && first[0] <= 24
}

// checkHello reads a ClientHello with crypto/tls, and stops the handshake there.
func checkHello(conn net.Conn, in io.Reader, to target) error {
	verdict := deny(to, "the tunnel does not start with a valid TLS hello", "")
	_ = tls.Server(discardWrites{&bufferedConn{conn, in}}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			verdict = checkServerName(hello.ServerName, to)
			return nil, errors.New("seen")
		},
	}).Handshake()
	return verdict
}

// checkServerName keeps a tunnel from reaching another site at the same address.
func checkServerName(name string, to target) error {
	if _, err := netip.ParseAddr(to.host); err == nil && name == "" {
		return nil // RFC 6066, 3: an address is never sent as a name
	}
	if name, err := normalHost(name); err != nil || name != to.host {
		return deny(to, "the TLS server name is not the tunnel's host", "")
	}
	return nil
}

type discardWrites struct{ net.Conn }

func (discardWrites) Write(data []byte) (int, error) { return len(data), nil }
