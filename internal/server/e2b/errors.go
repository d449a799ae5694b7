package e2b

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// refuse is an error with the status that the SDKs map to the right class.
func refuse(status int, format string, args ...any) error {
	return huma.NewError(status, fmt.Sprintf(format, args...))
}

// notOffered is for a part of E2B that Glovebox lacks.
func notOffered(what, alternative string) error {
	return refuse(http.StatusBadRequest, "Glovebox does not offer %s; %s", what, alternative)
}

// notRunning has the words by which the SDKs tell a sandbox that has gone from one that cannot be reached.
func notRunning(why any) error {
	return refuse(http.StatusBadGateway, "The sandbox was not found, or is not running: %v", why)
}

// unavailable is for calls into a sandbox, where 404 means a file, a process or a context.
func unavailable(err error) error {
	if errors.Is(err, sandbox.ErrGone) || errors.Is(err, sandbox.ErrPaused) || errors.Is(err, sandboxes.ErrNotRunning) {
		return notRunning(err)
	}
	return err
}

// explain returns the status and the text for an error, and adds the answer's headers.
func (s *server) explain(header http.Header, err error) (status int, message string) {
	problem := s.Problem(header, err)
	switch status = problem.GetStatus(); status {
	case http.StatusUnprocessableEntity:
		status = http.StatusBadRequest
	case http.StatusGone:
		status = http.StatusNotFound
	}
	return status, problem.Error()
}

func (s *server) fail(w http.ResponseWriter, err error) {
	status, message := s.explain(w.Header(), err)
	_ = reply(w, status, map[string]any{"code": status, "message": message})
}
