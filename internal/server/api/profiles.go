package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

func (s *Server) profileRoutes() {
	route(s, store.RoleRun, huma.Operation{OperationID: "list-profiles", Method: http.MethodGet, Path: "/v1/profiles",
		Summary: "List the profiles that the token may use, its default first"}, s.listProfiles)
}

type profileList struct {
	Profiles []listedProfile `json:"profiles"`
}

type listedProfile struct {
	Name            string           `json:"name"`
	Engine          string           `json:"engine"`
	Image           string           `json:"image,omitempty"`
	Limits          sandbox.Limits   `json:"limits"`
	Allow           []string         `json:"allow"`
	Ask             []string         `json:"ask,omitempty"`
	Deny            []string         `json:"deny,omitempty"`
	Secrets         []sandbox.Secret `json:"secrets,omitempty" doc:"Their names and hosts."`
	Install         bool             `json:"install"`
	Packages        []string         `json:"packages,omitempty"`
	RequireApproval bool             `json:"require_approval"`
}

func (s *Server) listProfiles(ctx context.Context, _ *struct{}) (*body[profileList], error) {
	listed := []listedProfile{}
	for _, name := range slices.Concat([]string{""}, s.Profiles()) {
		p, err := s.Runs.Profile(runs.CallerOf(ctx), name)
		if err == nil && !slices.ContainsFunc(listed, func(l listedProfile) bool { return l.Name == p.Name }) {
			listed = append(listed, listedProfile{
				Name: p.Name, Engine: p.Policy.EngineName(), Image: p.Policy.Image, Limits: p.Policy.Limits, Allow: append([]string{}, p.Policy.Allow...),
				Ask: p.Policy.Ask, Deny: p.Policy.Deny, Secrets: p.Policy.Secrets, Install: p.Policy.Install, Packages: p.Policy.Packages, RequireApproval: p.RequireApproval,
			})
		}
	}
	return &body[profileList]{profileList{listed}}, nil
}
