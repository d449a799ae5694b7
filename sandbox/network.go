package sandbox

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

const bundlePath = spec.Tmp + "/.glovebox-ca.pem"

// runProxy is the proxy of one sandbox.
type runProxy struct {
	*egress.Proxy
	// install says that the proxy is the installer's, and with it its secrets, its decisions and its closing.
	install bool
	// prepared says that the sandbox has its certificates.
	prepared bool
}

// prepareProxy makes the policy's proxy, unless the sandbox has one or the
// policy allows no host, and stores its certificates. Nothing listens yet.
func (s *Sandbox) prepareProxy(ctx context.Context, network Network, policy Policy) error {
	proxy := s.proxy.Load()
	if proxy == nil && policy.HasNetwork() {
		made, err := egress.New(egress.Config{Network: network, Allow: policy.Allow, Ask: policy.Ask, Deny: policy.Deny, Secrets: policy.Secrets,
			Inside: func(port int) (net.Conn, error) { return s.dial(s.life, port) }})
		if err != nil {
			return fmt.Errorf("start the run's proxy: %w", err)
		}
		proxy = &runProxy{Proxy: made}
		s.setProxy(proxy)
	}
	if proxy == nil || proxy.prepared {
		return nil
	}
	proxy.prepared = true
	if bundle := proxy.Bundle(); bundle != nil {
		return s.putFiles(ctx, startTimeout, []File{{Path: bundlePath, Content: bundle}})
	}
	return nil
}

func (s *Sandbox) setProxy(proxy *runProxy) {
	if s.proxy.Store(proxy); s.life.Err() != nil { // too late for the sandbox's own clean-up
		s.closeProxy()
	}
}

func (s *Sandbox) closeProxy() {
	if proxy := s.proxy.Load(); proxy != nil && !proxy.install {
		proxy.Close()
	}
}

// Network returns what the proxy has decided since the last call of Network, but for
// what the Result of a Process has had. It starts the caps on connections and bytes
// afresh, and also works after Close.
func (s *Sandbox) Network() []Connection { return s.drain().Connections }

// CheckRestriction returns a *RequestError if a restriction is malformed, or would leave a host that the policy does not allow.
func CheckRestriction(policy Policy, r *Restriction) error { return egress.CheckRestriction(policy, r) }

// Restrict replaces the sandbox's restriction, of which nil is none. It also cuts the open connections that it forbids.
func (s *Sandbox) Restrict(r *Restriction) error {
	if proxy := s.proxy.Load(); proxy != nil {
		return proxy.Restrict(r)
	}
	return nil
}

func (s *Sandbox) drain() egress.Seen {
	if proxy := s.proxy.Load(); proxy != nil && !proxy.install {
		return proxy.DrainAll()
	}
	return egress.Seen{}
}

func addSeen(r *Result, seen egress.Seen) {
	r.Network, r.Requests, r.Warnings = append(r.Network, seen.Connections...), seen.Requests, slices.Concat(r.Warnings, seen.Warnings)
}

// watchNetwork collects the proxy's decisions for one process, until stop is called.
func (s *Sandbox) watchNetwork() (stop func() egress.Seen) {
	if proxy := s.proxy.Load(); proxy != nil {
		return proxy.Watch()
	}
	return func() egress.Seen { return egress.Seen{} }
}

func (p *runProxy) env() map[string]string {
	env := p.Env(guest.ProxyAddress, bundlePath)
	if !p.install {
		maps.Copy(env, p.Placeholders())
	}
	return env
}
