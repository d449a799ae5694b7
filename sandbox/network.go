package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/network/egress"
)

// Network says how the proxy of each run and each install reaches the outside.
// It allows nothing by itself: that takes Policy.Allow.
type Network struct {
	// Upstream is the URL of a proxy that all connections go through, with its
	// user and password if it needs them. The environment is never consulted.
	Upstream string
	// Direct lists the hosts that are reached without Upstream.
	Direct []string
	// CAFiles are PEM files of roots to trust beside the system's.
	CAFiles []string
	// PlainHTTP lists the hosts that may get a secret without TLS. Loopback always may.
	PlainHTTP []string
	// MaxConnections caps the connections that one run makes. Zero means 10,000.
	MaxConnections int
	// MaxBytes caps what one run sends and receives. Zero means 1 GiB.
	MaxBytes int64
}

const (
	maxRules   = 1000
	bundlePath = engine.Tmp + "/.glovebox-ca.pem"
)

func (req *Request) checkNetwork() error {
	if count := len(req.Policy.Allow) + len(req.Policy.Secrets); count > maxRules {
		return bad("allow", "there are %d rules and secrets, and the limit is %d", count, maxRules)
	}
	if _, err := egress.ParseRules(req.Policy.Allow); err != nil {
		return bad("allow", "%v", err)
	}
	for _, secret := range req.Policy.Secrets {
		if err := egress.Secret(secret).Check(); err != nil {
			return bad("secrets", "%v", err)
		}
	}
	return nil
}

// explainNetwork warns of what the policy leaves open, and says why a client that found no route failed.
func (r *Result) explainNetwork(req *Request) {
	if rules, _ := egress.ParseRules(req.Policy.Allow); slices.ContainsFunc(rules, egress.Rule.AnyHost) {
		r.Warnings = append(r.Warnings, `the rule "*" allows any public host, so the code can send its inputs anywhere; name the hosts that it needs`)
	}
	noRoute := []string{"name resolution", "Network is unreachable", "Could not resolve host", "Connection refused", "ENETUNREACH", "EAI_AGAIN", "ECONNREFUSED"}
	if r.Status != StatusError || len(r.Network) > 0 || !slices.ContainsFunc(noRoute, func(words string) bool { return strings.Contains(r.Stderr, words) }) {
		return
	}
	hint := "the sandbox's only way out is the proxy in HTTP_PROXY and HTTPS_PROXY, and this client did not use it"
	if !req.Policy.hasNetwork() {
		hint = "this run has no network; --allow HOST[:PORT], or allow in its profile, lets it reach a host"
	} else if req.Language == Node {
		hint += "; Node does from versions 22.21 and 24.5"
	}
	r.Warnings = append(r.Warnings, hint)
}

func (p Policy) hasNetwork() bool { return len(p.Allow)+len(p.Secrets) > 0 }

// runProxy is the proxy of one run or one kept sandbox.
type runProxy struct {
	*egress.Proxy
	// install says that the proxy's secrets and decisions are the installer's business, not the run's.
	install bool
}

// proxy returns nil for a policy that allows no host: then nothing listens at all.
func (r *Runner) proxy(policy Policy) (*runProxy, error) {
	if !policy.hasNetwork() {
		return nil, nil
	}
	config := egress.Config{Network: egress.Network(r.config.Network), Allow: policy.Allow}
	for _, secret := range policy.Secrets {
		config.Secrets = append(config.Secrets, egress.Secret(secret))
	}
	proxy, err := egress.New(config)
	if err != nil {
		return nil, fmt.Errorf("start the run's proxy: %w", err)
	}
	return &runProxy{Proxy: proxy}, nil
}

func (p *runProxy) Close() { p.Proxy.Close() }

func (p *runProxy) env(address string) map[string]string {
	env := p.Env(address, bundlePath)
	if !p.install {
		maps.Copy(env, p.Placeholders())
	}
	return env
}

func (p *runProxy) files() map[string][]byte {
	if bundle := p.Bundle(); bundle != nil {
		return map[string][]byte{bundlePath: bundle}
	}
	return nil
}

func (p *runProxy) drain() []Connection {
	if p.install {
		return nil
	}
	return connections(p.Drain())
}

func connections(decisions []egress.Decision) (list []Connection) {
	for _, decision := range decisions {
		list = append(list, Connection(decision))
	}
	return list
}
