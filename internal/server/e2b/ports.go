package e2b

import (
	"cmp"
	"crypto/hmac"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server/api"
)

// ownPorts are where E2B's sandboxes have their daemon and their interpreter. Here this package's routes answer for them.
var ownPorts = []string{"49983", "49999"}

// portOptions say how a sandbox's other ports are reached.
type portOptions struct {
	AllowPublicTraffic *bool `json:"allowPublicTraffic,omitempty"`
	// MaskRequestHost is the Host that the server inside sees.
	MaskRequestHost string `json:"maskRequestHost,omitempty"`
	HTTPSPorts      []int  `json:"httpsPorts,omitzero"`
}

const maxHTTPSPorts = 128

func (o portOptions) check() error {
	if u, err := url.Parse("http://" + o.host(1)); err != nil || u.Host != o.host(1) || len(u.Host) > 260 {
		return refuse(http.StatusBadRequest, "maskRequestHost must be a host, with an optional port")
	}
	if len(o.HTTPSPorts) > maxHTTPSPorts || slices.ContainsFunc(o.HTTPSPorts, func(port int) bool {
		return port < 1 || port > 65535 || slices.Contains(ownPorts, strconv.Itoa(port))
	}) {
		return refuse(http.StatusBadRequest, "httpsPorts takes up to %d ports, other than %s", maxHTTPSPorts, strings.Join(ownPorts, " and "))
	}
	return nil
}

func (o portOptions) host(port int) string {
	return strings.ReplaceAll(o.MaskRequestHost, "${PORT}", strconv.Itoa(port))
}

func (s *server) wildcard(r *http.Request) ingress.Wildcard {
	return cmp.Or(s.ports, api.LocalWildcard(r))
}

// portHandler returns the handler of a request for a port inside a sandbox, or nil for any other. The host name
// PORT-ID.DOMAIN picks the port, or else two headers do. For one of ownPorts, it turns that name into those headers.
func (s *server) portHandler(r *http.Request) http.Handler {
	label, under := s.wildcard(r).Label(r.Host)
	if number, id, _ := strings.Cut(label, "-"); under && store.IsID("sbx", recordID(id)) {
		r.Header.Set("E2b-Sandbox-Id", id)
		r.Header.Set("E2b-Sandbox-Port", number)
	}
	id, number := r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("E2b-Sandbox-Port")
	if number == "" || slices.Contains(ownPorts, number) {
		return nil
	}
	r.Pattern = "e2b port"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		port, err := strconv.ParseUint(number, 10, 16)
		if err != nil || port == 0 {
			s.fail(w, refuse(http.StatusBadRequest, "the port %.20q is not a number between 1 and 65535", number))
		} else if err := s.servePort(w, r, recordID(id), int(port)); err != nil {
			s.failPort(w, id, int(port), err)
		}
	})
}

// servePort takes the sandbox's ID as the proof of access, as E2B does, unless its creator asked for more.
func (s *server) servePort(w http.ResponseWriter, r *http.Request, id string, port int) error {
	found, known := s.grants.Load(id)
	if !known {
		return errNoGrant
	}
	g := found.(grant)
	if isFalse(g.ports.AllowPublicTraffic) && !hmac.Equal([]byte(g.trafficToken()), []byte(r.Header.Get("E2b-Traffic-Access-Token"))) {
		return refuse(http.StatusForbidden, "this sandbox's ports need its trafficAccessToken in the header E2b-Traffic-Access-Token")
	}
	rules := ingress.Public{
		Preview: ingress.Preview{Scheme: s.wildcard(r).Scheme, TokenPrefix: token.Prefix},
		Host:    g.ports.host(port), Secrets: []string{g.accessToken, g.trafficToken(), Key(token.Prefix)},
	}
	if strings.Contains(r.Header.Get("X-API-Key"), token.Prefix) { // any other key is the code's own
		r.Header.Del("X-API-Key")
	}
	return s.asCreator(g, w, r, func(w http.ResponseWriter, r *http.Request) error {
		return s.ProxyPort(w, r, api.Port{Sandbox: id, Number: port, TLS: slices.Contains(g.ports.HTTPSPorts, port)}, ingress.RawPath(r.URL), rules)
	})
}

// failPort has the two messages by which programs tell a closed port from a sandbox that has gone. The cause is in "detail".
func (s *server) failPort(w http.ResponseWriter, id string, port int, err error) {
	status, message, detail := http.StatusBadGateway, "The sandbox was not found", err.Error()
	if !errors.Is(err, errNoGrant) && !errors.Is(err, token.ErrInvalid) && errors.Is(unavailable(err), err) {
		status, detail = s.explain(w.Header(), err)
		if message = detail; status == http.StatusBadGateway {
			message = "The sandbox is running but port is not open"
		}
	}
	_ = reply(w, status, map[string]any{"code": status, "message": message, "detail": detail, "sandboxId": id, "port": port})
}
