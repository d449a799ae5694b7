package server

import (
	"fmt"
	"log/slog"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
)

// newApprovals builds the gate, and its webhook, from [approvals].
func newApprovals(cfg *config.Config, s *store.Store, log *slog.Logger) (*approval.Service, error) {
	section := cfg.Approvals
	o := approval.Options{
		Store: s, Log: log, Expiry: section.Expires.Duration, RequireSignIn: section.RequireSignIn,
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
