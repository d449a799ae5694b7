package approval

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/spec"
)

const secret = "a secret of some length"

// listen returns a webhook whose receiver checks signatures, answers the first
// posts with these statuses, and passes on every body with its message ID.
func listen(t *testing.T, body string, statuses ...int) (*Webhook, chan map[string]string) {
	posts := make(chan map[string]string, 100)
	var n atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		raw, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(r.Header.Get("webhook-id") + "." + r.Header.Get("webhook-timestamp") + "." + string(raw)))
		fields := map[string]string{"webhook-id": r.Header.Get("webhook-id")}
		if err := json.Unmarshal(raw, &fields); err != nil || r.URL.Path != "/hooks/private-path" ||
			r.Header.Get("webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("got %s %v %s", r.URL, r.Header, raw)
		}
		if i := int(n.Add(1)) - 1; i < len(statuses) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(statuses[i])
		}
		posts <- fields
	}))
	t.Cleanup(server.Close)
	hook, err := NewWebhook(server.URL+"/hooks/private-path", "whsec_"+base64.StdEncoding.EncodeToString([]byte(secret)), body, spec.Network{})
	if err != nil {
		t.Fatal(err)
	}
	return hook, posts
}

func TestQuestionsExpiriesAndFailuresNotifyWithNoServer(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		hook, posts := listen(t, "")
		g := newGate(t, Options{Store: s, Webhook: hook})
		a := g.ask(func(q *Question) { q.Kind, q.Action = KindList, []byte(`[{"amount": 0.1}, {"amount": 0.2}]`) })
		asked := receive(t, posts)
		if asked["event"] != "approval.requested" || asked["id"] != a.ID || !strings.Contains(asked["text"], "Refund (2 items, amount 0.3)") {
			t.Errorf("got %v", asked)
		}
		_, key, _ := strings.Cut(asked["url"], "?key=")
		_, err := g.OpenLink(t.Context(), a.ID, key)
		g.must(err)

		g.ask(expiresIn(time.Nanosecond))
		receive(t, posts)
		_, err = g.Expire(t.Context())
		g.must(err)
		if expired := receive(t, posts); expired["event"] != "approval.expired" || strings.Contains(expired["url"], "key") {
			t.Errorf("got %v", expired)
		}

		g.must(s.Write(t.Context(), func(tx *store.Tx) error { return g.NotifyFailure(t.Context(), tx, a.Owner, asker, "status 500") }))
		if failed := receive(t, posts); failed["text"] != "Run flow_1 (refunds) failed: status 500" {
			t.Errorf("got %v", failed)
		}
		g.Close()
		if left, _ := s.DueNotices(t.Context(), time.Now().Add(time.Hour), 10); len(left) > 0 {
			t.Errorf("%d delivered notices are still kept", len(left))
		}
	})
}

func TestAQuestionThatWasUndoneNotifiesNobody(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		hook, posts := listen(t, "")
		g := newGate(t, Options{Store: s, Webhook: hook})
		undo := errors.New("undo")
		g.want(s.Write(t.Context(), func(tx *store.Tx) error {
			_, err := g.Ask(t.Context(), tx, question())
			return errors.Join(err, undo)
		}), undo)
		if g.Close(); len(posts) > 0 {
			t.Errorf("got %v", <-posts)
		}
	})
}

func TestAServerRetriesWhatAnotherProcessCouldNotDeliver(t *testing.T) {
	hook, posts := listen(t, "", http.StatusTemporaryRedirect)
	var log bytes.Buffer
	s := storetest.SQLite(t)
	command := newGate(t, Options{Store: s, Webhook: hook, Log: slog.New(slog.NewTextHandler(&log, nil))})
	command.ask()
	command.Close()
	if text := log.String(); !strings.Contains(text, "status 307") || strings.Contains(text, "private-path") || strings.Contains(text, KeyPrefix) {
		t.Errorf("the log is %s", text)
	}
	newGate(t, Options{Store: s, Webhook: hook}).serve()
	if first, second := receive(t, posts), receive(t, posts); first["webhook-id"] != second["webhook-id"] {
		t.Errorf("the retry is %v, after %v", second, first)
	}
}

func TestResendRetriesWithNoServer(t *testing.T) {
	hook, posts := listen(t, "", http.StatusBadGateway)
	g := newGate(t, Options{Store: storetest.SQLite(t), Webhook: hook})
	g.ask()
	for deadline := time.Now().Add(time.Minute); len(posts) < 2; time.Sleep(50 * time.Millisecond) {
		g.must(g.Resend(t.Context()))
		if g.Close(); time.Now().After(deadline) {
			t.Fatal("it was never sent again")
		}
	}
}

func TestUsersTextStaysTextInATemplate(t *testing.T) {
	for summary, want := range map[string]string{
		`a", "channel": "#all\`:               `a", "channel": "#all\`,
		"pay\u202e01":                         `pay\u202e01`,
		"{{url}}":                             "{{url}}",
		"line\nAsked by root":                 "line Asked by root",
		"1 < 2 > 0, R&D, ap@example.com, né":  "1 < 2 > 0, R&D, ap@example.com, né",
		"<!here> <@U1> @everyone":             "< !here> < @U1> @ everyone",
		"<https://a.test|Review> [Review](b)": "< https://a.test|Review> [Review] (b)",
		`<a href="b">`:                        `< a href="b">`,
	} {
		var got map[string]string
		body := template(`{"text": "{{ summary }}", "link": "{{url}}"}`).render(map[string]string{"summary": summary, "url": "https://a.test/?key=1"})
		if err := json.Unmarshal(body, &got); err != nil || len(got) != 2 || got["text"] != want || got["link"] != "https://a.test/?key=1" {
			t.Errorf("%q gave %s", summary, body)
		}
	}
}

func TestBadWebhookSettingsAreNamedWithoutTheirValues(t *testing.T) {
	const address = "https://chat.test/private"
	for want, c := range map[string][3]string{
		"webhook_url must be":   {"chat.test/private", secret, ""},
		"at least 16 bytes":     {address, "private", ""},
		"must be base64":        {address, "whsec_private!", ""},
		"inside its strings":    {address, secret, `{"text": {{text}}}`},
		`has no field "title";`: {address, secret, `{"text": "{{title}}"}`},
	} {
		_, err := NewWebhook(c[0], c[1], c[2], spec.Network{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
