package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
)

// defaultTemplates are the names that the SDKs use when they are given none.
var defaultTemplates = []string{"base", "code-interpreter-v1"}

type createRequest struct {
	timeoutOption
	TemplateID string            `json:"templateID"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	// Secure asks for an access token. One is always given and required, and the SDKs then send it whatever they asked for.
	Secure          bool  `json:"secure"`
	AutoPause       bool  `json:"autoPause"`
	AutoPauseMemory *bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	Internet *bool          `json:"allow_internet_access"`
	Network  networkOptions `json:"network"`

	MCP          map[string]any `json:"mcp"`
	IAM          map[string]any `json:"iam"`
	VolumeMounts []any          `json:"volumeMounts"`
}

func (in createRequest) check() error {
	switch {
	case in.MCP != nil:
		return notOffered("the MCP gateway", "start an MCP server as a command and reach it with getHost, or use `glovebox mcp`")
	case len(in.IAM) > 0:
		return notOffered("workload identity", useSecrets)
	case len(in.VolumeMounts) > 0:
		return noVolumes()
	case !in.AutoPause && (in.AutoResume.Enabled || isFalse(in.AutoPauseMemory)):
		return refuse(http.StatusBadRequest, "autoResume and autoPauseMemory need a timeout that pauses")
	}
	return in.Network.check()
}

func (in createRequest) timeout() *store.Timeout {
	t := &store.Timeout{LengthMS: in.length().Milliseconds(), Action: store.TimeoutDelete, WakeOnUse: in.AutoResume.Enabled}
	if isFalse(in.AutoPauseMemory) {
		t.Action = store.TimeoutStop
	} else if in.AutoPause {
		t.Action = store.TimeoutPause
	}
	return t
}

func (s *server) createSandbox(w http.ResponseWriter, r *http.Request) error {
	var in createRequest
	if err := readBody(r, &in); err != nil {
		return err
	} else if err := in.check(); err != nil {
		return err
	}
	rules, err := in.Network.rules(in.Internet)
	if err != nil {
		return err
	}
	settings := sandboxSettings{Template: cmp.Or(in.TemplateID, defaultTemplates[0]), Internet: in.Internet, Network: in.Network, Created: rules}
	create := func(ctx context.Context) (ownSandbox, error) {
		from, err := s.findTemplate(ctx, settings.Template)
		if err != nil {
			return ownSandbox{}, err
		}
		return s.startSandbox(ctx, from.with(in.EnvVars), in.Metadata, in.timeout(), settings)
	}
	var b ownSandbox
	if settings.IdempotencyKey = r.Header.Get("Idempotency-Key"); settings.IdempotencyKey == "" {
		b, err = create(r.Context())
	} else {
		text, _ := json.Marshal(in) // it was JSON
		settings.RequestDigest = store.Digest(text)
		b, err = s.createOnce(r.Context(), settings, create)
	}
	if err != nil {
		return err
	}
	return reply(w, http.StatusCreated, s.grantAccess(r, b))
}

// createOnce returns the open sandbox that has the idempotency key of these settings, and creates it if there is none.
func (s *server) createOnce(ctx context.Context, settings sandboxSettings, create func(context.Context) (ownSandbox, error)) (ownSandbox, error) {
	key := settings.IdempotencyKey
	if len(key) > 255 || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return ownSandbox{}, refuse(http.StatusBadRequest, "Idempotency-Key must be at most 255 printable ASCII characters")
	}
	ctx = context.WithoutCancel(ctx) // a client that gives up will ask again, and others may be waiting
	found, err, _ := s.creating.Do(runs.CallerOf(ctx).ID+" "+key, func() (any, error) {
		all, err := s.ownSandboxes(ctx, sandboxes.Filter{})
		if err != nil {
			return nil, err
		} else if i := slices.IndexFunc(all, func(b ownSandbox) bool { return b.settings.IdempotencyKey == key }); i >= 0 {
			return all[i], nil
		}
		return create(ctx)
	})
	b, _ := found.(ownSandbox)
	if err == nil && b.settings.RequestDigest != settings.RequestDigest {
		err = refuse(http.StatusConflict, "this Idempotency-Key created sandbox %s from other options; use a new key", b.ID)
	}
	return b, err
}

func (s *server) startSandbox(ctx context.Context, from template, metadata map[string]string, timeout *store.Timeout, settings sandboxSettings) (ownSandbox, error) {
	restriction, err := settings.restriction()
	if err != nil {
		return ownSandbox{}, err
	}
	req := runs.Request{Profile: from.Profile, Env: from.Env, Allow: settings.Created.Allow, Deny: settings.Created.Deny}
	b, err := s.Sandboxes.Create(ctx, runs.CallerOf(ctx), req, sandboxes.Setup{
		PreferPersistent: true, User: user, From: from.snapshot, Metadata: metadata, Timeout: timeout, Restriction: restriction, Settings: settings.encode(),
	})
	return ownSandbox{b, settings}, err
}
