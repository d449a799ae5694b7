// Package egress is the only way from a sandbox to the network: a proxy that
// serves one run, allows the hosts that its rules name, and adds secrets that
// the code never sees.
//
// Every connection takes the same steps: normalise the name, match a rule,
// resolve, check the addresses, and dial an address that was checked.
package egress

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

const (
	defaultConnections = 10_000
	defaultBytes       = 1 << 30
	maxOpen            = 128 // connections from one sandbox at a time
	maxHeader          = 64 << 10
	dialTimeout        = 15 * time.Second
)

// Config describes one proxy. The zero value allows nothing.
type Config struct {
	Network spec.Network
	// Allow, Ask, Deny and Secrets are those of a policy.
	Allow, Ask, Deny []string
	Secrets          []spec.Secret
	// Unlisted, when set, is the reason to give for a host with no rule, where the user can add none.
	Unlisted string
	// Inside, when set, connects to a port of the sandbox's own loopback. A client that asks the
	// proxy for such a port gets the server there, unless a rule gives it the host's.
	Inside func(port int) (net.Conn, error)
	// Inspect, when set, stands between each allowed request and its host. The
	// proxy then ends every tunnel itself, so that nothing passes unseen.
	Inspect func(req *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error)
}

// Proxy serves one run. It is also an http.RoundTripper under the same rules,
// for requests that the host makes on a run's behalf.
type Proxy struct {
	config      Config
	access      *Access
	holder      atomic.Pointer[Holder]
	restriction atomic.Pointer[restriction]
	secrets     []secret
	upstream    *url.URL
	direct      Rules
	plain       Rules
	roots       []byte // the operator's extra ones, in PEM
	authority   *authority
	transport   *http.Transport
	relay       *http.Transport // plain HTTP by way of the upstream proxy
	lookup      func(ctx context.Context, network, host string) ([]netip.Addr, error)

	life context.Context
	end  context.CancelFunc

	open, dials, bytes atomic.Int64
	// trusted says that some client has accepted the authority. One that then leaves a connection unused only had it to spare.
	trusted atomic.Bool
	// doubting has the target of each connection whose client has been shown the certificate, and has sent no request yet.
	doubting sync.Map

	// outside counts the lookups, dials and connections that Close must outlast.
	outside sync.WaitGroup
	// halfOpenTimeout is a field so that tests need not wait for the real one.
	halfOpenTimeout time.Duration

	mu      sync.Mutex
	rules   Rules
	period  *period
	watches []*period
	// latest has the last few requests, whatever their period.
	latest    []*spec.HTTPRequest
	questions map[[sha256.Size]byte]*question
	// unwanted counts the questions since the last yes.
	unwanted  int
	lastAsked time.Time
	standing  []*standing
	// granted ends, by announceGrant, when standing grows.
	granted       context.Context
	announceGrant context.CancelFunc
}

// New returns a proxy, which listens nowhere: hand it connections with Serve.
func New(config Config) (p *Proxy, err error) {
	config.Network.MaxConnections = cmp.Or(config.Network.MaxConnections, defaultConnections)
	config.Network.MaxBytes = cmp.Or(config.Network.MaxBytes, defaultBytes)
	p = &Proxy{config: config, lookup: net.DefaultResolver.LookupNetIP, halfOpenTimeout: halfOpenTimeout, period: newPeriod()}
	p.questions = map[[sha256.Size]byte]*question{}
	p.granted, p.announceGrant = context.WithCancel(context.Background())
	if p.secrets, err = newSecrets(config.Secrets); err != nil {
		return nil, err
	}
	if p.access, err = NewAccess(spec.Policy{Allow: config.Allow, Ask: config.Ask, Deny: config.Deny, Secrets: config.Secrets}); err != nil {
		return nil, err
	}
	p.rules = p.access.Hosts()
	hosts, everyHost := p.access.readHosts()
	for _, secret := range p.secrets {
		hosts = append(hosts, secret.rule.host)
	}
	if config.Inspect != nil || everyHost {
		p.authority, err = newAuthority(nil)
	} else if len(hosts) > 0 {
		p.authority, err = newAuthority(hosts)
	}
	if err != nil {
		return nil, fmt.Errorf("make the run's certificate authority: %w", err)
	}
	if err := p.read(config.Network); err != nil {
		return nil, err
	}
	if err := p.makeTransports(); err != nil {
		return nil, err
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

// CheckNetwork says what is wrong with the settings, if anything.
func CheckNetwork(n spec.Network) error { return new(Proxy).read(n) }

const maxRules = 1000

// CheckPolicy returns a *spec.RequestError if a rule or a secret of the policy is malformed.
func CheckPolicy(policy spec.Policy) error {
	if count := len(Expand(slices.Concat(policy.Allow, policy.Ask, policy.Deny))) + len(policy.Secrets); count > maxRules {
		return spec.Invalid("allow", "there are %d rules and secrets, and the limit is %d", count, maxRules)
	}
	for _, secret := range policy.Secrets {
		if err := checkSecret(secret); err != nil {
			return spec.Invalid("secrets", "%v", err)
		}
	}
	_, err := NewAccess(policy)
	return err
}

func (p *Proxy) read(network spec.Network) (err error) {
	if network.MaxConnections < 0 || network.MaxBytes < 0 {
		return errors.New("the caps on connections and bytes must be positive")
	}
	if p.upstream, err = parseUpstream(network.Upstream); err != nil {
		return err
	}
	if p.direct, err = parseRules(network.Direct); err != nil {
		return err
	}
	if p.plain, err = parseRules(network.PlainHTTP); err != nil {
		return err
	}
	for _, file := range network.CAFiles {
		found, err := readCertificates(file)
		if err != nil {
			return fmt.Errorf("read CA roots: %w", err)
		}
		p.roots = append(p.roots, found...)
	}
	return nil
}

func (p *Proxy) makeTransports() (err error) {
	trust := &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(8)}
	if p.roots != nil {
		if trust.RootCAs, err = x509.SystemCertPool(); err != nil {
			return fmt.Errorf("read the system's CA roots: %w", err)
		}
		trust.RootCAs.AppendCertsFromPEM(p.roots)
	}
	p.transport = &http.Transport{
		DialContext: p.dialAuthority, TLSClientConfig: trust, TLSHandshakeTimeout: dialTimeout,
		DisableCompression: true, MaxResponseHeaderBytes: 4 * maxHeader,
		MaxIdleConns: 32, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second,
	}
	if p.upstream != nil {
		p.relay = p.transport.Clone()
		p.relay.Proxy, p.relay.DialContext = http.ProxyURL(p.upstream), p.dialRelay
	}
	return nil
}

// Permit adds a rule.
func (p *Proxy) Permit(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.rules, rule) {
		p.rules = append(p.rules, rule)
	}
}

// admit returns the rule that names a target. It comes before any lookup, which
// would itself carry a name of the code's choosing to the outside.
func (p *Proxy) admit(to target) (Rule, error) {
	if address, err := netip.ParseAddr(to.host); err == nil && classify(address) == forbidden {
		return Rule{}, deny(to, neverAllowed, "")
	}
	if err := p.restriction.Load().checkHost(to); err != nil {
		return Rule{}, err
	}
	about := p.access.about(to)
	if err := about.denyHost(); err != nil {
		return Rule{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	rule, found := p.rules.match(to)
	switch {
	case found:
		return rule, nil
	case len(about.ask) == 1 && about.ask[0].bare():
		return about.ask[0].Rule, nil
	case p.config.Unlisted != "":
		return rule, deny(to, p.config.Unlisted, "")
	}
	return rule, deny(to, "no rule allows it", to.String())
}

// Env returns the variables that send a sandbox's clients to the proxy at
// address, and name the file where Bundle was put.
func (p *Proxy) Env(address, bundlePath string) map[string]string {
	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		env[name] = "http://" + address
	}
	if p.addsTrust() {
		for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
			env[name] = bundlePath
		}
	}
	return env
}

// Close ends every connection. Once it has returned, nothing more is sent to
// the outside or recorded, so one Drain gives all that is left.
func (p *Proxy) Close() error {
	p.settleDoubts()
	_ = p.whileOpen(p.end)
	p.outside.Wait()
	return nil
}
