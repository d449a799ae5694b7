package api

import (
	"context"
	"net/http"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
)

type callKey struct{}

// withCall returns a request with its account at admission, which must be closed. Large reads of the store go through it.
func (s *Server) withCall(r *http.Request) (*http.Request, *admission.Call) {
	call := s.Admission.NewCall()
	return r.WithContext(store.Reading(context.WithValue(r.Context(), callKey{}, call), call.Reserve)), call
}

// callOf is for the context of a request that ServeBounded or ServeUnbounded serves.
func callOf(ctx context.Context) *admission.Call { return ctx.Value(callKey{}).(*admission.Call) }

// Open counts an authenticated request against its caller, and returns it with that caller in its context.
func Open(r *http.Request, caller runs.Caller) (*http.Request, error) {
	return r.WithContext(store.WritingFor(runs.WithCaller(r.Context(), caller), caller.ID)), callOf(r.Context()).Open(caller)
}
