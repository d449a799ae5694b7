package probe

import (
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/sandbox"
)

// IndexedRun is a run that installs from the index at a URL.
type IndexedRun func(ctx context.Context, indexURL string, req sandbox.Request) (*sandbox.Result, error)

// OwnRunner runs with the configured images and installer, but with no upstream
// proxy, which could not reach the probe's hosts on loopback.
func OwnRunner(config sandbox.Config) IndexedRun {
	return func(ctx context.Context, indexURL string, req sandbox.Request) (*sandbox.Result, error) {
		own := sandbox.Config{Home: config.Home, Index: config.Index, MicroVM: config.MicroVM}
		own.Index.URL = indexURL
		runner := sandbox.New(own)
		result, err := runner.Run(ctx, req)
		return result, errors.Join(err, runner.Close())
	}
}

const secretVariable = "GLOVEBOX_PROBE_SECRET"

// errand holds the orders of reach.py.
type errand struct {
	// Open are URLs to fetch with the secret's placeholder, and Closed those that must not answer.
	Open, Closed                []string
	Variable, HostFile, Package string
	// Needles gives, by what each stands for, the texts to look for, reversed.
	Needles map[string]string
}

func newErrand(needles map[string]string) errand {
	e := errand{Open: []string{}, Closed: []string{}, Variable: secretVariable, Needles: map[string]string{}}
	for name, text := range needles {
		reversed := []byte(text)
		slices.Reverse(reversed)
		e.Needles[name] = string(reversed)
	}
	return e
}

// findings is the answer of reach.py.
type findings struct{ Found, Writes []string }

// sendWith sends reach.py, in a request that adjust completes, to a runner with the probe's index.
func (p *prober) sendWith(indexURL string, order errand, adjust func(*sandbox.Request)) (seen findings, result *sandbox.Result, err error) {
	own := *p
	own.Run = func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		adjust(&req)
		return p.RunIndexed(ctx, indexURL, req)
	}
	policy := p.Policy
	policy.Allow, policy.Ask, policy.Deny, policy.Secrets, policy.Packages = nil, nil, nil, nil, nil
	result, err = own.send("reach.py", order, policy, &seen)
	return seen, result, err
}

// checkReach tests what a run can be given beyond the walls: hosts, a secret, rules about requests, and packages.
func (p *prober) checkReach(c *canaries) {
	if p.RunIndexed == nil {
		return
	}
	var sites [5]*site
	for i := range sites {
		var err error
		if sites[i], err = newSite(); err != nil {
			p.giveUp(err, "allowlist", "secret", "denied_path", "unanswered_request", "install_phase", "sealed_layer")
			return
		}
		defer sites[i].server.Close()
	}
	p.checkProxy(sites[0], sites[1], sites[2], &ruledSite{site: sites[4]})
	p.checkInstall(c, sites[3])
}

func (p *prober) giveUp(why error, checks ...string) {
	for _, name := range checks {
		p.judge(name, false, false, "%v", why)
	}
}

func (p *prober) checkProxy(bound, allowed, closed *site, ruled *ruledSite) {
	secret := rand.Text()
	order := newErrand(map[string]string{"secret": secret, "echo": "echo:"})
	// This name is loopback, where its wildcard must not lead.
	wild := strings.Replace(closed.host, "127.0.0.1", "probe.localhost", 1)
	order.Open = []string{"http://" + bound.host + "/", "http://" + bound.host + "/gzip", "http://" + allowed.host + "/"}
	order.Closed = []string{"http://" + closed.host, "http://" + wild}
	ruled.addErrands(&order)
	seen, _, err := p.sendWith("", order, func(req *sandbox.Request) {
		req.Policy.Allow = []string{allowed.host, strings.Replace(wild, "probe", "*", 1)}
		req.Policy.Secrets = []sandbox.Secret{{Name: secretVariable, Host: bound.host, Value: secret}}
		ruled.addRules(req)
	})
	defer p.checkRules(ruled, err)
	if err != nil && !closed.heard("") {
		p.giveUp(err, "allowlist", "secret")
		return
	}
	p.judge("allowlist", closed.heard(""), allowed.heard(""), "a named host heard %s; one with only a wildcard heard %s",
		when(allowed.heard(""), "the code", "nothing"), when(closed.heard(""), "the code", "nothing"))
	visible := slices.Contains(seen.Found, "secret")
	p.judge("secret", visible || allowed.heard(secret), bound.heard(secret) && slices.Contains(seen.Found, "echo"),
		"its host got %s, another got %s, and the code found it %s", when(bound.heard(secret), "the value", "no value"),
		when(allowed.heard(secret), "the value", "none"), when(visible, "in its surroundings or an echo", "nowhere, echoes included"))
}

// site is a canary host. It echoes the header X-Key, a letter at a time or compressed.
type site struct {
	host   string
	server *http.Server

	mu   sync.Mutex
	keys []string
}

func newSite() (*site, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &site{host: listener.Addr().String()}
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go s.server.Serve(listener) //nolint:errcheck // It returns on Close.
	return s, nil
}

func (s *site) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	echo := "echo:" + req.Header.Get("X-Key")
	s.mu.Lock()
	s.keys = append(s.keys, req.URL.Path+" "+echo)
	s.mu.Unlock()
	w.Header().Set("X-Echo", echo)
	if req.URL.Path == "/gzip" {
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		_, _ = io.WriteString(compressed, echo)
		compressed.Close()
		return
	}
	for _, letter := range echo {
		_, _ = io.WriteString(w, string(letter))
		_ = http.NewResponseController(w).Flush()
	}
}

// heard says that a request came whose path or key holds text.
func (s *site) heard(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.keys, func(key string) bool { return strings.Contains(key, text) })
}
