package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/service/runs"
)

const (
	// previewEntry is the one path of a preview's host that is ours.
	previewEntry       = "/.glovebox/open"
	defaultPreviewLife = time.Hour
	// maxPreviewCookies bounds the look-ups of one request. A script can add cookies of our name.
	maxPreviewCookies = 4
)

type previewRequest struct {
	Port  int   `json:"port" minimum:"1" maximum:"65535"`
	TTLMS int64 `json:"ttl_ms,omitempty" minimum:"1" maximum:"604800000" doc:"How long the link works. The default is an hour, and the most a week."`
}

type previewLink struct {
	URL       string    `json:"url" doc:"Whoever has it can use the port."`
	ExpiresAt time.Time `json:"expires_at"`
}

type previewInput struct {
	ID      string `path:"id"`
	Body    previewRequest
	request *http.Request
}

// Resolve is called by huma.
func (in *previewInput) Resolve(ctx huma.Context) []error {
	in.request, _ = humago.Unwrap(ctx)
	return nil
}

type previewOutput struct {
	Warning string `header:"Glovebox-Warning"`
	Body    previewLink
}

func (s *Server) previewRoutes() {
	route(s, store.RoleRun, huma.Operation{OperationID: "create-sandbox-preview", Method: http.MethodPost, Path: "/v1/sandboxes/{id}/previews",
		DefaultStatus: http.StatusCreated, Summary: "Make a link that opens a port in a browser"}, s.createPreview)
}

// wildcard is the operator's, or else the local one.
func (s *Server) wildcard(r *http.Request) ingress.Wildcard {
	return cmp.Or(s.Previews, LocalWildcard(r))
}

// LocalWildcard is *.localhost, with the scheme and the port that a request came by.
func LocalWildcard(r *http.Request) ingress.Wildcard {
	local := ingress.Wildcard{Scheme: "http", Domain: ingress.Localhost, Port: (&url.URL{Host: r.Host}).Port()}
	if r.TLS != nil {
		local.Scheme = "https"
	}
	return local
}

func (s *Server) createPreview(ctx context.Context, in *previewInput) (*previewOutput, error) {
	caller := runs.CallerOf(ctx)
	lease, err := s.Sandboxes.Acquire(ctx, caller, in.ID)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	if s.Previews.Domain == "" && !ingress.IsLocal((&url.URL{Host: in.request.Host}).Hostname()) {
		return nil, fmt.Errorf("%w: this server was not called on localhost, so its previews need server.preview_url; `glovebox sandbox forward` works without it", runs.ErrConflict)
	}
	expires := store.Now().Add(cmp.Or(time.Duration(in.Body.TTLMS)*time.Millisecond, defaultPreviewLife))
	secret, err := token.Preview{Sandbox: in.ID, Port: in.Body.Port}.NewLink(ctx, s.Store, caller, expires)
	origin := s.wildcard(in.request).Origin(fmt.Sprintf("%d-%s", in.Body.Port, strings.TrimPrefix(in.ID, "sbx_")))
	return &previewOutput{strings.Join(lease.Warnings, "; "), previewLink{origin + previewEntry + "?key=" + secret, expires}}, err
}

// Preview makes a link of the default life for the caller of an authenticated request.
func (s *Server) Preview(r *http.Request, sandboxID string, port int) (link string, expires time.Time, _ error) {
	out, err := s.createPreview(r.Context(), &previewInput{ID: sandboxID, Body: previewRequest{Port: port}, request: r})
	if err != nil {
		return "", expires, err
	}
	return out.Body.URL, out.Body.ExpiresAt, nil
}

// previewHandler returns the handler of a request to a preview's host, or nil
// for any other. None of our routes answers on such a host.
func (s *Server) previewHandler(r *http.Request) http.Handler {
	label, found := s.wildcard(r).Label(r.Host)
	number, digits, _ := strings.Cut(label, "-")
	if !found || !store.IsID("sbx", "sbx_"+digits) {
		return nil
	}
	port, err := parsePort(number)
	if err != nil {
		return nil
	}
	r.Pattern = "preview"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		serve := s.servePreview
		if r.URL.Path == previewEntry {
			serve = s.enterPreview
		}
		if err := serve(w, r, token.Preview{Sandbox: "sbx_" + digits, Port: port}); errors.Is(err, token.ErrNoPreview) {
			s.Fail(w, huma.Error403Forbidden(err.Error()))
		} else if err != nil {
			s.Fail(w, err)
		}
	})
}

// enterPreview trades the secret in a link for a cookie of this host alone.
func (s *Server) enterPreview(w http.ResponseWriter, r *http.Request, preview token.Preview) error {
	h := w.Header()
	ingress.Isolate(h)
	h.Set("Referrer-Policy", "no-referrer") // the code's first page would otherwise learn the secret
	secret := r.URL.Query().Get("key")
	_, expires, err := preview.Check(r.Context(), s.Store, secret)
	if err != nil {
		return err
	}
	cookie := &http.Cookie{Name: ingress.PreviewCookie, Value: secret, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
		MaxAge: int(time.Until(expires).Seconds()) + 1}
	if s.wildcard(r).Scheme == "https" {
		cookie.Name, cookie.Secure = ingress.HostPrefix+cookie.Name, true
	}
	http.SetCookie(w, cookie)
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.Redirect(w, r, "/", http.StatusSeeOther)
		return nil
	}
	// A browser would count a redirect as the doing of the page that had the link. A refresh is this host's own.
	h.Set("Refresh", "0; url=/")
	h.Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "Opening the preview.")
	return nil
}

func (s *Server) servePreview(w http.ResponseWriter, r *http.Request, preview token.Preview) error {
	if err := ingress.CheckOrigin(r); err != nil {
		return huma.Error403Forbidden(err.Error() + "; open a preview by its link")
	}
	if r.Header.Get("Service-Worker") != "" { // it would see the next link's secret, and outlast this one
		return huma.Error403Forbidden("a preview cannot have a service worker; use `glovebox sandbox forward` for that")
	}
	ctx, stop, err := s.authenticatePreview(r, preview)
	if err != nil {
		return err
	}
	defer stop()
	if r = r.WithContext(ctx); s.Forward(w, r, preview.Sandbox) {
		return nil
	}
	// Starting it would open no port, and would spend on a browser the warning that is meant for its owner.
	if b, err := s.Sandboxes.Get(ctx, runs.CallerOf(ctx), preview.Sandbox); err == nil && b.Status == store.SandboxOpen && b.State == store.SandboxStopped {
		return huma.Error502BadGateway(fmt.Sprintf("port %d of sandbox %s is closed, since the sandbox has stopped; start its server again", preview.Port, b.ID))
	}
	return s.ProxyPort(w, r, Port{Sandbox: preview.Sandbox, Number: preview.Port}, ingress.RawPath(r.URL), ingress.Preview{Scheme: s.wildcard(r).Scheme, TokenPrefix: token.Prefix})
}

// authenticatePreview returns a context that has the link's maker as its caller, and that ends when the link does.
func (s *Server) authenticatePreview(r *http.Request, preview token.Preview) (_ context.Context, stop func(), _ error) {
	cookies := append(r.CookiesNamed(ingress.HostPrefix+ingress.PreviewCookie), r.CookiesNamed(ingress.PreviewCookie)...)
	for _, cookie := range cookies[:min(len(cookies), maxPreviewCookies)] {
		maker, expires, err := preview.Check(r.Context(), s.Store, cookie.Value)
		if errors.Is(err, token.ErrNoPreview) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		ctx, stop := context.WithDeadline(runs.WithCaller(r.Context(), maker.Caller("preview")), expires)
		go stopIfRevoked(ctx, stop, func() bool {
			_, _, err := preview.Check(ctx, s.Store, cookie.Value)
			return errors.Is(err, token.ErrNoPreview)
		})
		return ctx, stop, nil
	}
	return nil, nil, token.ErrNoPreview
}
