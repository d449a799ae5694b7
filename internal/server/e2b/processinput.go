package e2b

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
)

// maxInputSilence ends a stream of input whose client has gone. The SDKs send a keep-alive every 50 seconds.
const maxInputSilence = 3 * time.Minute

func (s *server) sendInput(ctx context.Context, in *inputRequest) (*struct{}, error) {
	p, err := s.findProcess(ctx, &in.processRequest)
	if err != nil {
		return nil, err
	}
	return &struct{}{}, s.giveInput(ctx, p, in.Input)
}

func (s *server) giveInput(ctx context.Context, p sandboxes.Process, in processInput) error {
	data, other, name := in.Stdin, in.Pty, "stdin"
	if requestOf(p).Pty != nil {
		data, other, name = in.Pty, in.Stdin, "pty"
	}
	if data == nil || other != nil {
		return refuse(http.StatusBadRequest, "process %d takes its input as %s", p.PID, name)
	}
	caller, id := target(ctx)
	err := processError(p, s.Sandboxes.Input(ctx, caller, id, p.RunID, bytes.NewReader(data), false))
	if errors.Is(err, runs.ErrConflict) {
		return refuse(http.StatusConflict, "the stdin of process %d is closed; it is open only with the option stdin, and until closeStdin", p.PID)
	}
	return err
}

func (s *server) closeStdin(ctx context.Context, in *processRequest) (*struct{}, error) {
	p, err := s.findProcess(ctx, in)
	if err != nil {
		return nil, err
	} else if requestOf(p).Pty != nil {
		return nil, refuse(http.StatusBadRequest, "process %d has a terminal, whose input has no end; send it Ctrl-D (0x04)", p.PID)
	}
	caller, id := target(ctx)
	return &struct{}{}, processError(p, s.Sandboxes.Input(ctx, caller, id, p.RunID, http.NoBody, true))
}

// streamInput passes input on in order. The end of the stream leaves the process's input open.
func (s *server) streamInput(ctx context.Context, in *connect.ClientStream[inputEvent]) (err error) {
	var p sandboxes.Process
	for err == nil && streamOf(ctx).receive(ctx, in.Receive) {
		switch event := in.Msg(); {
		case event.Start != nil:
			p, err = s.findProcess(ctx, event.Start)
		case event.Data != nil && p.RunID != "":
			err = s.giveInput(ctx, p, event.Data.Input)
		case event.Keepalive == nil:
			err = refuse(http.StatusBadRequest, "a stream of input has a start, and then data or keepalive")
		}
	}
	return cmp.Or(err, ctx.Err(), in.Err())
}
