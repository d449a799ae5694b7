package e2b

import (
	"net/http"

	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
)

func (s *Server) lifecycleRoutes() {
	s.route("POST /sandboxes", s.create)
	s.route("POST /v2/sandboxes", s.create)
	s.route("DELETE /sandboxes/{id}", func(w http.ResponseWriter, r *http.Request) error {
		if err := s.Sandboxes.Delete(r.Context(), runs.CallerOf(r.Context()), r.PathValue("id")); err != nil {
			return err
		}
		s.grants.Delete(r.PathValue("id"))
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
	s.sandboxRoute("GET /health", func(w http.ResponseWriter, _ *http.Request) error {
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) error {
	var in map[string]any
	if err := readBody(r, &in); err != nil {
		return err
	}
	env := map[string]string{}
	given, _ := in["envVars"].(map[string]any)
	for name, value := range given {
		env[name], _ = value.(string)
	}
	b, err := s.Sandboxes.Create(r.Context(), runs.CallerOf(r.Context()), runs.Request{Env: env}, sandboxes.Setup{User: user})
	if err != nil {
		return err
	}
	access := s.grants.add(r, b.ID)
	return reply(w, http.StatusCreated, map[string]string{"sandboxID": b.ID, "envdVersion": envdVersion, "envdAccessToken": access, "trafficAccessToken": grant{accessToken: access}.trafficToken()})
}
