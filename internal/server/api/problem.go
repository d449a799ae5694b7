package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

const problemType = "application/problem+json"

var errNoToken = errors.New("send a token as `Authorization: Bearer TOKEN`; `glovebox token create NAME --role run` makes one")

// problem turns an error of the services into an RFC 9457 answer. What the
// caller should not read, such as the database's words, goes to the log.
func (s *Server) problem(err error) error {
	var (
		ready   huma.StatusError
		bad     *sandbox.RequestError
		refused *sandbox.RefusedError
		busy    *admission.BusyError
	)
	switch {
	case errors.As(err, &ready):
		return err
	case errors.As(err, &bad):
		if bad.Field == "limits.timeout" {
			bad = &sandbox.RequestError{Field: "limits.timeout_ms", Reason: bad.Reason}
		}
		return huma.Error422UnprocessableEntity(bad.Error(), &huma.ErrorDetail{Location: bad.Field, Message: bad.Reason})
	case errors.Is(err, errNoToken), errors.Is(err, token.ErrInvalid):
		return huma.ErrorWithHeaders(huma.Error401Unauthorized(err.Error()), http.Header{"Www-Authenticate": {"Bearer"}})
	case errors.Is(err, runs.ErrForbidden), errors.Is(err, approval.ErrForbidden):
		return huma.Error403Forbidden(err.Error())
	case errors.Is(err, store.ErrNotFound):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, runs.ErrConflict), errors.Is(err, approval.ErrClosed), errors.Is(err, approval.ErrStale), errors.Is(err, audit.ErrKey):
		return huma.Error409Conflict(err.Error())
	case errors.Is(err, approval.ErrExpired), errors.Is(err, sandbox.ErrGone):
		return huma.Error410Gone(err.Error())
	case errors.As(err, new(*admission.QuotaError)):
		return huma.NewError(http.StatusInsufficientStorage, err.Error())
	case errors.Is(err, sandboxes.ErrAway):
		return huma.Error502BadGateway(err.Error())
	case errors.As(err, &busy) && busy.Own:
		return later(http.StatusTooManyRequests, busy.Error(), int(busy.RetryAfter.Seconds()))
	case errors.As(err, &busy):
		return later(http.StatusServiceUnavailable, busy.Error(), int(busy.RetryAfter.Seconds()))
	case errors.As(err, &refused):
		return later(http.StatusServiceUnavailable, refused.Error(), 60)
	case errors.Is(err, context.Canceled):
		return huma.NewError(499, "the client left") // nginx's status for an answer that nobody reads
	}
	s.Log.Error("request failed", "error", err)
	if errors.Is(err, store.ErrFull) {
		full, _ := errors.AsType[admission.FullError](err)
		return later(http.StatusServiceUnavailable, cmp.Or(full.Error(), "the server's disk is full")+", so the request is refused", 30)
	} else if errors.Is(err, store.ErrUnavailable) {
		return later(http.StatusServiceUnavailable,
			"the record cannot be read or written, so the request is refused; the disk may be full or the database away", 5)
	}
	return huma.Error500InternalServerError("Glovebox failed; the server's log has the cause")
}

func later(status int, detail string, seconds int) error {
	return huma.ErrorWithHeaders(huma.NewError(status, detail), http.Header{"Retry-After": {strconv.Itoa(seconds)}})
}

// Problem returns the answer that an error stands for, and adds that answer's headers.
func (s *Server) Problem(header http.Header, err error) (answer huma.StatusError) {
	err = s.problem(err)
	if extra := huma.HeadersError(nil); errors.As(err, &extra) {
		maps.Copy(header, extra.GetHeaders())
	}
	errors.As(err, &answer)
	return answer
}

// Fail answers with the problem that an error stands for.
func (s *Server) Fail(w http.ResponseWriter, err error) {
	answer := s.Problem(w.Header(), err)
	writeJSON(w, answer.GetStatus(), problemType, answer)
}

func writeJSON(w http.ResponseWriter, status int, contentType string, value any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // every answer has its type, and nosniff
	_ = encoder.Encode(value)    // fails only when the client has left
}

// tidyProblem names the field in the detail of huma's own problems, and drops
// the value, which can be the whole of a large body or hold a secret.
func tidyProblem(_ huma.Context, _ string, answer any) (any, error) {
	if p, ok := answer.(*huma.ErrorModel); ok {
		for _, e := range p.Errors {
			if e != nil {
				e.Value = nil
			}
		}
		if p.Detail == "validation failed" && len(p.Errors) > 0 {
			p.Detail = p.Errors[0].Location + ": " + p.Errors[0].Message
		}
	}
	return answer, nil
}

// content describes a body of type T for the OpenAPI document.
func content[T any](s *Server, contentType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}
