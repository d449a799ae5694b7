package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/service/runs"
)

// anyRole lets every token in. What it then sees is the service's decision.
const anyRole store.Role = ""

// body is an answer that is only a JSON document.
type body[T any] struct{ Body T }

// byID is the input of a route that takes only an ID.
type byID struct {
	ID string `path:"id"`
}

// route adds an operation for the tokens that have a role. The handler finds its
// caller with runs.CallerOf, and returns the errors of the services as they are.
func route[I, O any](s *Server, role store.Role, op huma.Operation, handle func(context.Context, *I) (*O, error)) {
	secure(&op, role)
	op.Middlewares = append(op.Middlewares, func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if r.Header.Get("Content-Type") == "application/x-www-form-urlencoded" { // what `curl -d` calls JSON
			r.Header.Set("Content-Type", "application/json")
		}
		s.Require(role, "http", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			next(huma.WithContext(ctx, r.Context()))
		})).ServeHTTP(w, r)
	})
	huma.Register(s.api, op, func(ctx context.Context, in *I) (*O, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, s.problem(err)
		}
		return out, nil
	})
}

// rawRoute is route for a handler that reads or writes a stream. Its operation
// only documents it, and it returns an error only before it has written.
func (s *Server) rawRoute(role store.Role, op huma.Operation, handle func(http.ResponseWriter, *http.Request) error) {
	secure(&op, role)
	pattern := op.Method + " " + op.Path
	op.Path = strings.ReplaceAll(op.Path, "...}", "}")
	if op.Responses == nil {
		op.Responses = map[string]*huma.Response{}
	}
	op.Responses["default"] = &huma.Response{Description: "Error", Content: content[huma.ErrorModel](s, problemType)}
	s.api.OpenAPI().AddOperation(&op)
	s.Mount(pattern, s.Require(role, "http", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			s.Fail(w, err)
		}
	})))
}

func secure(op *huma.Operation, role store.Role) {
	op.Security = []map[string][]string{{"bearer": {}}}
	if role != anyRole {
		op.Description = strings.TrimSpace(fmt.Sprintf("%s\n\nRole: %s.", op.Description, role))
	}
}

// Require lets through the requests whose token has a role, with their caller
// in the context for runs.CallerOf.
func (s *Server) Require(role store.Role, entrance string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := s.authenticate(r, entrance)
		if err == nil && role != anyRole && !caller.Can(role) {
			err = fmt.Errorf("%w: this needs the role %s, and the token has %s", runs.ErrForbidden, role, caller.Role)
		}
		if err == nil {
			r, err = Open(r, caller)
		}
		if err != nil {
			s.Fail(w, err)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		if !strings.HasPrefix(r.URL.Path, "/v1/sandboxes/") || !s.Forward(w, r, r.PathValue("id")) {
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) authenticate(r *http.Request, entrance string) (runs.Caller, error) {
	header := r.Header.Get("Authorization")
	if header == "" && s.Session != nil && r.Header.Get("Cookie") != "" {
		// A browser adds the cookie whichever page made the request, and a preview's may be of our site.
		if err := ingress.CheckOrigin(r); err != nil {
			return runs.Caller{}, fmt.Errorf("%w: %w", runs.ErrForbidden, err)
		}
		t, err := s.Session(r)
		return t.Caller("web"), err
	}
	scheme, secret, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return runs.Caller{}, errNoToken
	}
	t, err := token.Check(r.Context(), s.Store, strings.TrimSpace(secret))
	return t.Caller(entrance), err
}
