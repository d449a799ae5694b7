// Package web is the entrance for people: a static page that calls the HTTP API,
// and the few routes that only a browser needs, for its session and for reviews.
package web

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/service/changes"
)

//go:embed static
var static embed.FS

// With no Trusted Types policy allowed, the browser refuses to turn any string
// into markup or script, so a slip in the page's own code cannot either.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'self'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Options are what the page needs beside the API's own services.
type Options struct {
	// PublicURL decides whether the session's cookie is for HTTPS alone.
	PublicURL string
	Changes   *changes.Service
}

type site struct {
	*api.Server
	Options
}

// Mount adds the page to a server, and lets its sessions use the API.
func Mount(server *api.Server, options Options) {
	s := &site{server, options}
	server.Session = s.session
	// static/app.js has the same list.
	for _, page := range []string{
		"/{$}", "/sign-in", "/approvals", "/approvals/{id}", "/runs", "/runs/{id}", "/runs/{id}/compare",
		"/sandboxes", "/sandboxes/{id}", "/flows", "/flows/{name}", "/flows/{name}/versions", "/flow-runs/{id}", "/isolation", "/playground",
	} {
		server.Mount("GET "+page, s.handle(servePage))
	}
	server.Mount("GET /static/", s.handle(serveAsset))
	server.Mount("GET /web/session", s.handle(s.describeSession))
	server.Mount("POST /web/session", s.handle(s.signIn))
	server.Mount("DELETE /web/session", s.handle(s.signOut))
	server.Mount("GET /web/reviews/{id}", s.handle(s.showReview))
	server.Mount("GET /web/reviews/{id}/outcome", s.handle(s.showOutcome))
	server.Mount("GET /web/reviews/{id}/file", s.handle(s.showFile))
	server.Mount("GET /web/reviews/{id}/lines", s.handle(s.showLines))
	server.Mount("POST /web/reviews/{id}/preview", s.handle(s.previewEdit))
	server.Mount("POST /web/reviews/{id}", s.handle(s.decide))
}

// handle gives a handler the browser's defences, and renders its error as the API does.
func (s *site) handle(next func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Referrer-Policy", "no-referrer") // a reviewer's key is in the address
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Frame-Options", "DENY")
		h.Set("Cache-Control", "no-store")
		if err := new(http.CrossOriginProtection).Check(r); err != nil {
			s.Fail(w, huma.Error403Forbidden(err.Error()))
		} else if err := next(w, r); err != nil {
			s.Fail(w, err)
		}
	})
}

// servePage gives every page the same document. Its base is relative, so that
// it works under whatever path a proxy puts before ours.
func servePage(w http.ResponseWriter, r *http.Request) error {
	page, err := static.ReadFile("static/index.html")
	if err != nil {
		return err
	}
	up := strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1)
	page = bytes.Replace(page, []byte(`<base href="./">`), []byte(`<base href="./`+up+`">`), 1)
	http.ServeContent(w, r, "index.html", time.Time{}, bytes.NewReader(page))
	return nil
}

func serveAsset(w http.ResponseWriter, r *http.Request) error {
	content, err := fs.ReadFile(static, strings.TrimPrefix(r.URL.Path, "/"))
	if err != nil {
		return huma.Error404NotFound("the page has no such file")
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", `"`+store.Digest(content)+`"`)
	http.ServeContent(w, r, r.URL.Path, time.Time{}, bytes.NewReader(content))
	return nil
}

func readJSON(w http.ResponseWriter, r *http.Request, limit int64, into any) error {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	err = cmp.Or(err, jsonshape.CheckEncoding(text), jsonshape.DecodeStrict(text, into))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return huma.NewError(http.StatusRequestEntityTooLarge, "body: it is too large")
	} else if err != nil {
		return huma.Error400BadRequest("body: " + err.Error())
	}
	return nil
}

func writeJSON(w http.ResponseWriter, value any) error {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only when the browser has left
	return nil
}
