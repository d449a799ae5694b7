package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/glovebox/glovebox/internal/record/token"
)

// recheckInterval is how long a connection to a port can outlast its token.
const recheckInterval = 2 * time.Second

// untilRevoked returns an authenticated request with a context that also ends when its token ceases to work.
func (s *Server) untilRevoked(r *http.Request) (_ *http.Request, stop func()) {
	return UntilRevoked(r, func() error {
		_, err := s.authenticate(r, "http")
		return err
	})
}

// UntilRevoked returns a request with a context that also ends when check returns token.ErrInvalid.
func UntilRevoked(r *http.Request, check func() error) (_ *http.Request, stop func()) {
	ctx, stop := context.WithCancel(r.Context())
	go stopIfRevoked(ctx, stop, func() bool { return errors.Is(check(), token.ErrInvalid) })
	return r.WithContext(ctx), stop
}

// stopIfRevoked asks revoked at intervals until the context ends, and calls stop if it says yes.
func stopIfRevoked(ctx context.Context, stop func(), revoked func() bool) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(recheckInterval):
			if revoked() {
				stop()
			}
		}
	}
}
