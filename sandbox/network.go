package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

const bundlePath = spec.Tmp + "/.glovebox-ca.pem"

// explainNetwork warns of what the policy leaves open, and says why a client that found no route failed.
func explainNetwork(r *Result, req *Request) {
	if rules, _ := egress.ParseRules(req.Policy.Allow); slices.ContainsFunc(rules, egress.Rule.AnyHost) {
		r.Warnings = append(r.Warnings, `the rule "*" allows any public host, so the code can send its inputs anywhere; name the hosts that it needs`)
	}
	noRoute := []string{"name resolution", "Network is unreachable", "Could not resolve host", "Connection refused", "ENETUNREACH", "EAI_AGAIN", "ECONNREFUSED"}
	if r.Status != StatusError || len(r.Network) > 0 || !slices.ContainsFunc(noRoute, func(words string) bool { return strings.Contains(r.Stderr, words) }) {
		return
	}
	hint := "the sandbox's only way out is the proxy in HTTP_PROXY and HTTPS_PROXY, and this client did not use it"
	if !hasNetwork(req.Policy) {
		hint = "this run has no network; --allow HOST[:PORT], or allow in its profile, lets it reach a host"
	} else if req.Language == Node {
		hint += "; Node does from versions 22.21 and 24.5"
	}
	r.Warnings = append(r.Warnings, hint)
}

func hasNetwork(p Policy) bool { return len(p.Allow)+len(p.Secrets) > 0 }

// runProxy is the proxy of one run or one kept sandbox.
type runProxy struct {
	*egress.Proxy
	// install says that the proxy's secrets and decisions are the installer's business, not the run's.
	install bool
}

// proxy returns nil for a policy that allows no host: then nothing listens at all.
func (r *Runner) proxy(policy Policy) (*runProxy, error) {
	if !hasNetwork(policy) {
		return nil, nil
	}
	config := egress.Config{Network: r.config.Network, Allow: policy.Allow, Secrets: policy.Secrets}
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
	return p.Drain()
}
