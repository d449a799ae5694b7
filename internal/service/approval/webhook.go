package approval

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	sendTimeout = 10 * time.Second
	minSecret   = 16
)

// Webhook posts notices to one URL, signed as Standard Webhooks describes.
type Webhook struct {
	url     *url.URL
	key     []byte
	body    template
	network spec.Network
}

// NewWebhook checks a webhook's settings. An empty body sends every field. No
// error repeats the URL, since that of a chat service is itself a secret.
func NewWebhook(address, secret, body string, network spec.Network) (*Webhook, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return nil, errors.New("webhook_url must be an http:// or https:// URL")
	}
	w := &Webhook{url: u, key: []byte(secret), body: template(strings.TrimSpace(body)), network: network}
	if encoded, ok := strings.CutPrefix(secret, "whsec_"); ok {
		if w.key, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			return nil, errors.New("webhook_secret starts with whsec_, so the rest must be base64")
		}
	}
	if len(w.key) < minSecret {
		return nil, fmt.Errorf("webhook_secret must have at least %d bytes; make one with `openssl rand -hex 24`", minSecret)
	}
	if err := w.body.check(); err != nil {
		return nil, fmt.Errorf("webhook_body %w", err)
	}
	return w, nil
}

// post follows no redirect, which would hand the reviewer's link to another address.
func (w *Webhook) post(ctx context.Context, id string, fields map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	port := cmp.Or(w.url.Port(), map[string]string{"http": "80", "https": "443"}[w.url.Scheme])
	// The proxy brings the operator's upstream and certificate authorities.
	proxy, err := egress.New(egress.Config{Network: w.network, Allow: []string{net.JoinHostPort(w.url.Hostname(), port)}})
	if err != nil {
		return err
	}
	defer proxy.Close()
	body := w.body.render(fields)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("webhook_url cannot be requested")
	}
	if password, ok := w.url.User.Password(); ok {
		req.SetBasicAuth(w.url.User.Username(), password)
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "glovebox")
	req.Header.Set("Webhook-Id", id)
	req.Header.Set("Webhook-Timestamp", timestamp)
	req.Header.Set("Webhook-Signature", w.sign(id, timestamp, body))
	reply, err := proxy.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("post to %s: %w", w.url.Host, err)
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered with status %d", w.url.Host, reply.StatusCode)
	}
	return nil
}

func (w *Webhook) sign(id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, w.key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
