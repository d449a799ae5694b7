package egress

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"slices"
	"time"
)

// authority signs for the hosts whose TLS the proxy ends. Its key lives in
// memory for one run, and only that run's sandbox trusts it.
type authority struct {
	key  *ecdsa.PrivateKey
	root *x509.Certificate
}

// newAuthority limits the authority to hosts, if there are any. It is valid for
// months, since a sandbox may wait in a pool or be kept long after it was made.
func newAuthority(hosts []string) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	root := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Glovebox"}, OrganizationalUnit: []string{"run " + rand.Text()}},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(0, 3, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if len(hosts) > 0 {
		constrain(root, hosts)
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err = x509.ParseCertificate(der)
	return &authority{key, root}, err
}

// constrain lists both kinds of name, because a kind with no entry is unlimited (RFC 5280, 4.2.1.10).
func constrain(root *x509.Certificate, hosts []string) {
	root.PermittedDNSDomainsCritical = true
	root.PermittedDNSDomains = []string{"invalid"}
	for _, host := range append(hosts, "0.0.0.0") {
		ip := net.ParseIP(host)
		if ip == nil {
			root.PermittedDNSDomains = append(root.PermittedDNSDomains, host)
			continue
		}
		if short := ip.To4(); short != nil {
			ip = short
		}
		root.PermittedIPRanges = append(root.PermittedIPRanges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
	}
}

// certificate carries both key identifiers, which Python 3.13 insists on.
func (a *authority) certificate(host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"Glovebox"}}, SubjectKeyId: []byte(rand.Text()[:20]),
		NotBefore: a.root.NotBefore, NotAfter: a.root.NotAfter, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		leaf.IPAddresses = []net.IP{ip}
	} else {
		leaf.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, a.root, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// readCertificates keeps only a file's certificates: it may hold a key too, and the sandbox gets a copy.
func readCertificates(file string) (found []byte, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, pem.EncodeToMemory(block)...)
		}
	}
	if found == nil {
		return nil, fmt.Errorf("%s holds no PEM certificate; convert a DER file with openssl x509 -inform der", file)
	}
	return found, nil
}

func (p *Proxy) addsTrust() bool { return p.authority != nil || p.roots != nil }

// Bundle returns the roots that the sandbox must trust, in PEM, or nil when its image's own will do.
func (p *Proxy) Bundle() []byte {
	if !p.addsTrust() {
		return nil
	}
	var own []byte
	if p.authority != nil {
		own = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.authority.root.Raw})
	}
	if p.endsEveryTunnel() {
		return own // A client spends tens of milliseconds on parsing the public roots.
	}
	return slices.Concat(own, p.roots, publicRoots())
}

func (p *Proxy) endsEveryTunnel() bool {
	return p.config.Inspect != nil || !slices.ContainsFunc(p.config.Allow, func(text string) bool {
		s, err := parseScope(text)
		return err != nil || s.whole()
	})
}

// publicRoots returns this machine's bundle, since the variables that name ours replace the image's.
func publicRoots() []byte {
	for _, file := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if found, err := readCertificates(file); err == nil {
			return found
		}
	}
	return nil
}
