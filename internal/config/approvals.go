package config

import (
	"cmp"
	"os"
)

// Approvals is the section [approvals].
type Approvals struct {
	// Expires is how long reviewers have, unless a workflow's node says otherwise.
	Expires Duration `toml:"expires"`
	// RequestExpires is the same for a request that a sandbox has sent, and waits for.
	RequestExpires Duration `toml:"request_expires"`
	// RequireSignIn makes links grant nothing, so that each decision names a token.
	RequireSignIn bool   `toml:"require_sign_in"`
	WebhookURL    string `toml:"webhook_url"`
	WebhookSecret string `toml:"webhook_secret"`
	WebhookBody   string `toml:"webhook_body"`
}

// Secret is the webhook's signing secret. The environment's comes before the file's.
func (a Approvals) Secret() string {
	return cmp.Or(os.Getenv("GLOVEBOX_WEBHOOK_SECRET"), a.WebhookSecret)
}
