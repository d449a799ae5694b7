package deps

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/html"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	credentials = "GLOVEBOX_INDEX_CREDENTIALS"
	password    = "GLOVEBOX_INDEX_PASSWORD"
	maxPage     = 256 << 20
	maxLinks    = 1 << 20
)

// gate is an install's view of the network. It starts with the index alone and
// admits a file host when one of the index's project pages links to it. Build
// steps share the installer's proxy, so the gate also keeps them to downloads,
// and adds the index's credentials only to what an installer would ask for.
type gate struct {
	proxy   *egress.Proxy
	sources []source
	// private says of each source whether it is in the operator's network.
	private []func() bool
	// unwelcome says that the index answered 401 or 403.
	unwelcome atomic.Bool

	mu    sync.Mutex
	seed  maphash.Seed
	links map[uint64]link
	hosts map[string]bool
}

// link is what is known of an address. Its source is the number of the index that led there.
type link struct {
	kind   linkKind
	source int
}

type linkKind uint8

const (
	unknownLink linkKind = iota
	fileLink
	pageLink
)

func newGate(ctx context.Context, sources []source, network spec.Network) (g *gate, err error) {
	g = &gate{sources: sources, seed: maphash.MakeSeed(), links: map[uint64]link{}, hosts: map[string]bool{}}
	config := egress.Config{Network: network, Inspect: g.inspect, Unlisted: "an install reaches only the index and the hosts that it links to"}
	for n, s := range sources {
		host := authority(s.url)
		config.Allow = append(config.Allow, host)
		g.private = append(g.private, sync.OnceValue(func() bool { return g.proxy.IsPrivate(ctx, s.url.Hostname()) }))
		if s.user == nil {
			continue
		}
		secret, _ := s.user.Password()
		token := base64.StdEncoding.EncodeToString([]byte(s.user.Username() + ":" + secret))
		config.Secrets = append(config.Secrets, spec.Secret{Name: credentials + strconv.Itoa(n), Host: host, Value: token})
		// Listed only to be redacted. A short one would also match inside wheels.
		if len(secret) >= 12 {
			config.Secrets = append(config.Secrets, spec.Secret{Name: password + strconv.Itoa(n), Host: host, Value: secret})
		}
	}
	g.proxy, err = egress.New(config)
	return g, err
}

// pinnedPage returns where to look instead, for the index's page of a pinned package. So that
// package never comes from the index, whatever versions it offers, and no other comes from elsewhere.
func (g *gate) pinnedPage(address *url.URL) *url.URL {
	name := normalName(g.sources[0].project(address))
	for _, s := range g.sources[1:] {
		if slices.Contains(s.packages, name) && s.project(address) == "" {
			return s.url.JoinPath(name + "/")
		}
	}
	return nil
}

// project returns the name of the project whose page an address is, if it is one.
func (s source) project(address *url.URL) string {
	project, below := strings.CutPrefix(address.Path, s.url.Path)
	project = strings.TrimSuffix(project, "/")
	if !below || !sameOrigin(address, s.url) || address.RawQuery != "" || strings.Trim(project, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return ""
	}
	return project
}

func (g *gate) inspect(req *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	if req.Method != http.MethodGet && req.Method != http.MethodHead || req.ContentLength != 0 {
		port, _ := strconv.Atoi((&url.URL{Host: authority(req.URL)}).Port())
		return nil, &egress.Denied{Host: req.URL.Hostname(), Port: port, Reason: "an install may only download"}
	}
	if page := g.pinnedPage(req.URL); page != nil {
		return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {page.String()}}, Body: http.NoBody, Request: req}, nil
	}
	known := g.lookUp(req.URL)
	kind := known.kind
	if kind == unknownLink {
		return send(req)
	}
	req = req.Clone(req.Context())
	// Headers such as X-Forwarded-Host could make the index write links of a build step's choosing.
	for name := range req.Header {
		if name != "Accept" && name != "User-Agent" && name != "Authorization" && (name != "Range" || kind == pageLink) {
			req.Header.Del(name)
		}
	}
	if placeholder := g.proxy.Placeholder(credentials + strconv.Itoa(known.source)); placeholder != "" && sameOrigin(req.URL, g.sources[known.source].url) {
		req.Header.Set("Authorization", "Basic "+placeholder)
	}
	if kind == pageLink {
		req.Header.Set("Accept-Encoding", "gzip")
	}
	reply, err := send(req)
	switch {
	case err != nil:
		return nil, err
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		g.unwelcome.Store(true)
	case reply.StatusCode/100 == 3:
		g.learn(req.URL, reply.Header.Get("Location"), known)
	case reply.StatusCode == http.StatusOK && kind == pageLink && req.Method == http.MethodGet:
		g.readAlong(req.URL, known.source, reply)
	}
	return reply, nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && authority(a) == authority(b) }

// lookUp says whether an address is a project's page, or one that an index pointed to.
func (g *gate) lookUp(address *url.URL) link {
	if n := slices.IndexFunc(g.sources, func(s source) bool { return s.project(address) != "" }); n >= 0 {
		return link{pageLink, n}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.links[g.hash(address)]
}

// hash ignores how an address is escaped, and takes a file's metadata (PEP 658) for the file.
func (g *gate) hash(address *url.URL) uint64 {
	query, _ := url.PathUnescape(address.RawQuery)
	return maphash.Comparable(g.seed, [...]string{address.Scheme, authority(address), strings.TrimSuffix(address.Path, ".metadata"), query})
}

func (g *gate) learn(base *url.URL, href string, found link) {
	address, err := base.Parse(strings.TrimSpace(href))
	if err != nil || href == "" || address.Scheme != "http" && address.Scheme != "https" {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if hash := g.hash(address); len(g.links) < maxLinks && found.kind > g.links[hash].kind {
		g.links[hash] = found
	}
	host := authority(address)
	if g.hosts[host] || strings.Contains(host, "*") {
		return
	}
	g.hosts[host] = true
	if !g.private[found.source]() { // A public index cannot lead into the operator's network.
		host = "public:" + host
	}
	if rule, err := egress.ParseRule(host); err == nil {
		g.proxy.Permit(rule.ByName())
	}
}

// readAlong learns a page's links as it passes. The installer sees the end of
// the page only after that, and no page is held in memory.
func (g *gate) readAlong(page *url.URL, source int, reply *http.Response) {
	body, compressed := reply.Body, reply.Header.Get("Content-Encoding") == "gzip"
	scan := scanHTML
	if strings.Contains(reply.Header.Get("Content-Type"), "json") {
		scan = scanJSON
	}
	out, in := io.Pipe()
	reply.Body, reply.ContentLength = out, -1
	reply.Header.Del("Content-Length")
	reply.Header.Del("Content-Encoding")
	go func() {
		defer body.Close()
		var text io.Reader = body
		var err error
		if compressed {
			text, err = gzip.NewReader(body)
		}
		if err == nil {
			text = io.TeeReader(io.LimitReader(text, maxPage), in)
			scan(text, page, func(base *url.URL, href string) { g.learn(base, href, link{fileLink, source}) })
			_, err = io.Copy(io.Discard, text)
		}
		in.CloseWithError(err)
	}()
}

// scanHTML finds the links of a PEP 503 page.
func scanHTML(text io.Reader, base *url.URL, found func(*url.URL, string)) {
	tokens := html.NewTokenizer(text)
	tokens.SetMaxBuf(1 << 20)
	for tokens.Next() != html.ErrorToken {
		tag := tokens.Token()
		for _, attribute := range tag.Attr {
			if attribute.Key == "href" && tag.Data == "a" {
				found(base, attribute.Val)
			} else if moved, err := base.Parse(attribute.Val); attribute.Key == "href" && tag.Data == "base" && err == nil {
				base = moved
			}
		}
	}
}

// scanJSON finds the links of a PEP 691 page.
func scanJSON(text io.Reader, base *url.URL, found func(*url.URL, string)) {
	tokens := json.NewDecoder(text)
	var last json.Token
	for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
		if link, ok := token.(string); ok && last == "url" {
			found(base, link)
		}
		last = token
	}
}
