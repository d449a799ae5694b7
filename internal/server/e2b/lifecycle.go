package e2b

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
)

// envdVersion switches the SDKs' features on, so it is the last one whose features all work.
const envdVersion = "0.6.4"

func (s *server) lifecycleRoutes() {
	for _, version := range []string{"", "/v2"} {
		s.route("POST "+version+"/sandboxes", s.createSandbox)
		s.route("GET "+version+"/sandboxes", s.listSandboxes)
		s.ownedRoute("POST "+version+"/sandboxes/{id}/connect", s.connectSandbox)
	}
	s.ownedRoute("GET /sandboxes/{id}", s.showSandbox)
	s.ownedRoute("DELETE /sandboxes/{id}", s.killSandbox)
	s.ownedRoute("POST /sandboxes/{id}/timeout", s.setSandboxTimeout)
	s.ownedRoute("POST /sandboxes/{id}/pause", s.pauseSandbox)
	s.ownedRoute("POST /sandboxes/{id}/resume", s.connectSandbox) // older SDKs' name for it
	s.ownedRoute("GET /sandboxes/{id}/metrics", s.sandboxMetrics)
	s.ownedRoute("PUT /sandboxes/{id}/network", s.updateNetwork)
	s.ownedRoute("POST /sandboxes/{id}/snapshots", s.createSnapshot)
	s.ownedRoute("POST /sandboxes/{id}/fork", s.forkSandbox)
	s.route("GET /snapshots", s.listSnapshots)
	s.route("DELETE /templates/{name}", s.deleteSnapshot)
	s.route("GET /templates/aliases/{name}", s.showTemplate)
	s.sandboxRoute("GET /health", func(w http.ResponseWriter, _ *http.Request) error { return noContent(w, nil) })

	refused := func(err error, patterns ...string) {
		for _, pattern := range patterns {
			s.route(pattern, func(http.ResponseWriter, *http.Request) error { return err })
		}
	}
	refused(notOffered("building or tagging templates", "a template is a profile of glovebox.toml, which names an image and packages, or a snapshot"),
		"/templates", "/templates/", "DELETE /templates/tags", "/v2/templates", "/v2/templates/", "/v3/templates")
	refused(noVolumes(), "/volumes", "/volumes/", "/volumecontent/")
	refused(notOffered("storing secrets through this API", useSecrets), "/secrets", "/secrets/")
}

const useSecrets = "a profile's secrets are added to the requests for their hosts, and the code never sees them"

func noVolumes() error {
	return notOffered("volumes", "pause a sandbox or make a snapshot to keep files, or have the operator lend a folder in the profile's mounts")
}

// ownSandbox is an open sandbox that the caller created through this entrance.
type ownSandbox struct {
	*store.Sandbox
	settings sandboxSettings
}

// sandboxSettings are kept in a sandbox's record.
type sandboxSettings struct {
	Template string `json:"template"`
	// Internet and Network are as last given, and Created is the network as first given.
	Internet *bool          `json:"allow_internet_access,omitempty"`
	Network  networkOptions `json:"network,omitzero"`
	Created  egressRules    `json:"created_with,omitzero"`
	// RequestDigest is of the request that had the IdempotencyKey.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	RequestDigest  string `json:"request_digest,omitempty"`
}

func (settings sandboxSettings) encode() json.RawMessage {
	text, _ := json.Marshal(settings) // plain data
	return text
}

// asOwn says whether a record is an ownSandbox. An admin's key has no more reach here than another.
func asOwn(caller store.Caller, b *store.Sandbox) (own ownSandbox, is bool) {
	own.Sandbox = b
	return own, b.Caller.ID == caller.ID && b.Status == store.SandboxOpen && b.Timeout != nil && json.Unmarshal(b.Settings, &own.settings) == nil
}

// ownedRoute adds a route of E2B_API_URL whose path names one of the caller's sandboxes.
func (s *server) ownedRoute(pattern string, handle func(http.ResponseWriter, *http.Request, ownSandbox) error) {
	s.route(pattern, func(w http.ResponseWriter, r *http.Request) error {
		ctx, caller, id := r.Context(), runs.CallerOf(r.Context()), recordID(r.PathValue("id"))
		missing := refuse(http.StatusNotFound, "this key has no sandbox %.80q; it may have been killed, or have timed out", r.PathValue("id"))
		b, err := s.Sandboxes.Get(ctx, caller, id)
		if errors.Is(err, store.ErrNotFound) {
			return missing
		} else if err != nil {
			return err
		}
		own, is := asOwn(caller, b)
		if !is {
			return missing
		} else if r.Pattern != "GET /sandboxes/{id}" && s.Sandboxes.OtherOwner(ctx, caller, id) != "" {
			return refuse(http.StatusBadGateway, "sandbox %s is held by another Glovebox server; set both of E2B's URLs to the one that created it", id)
		}
		return handle(w, r, own)
	})
}

// sdkID is a sandbox's ID as the SDKs get it. They make a host name of it, and with an
// underscore in that, OpenSSL does not accept the wildcard certificate of the operator's domain.
func (s *server) sdkID(id string) string {
	if s.ports.Domain != "" {
		return strings.Replace(id, "_", "", 1)
	}
	return id
}

// recordID undoes sdkID.
func recordID(id string) string {
	if digits, found := strings.CutPrefix(id, "sbx"); found && store.IsID("sbx", "sbx_"+digits) {
		return "sbx_" + digits
	}
	return id
}

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// timeoutOption is in seconds.
type timeoutOption struct {
	Timeout *int64 `json:"timeout"`
}

func (o timeoutOption) length() time.Duration {
	if o.Timeout == nil {
		return sandboxes.DefaultTimeout
	}
	return time.Duration(max(-1, min(*o.Timeout, math.MaxInt32))) * time.Second
}

// memoryOption says whether processes and variables are to be kept, as they are by default.
type memoryOption struct {
	Memory *bool `json:"memory"`
}

func isFalse(b *bool) bool { return b != nil && !*b }

// sandboxAccess is what the SDKs need to call into a sandbox.
type sandboxAccess struct {
	sandboxIdentity
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
}

// sandboxIdentity has the fields that the Python SDK requires of every answer about a sandbox.
type sandboxIdentity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
	Domain      string `json:"domain"`
}

func (s *server) identify(r *http.Request, b ownSandbox) sandboxIdentity {
	at := s.wildcard(r)
	return sandboxIdentity{s.sdkID(b.ID), b.settings.Template, b.settings.Template, "glovebox", envdVersion, strings.TrimSuffix(at.Domain+":"+at.Port, ":")}
}

// grantAccess lets the caller of a request call into a sandbox.
func (s *server) grantAccess(r *http.Request, b ownSandbox) sandboxAccess {
	s.pruneGrants(r.Context())
	g := s.grants.add(r, b.ID, b.settings.Network.portOptions)
	return sandboxAccess{s.identify(r, b), g.accessToken, g.trafficToken()}
}

func (s *server) connectSandbox(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	var in struct {
		timeoutOption
		memoryOption
	}
	err := readBody(r, &in)
	if err == nil && isFalse(in.Memory) && b.State == store.SandboxPaused {
		err = s.Sandboxes.Suspend(r.Context(), runs.CallerOf(r.Context()), b.ID, false)
	}
	if err == nil {
		err = s.Sandboxes.Wake(r.Context(), runs.CallerOf(r.Context()), b.ID, in.length())
	}
	if err != nil {
		return err
	} else if b.Suspended() {
		return reply(w, http.StatusCreated, s.grantAccess(r, b))
	}
	return reply(w, http.StatusOK, s.grantAccess(r, b))
}

func (s *server) killSandbox(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	s.grants.Delete(b.ID) // first, or a call could start it again between its stop and its deletion
	return noContent(w, s.Sandboxes.Delete(r.Context(), runs.CallerOf(r.Context()), b.ID))
}

func (s *server) setSandboxTimeout(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	var in timeoutOption
	if err := readBody(r, &in); err != nil {
		return err
	} else if in.Timeout == nil {
		return refuse(http.StatusBadRequest, "the message needs a timeout, in seconds")
	}
	err := s.Sandboxes.SetTimeout(r.Context(), runs.CallerOf(r.Context()), b.ID, in.length())
	if errors.Is(err, sandboxes.ErrNotRunning) { // as at E2B, where programs take it as the sign to connect
		return refuse(http.StatusNotFound, "sandbox %s is paused; connect to it with the new timeout", b.ID)
	}
	return noContent(w, err)
}

func (s *server) pauseSandbox(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	var in memoryOption
	if err := readBody(r, &in); err != nil {
		return err
	} else if b.Suspended() {
		return refuse(http.StatusConflict, "sandbox %s is already paused", b.ID)
	}
	return noContent(w, s.Sandboxes.Suspend(r.Context(), runs.CallerOf(r.Context()), b.ID, !isFalse(in.Memory)))
}
