package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/requests"
)

// newApprovals builds the gate, and its webhook, from [approvals].
func newApprovals(cfg *config.Config, s *store.Store, room *admission.Controller, log *slog.Logger) (*approval.Service, error) {
	section := cfg.Approvals
	o := approval.Options{
		Store: s, Admission: room, Log: log, Expiry: section.Expires.Duration, RequireSignIn: section.RequireSignIn,
		PublicURL: PublicURL(cfg),
	}
	if section.WebhookURL+section.WebhookBody != "" {
		var err error
		o.Webhook, err = approval.NewWebhook(section.WebhookURL, section.Secret(), section.WebhookBody, cfg.NetworkSettings())
		if err != nil {
			return nil, fmt.Errorf("%s: approvals.%w", cfg.Path, err)
		}
	}
	return approval.New(o), nil
}

// requestExpiry is how long a held request waits. A long approvals.expires is not meant for a sandbox that stands still meanwhile.
func requestExpiry(cfg *config.Config) time.Duration {
	return cmp.Or(cfg.Approvals.RequestExpires.Duration, min(cfg.Approvals.Expires.Duration, requests.DefaultExpiry))
}
