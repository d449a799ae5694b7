package web

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	plainCookie  = ingress.SessionCookie
	secureCookie = ingress.HostPrefix + plainCookie
)

// shownHeader names the token that a page shows as signed in. Tabs share one cookie, so
// without it a page would act as whoever had signed in since in another.
const shownHeader = "Glovebox-Signed-In-As"

// SignInLink returns the address for a secret of token.NewLink. The secret is in
// the fragment, which reaches neither a proxy's log nor a chat's link preview.
func SignInLink(publicURL, secret string) string {
	return strings.TrimRight(publicURL, "/") + "/sign-in#" + secret
}

func (s *site) httpsOnly() bool { return strings.HasPrefix(s.PublicURL, "https:") }

func (s *site) cookie(r *http.Request) (*http.Cookie, error) {
	cookie, err := r.Cookie(secureCookie)
	if err != nil && !s.httpsOnly() {
		return r.Cookie(plainCookie)
	}
	return cookie, err
}

func (s *site) setCookie(w http.ResponseWriter, r *http.Request, secret string, seconds int) {
	cookie := &http.Cookie{Name: plainCookie, Value: secret, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode}
	// The Origin shows a TLS proxy that nobody told us about.
	if s.httpsOnly() || r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:") {
		cookie.Name, cookie.Secure = secureCookie, true
	}
	http.SetCookie(w, cookie)
}

func (s *site) session(r *http.Request) (store.Token, error) {
	cookie, err := s.cookie(r)
	if err != nil {
		return store.Token{}, token.ErrInvalid
	}
	t, err := token.CheckSession(r.Context(), s.Store, cookie.Value)
	if shown := r.Header.Get(shownHeader); err == nil && shown != "" && shown != t.ID {
		return store.Token{}, token.ErrInvalid
	}
	return t, err
}

func (s *site) signIn(w http.ResponseWriter, r *http.Request) error {
	var in struct{ Token, Link string }
	err := readJSON(w, r, 4<<10, &in)
	if err != nil {
		return err
	}
	var t store.Token
	if in.Link != "" {
		t, err = token.UseLink(r.Context(), s.Store, in.Link)
	} else {
		t, err = token.Check(r.Context(), s.Store, in.Token)
	}
	if bad, ok := errors.AsType[*token.LinkError](err); ok {
		return huma.Error401Unauthorized(bad.Error())
	} else if err != nil {
		return err
	}
	if err := s.endSession(r); err != nil {
		return err
	}
	secret, err := token.StartSession(r.Context(), s.Store, t)
	if err != nil {
		return err
	}
	s.setCookie(w, r, secret, int(token.SessionLife.Seconds()))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *site) signOut(w http.ResponseWriter, r *http.Request) error {
	if err := s.endSession(r); err != nil {
		return err
	}
	s.setCookie(w, r, "", -1)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *site) endSession(r *http.Request) error {
	if cookie, err := s.cookie(r); err == nil {
		return token.EndSession(r.Context(), s.Store, cookie.Value)
	}
	return nil
}

// profile is what the page says about a profile when someone picks it.
type profile struct {
	Name string `json:"name"`
	sandbox.Policy
	RequireApproval bool `json:"require_approval"`
}

// describeSession says who is signed in, and which profiles they may use, the default first.
func (s *site) describeSession(w http.ResponseWriter, r *http.Request) error {
	t, err := s.session(r)
	if err != nil {
		return err
	}
	names, profiles := t.Profiles, []profile{}
	if len(names) == 0 {
		names = append([]string{""}, s.Profiles()...)
	}
	for _, name := range names {
		p, err := s.Runs.Inspect(t.Caller("web"), name)
		if err == nil && !slices.ContainsFunc(profiles, func(other profile) bool { return other.Name == p.Name }) {
			profiles = append(profiles, profile{p.Name, p.Policy, p.RequireApproval})
		}
	}
	return writeJSON(w, map[string]any{"id": t.ID, "name": t.Name, "role": t.Role, "profiles": profiles})
}
