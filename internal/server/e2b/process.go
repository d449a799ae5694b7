package e2b

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

const processService = "/process.Process/"

const maxTag = 256

func (s *server) processRoutes() {
	unary(s, processService+"List", s.listProcesses)
	unary(s, processService+"Update", s.resizeTerminal)
	unary(s, processService+"SendSignal", s.signalProcess)
	unary(s, processService+"SendInput", s.sendInput)
	unary(s, processService+"CloseStdin", s.closeStdin)
	serverStream(s, processService+"Start", s.startProcess)
	serverStream(s, processService+"Connect", s.connectProcess)
	s.procedure(processService+"StreamInput", withStream(connect.NewClientStreamHandlerSimple(processService+"StreamInput",
		func(ctx context.Context, in *connect.ClientStream[inputEvent]) (*struct{}, error) {
			return &struct{}{}, s.rpcError(s.streamInput(ctx, in))
		}, rpcOptions())))
}

// command is the same for the SDKs' foreground and background, which differ only in whether the client waits.
func (in *startRequest) command() sandboxes.Command {
	config := in.Process
	cmd := sandboxes.Command{
		Argv: append([]string{config.Cmd}, config.Args...), Dir: workingFolder(config.Cwd), Env: config.Envs,
		Limits: sandbox.Limits{Timeout: in.timeout}, CapTimeout: true, Linger: true, Note: in,
	}
	isBash := func(args ...string) bool {
		return path.Base(config.Cmd) == "bash" && slices.Equal(config.Args[:min(2, len(config.Args))], args)
	}
	cmd.Login = isBash("-l", "-c") || isBash("-i", "-l")
	if in.Pty != nil {
		cmd.Terminal = &sandbox.Terminal{WindowSize: in.Pty.size()}
	} else if in.Stdin != nil && !*in.Stdin {
		cmd.Stdin = new("")
	}
	return cmd
}

func workingFolder(cwd string) string {
	if cwd == "~" || strings.HasPrefix(cwd, "~/") {
		return path.Join(home, cwd[1:])
	} else if !path.IsAbs(cwd) {
		return path.Join(home, cwd)
	}
	return path.Clean(cwd)
}

func (t *terminalConfig) size() sandbox.WindowSize {
	return sandbox.WindowSize{Rows: t.Size.Rows, Columns: t.Size.Cols}
}

// startProcess lets the command go on if its client leaves. As at E2B, the timeout of the call is also that of the command.
func (s *server) startProcess(ctx context.Context, in *startRequest, out *connect.ServerStream[processResponse]) error {
	if in.Process.Cmd == "" {
		return refuse(http.StatusBadRequest, "process.cmd must name a program")
	} else if len(in.Tag) > maxTag {
		return refuse(http.StatusBadRequest, "a tag has at most %d bytes", maxTag)
	}
	caller, id := target(ctx)
	in.timeout = streamOf(ctx).timeout()
	cmd := in.command()
	attached, err := s.Sandboxes.StartAttached(ctx, caller, id, cmd)
	if err != nil {
		return err
	}
	defer attached.Close()
	if attached.PID == 0 {
		return startFailure(ctx, attached, cmd.Dir)
	}
	err = relayProcess(ctx, attached, out)
	// The command's own clock stands still while a request of it waits for a person. Its client has been told of a timeout
	// by now, and may try again, so that request must not be sent later. A client's clock runs out a little before ours.
	if deadline, limited := ctx.Deadline(); limited && ctx.Err() != nil && time.Until(deadline) < time.Second {
		go func() {
			if !endsSoon(attached.Process) {
				_ = s.Runs.Cancel(context.WithoutCancel(ctx), caller, attached.RunID) // its time limit remains
			}
		}()
	}
	return err
}

func endsSoon(p sandboxes.Process) bool {
	select {
	case <-p.Done:
		return true
	case <-time.After(3 * time.Second):
		return false
	}
}

func (s *server) connectProcess(ctx context.Context, in *processRequest, out *connect.ServerStream[processResponse]) error {
	p, err := s.findProcess(ctx, in)
	if err != nil {
		return err
	}
	caller, id := target(ctx)
	attached, err := s.Sandboxes.Attach(ctx, caller, id, p.RunID)
	if err != nil {
		return processError(p, err)
	}
	defer attached.Close()
	return relayProcess(ctx, attached, out)
}

// processes returns those that were started through this entrance.
func (s *server) processes(ctx context.Context) ([]sandboxes.Process, error) {
	caller, id := target(ctx)
	all, err := s.Sandboxes.Processes(ctx, caller, id)
	return slices.DeleteFunc(all, func(p sandboxes.Process) bool { return requestOf(p) == nil }), err
}

func requestOf(p sandboxes.Process) *startRequest {
	in, _ := p.Note.(*startRequest)
	return in
}

func (s *server) listProcesses(ctx context.Context, _ *struct{}) (*processList, error) {
	all, err := s.processes(ctx)
	list := &processList{Processes: []processInfo{}}
	for _, p := range all {
		list.Processes = append(list.Processes, processInfo{Config: requestOf(p).Process, PID: p.PID, Tag: requestOf(p).Tag})
	}
	return list, err
}

// findProcess takes the newest that matches.
func (s *server) findProcess(ctx context.Context, in *processRequest) (sandboxes.Process, error) {
	pid, tag := in.Process.PID, in.Process.Tag
	if (pid == nil) == (tag == "") {
		return sandboxes.Process{}, refuse(http.StatusBadRequest, "process must have either a pid or a tag")
	}
	all, err := s.processes(ctx)
	for _, p := range slices.Backward(all) {
		if pid != nil && int64(p.PID) == int64(*pid) || pid == nil && requestOf(p).Tag == tag {
			return p, nil
		}
	}
	if err == nil && pid != nil {
		err = noProcess(fmt.Sprint("pid ", *pid))
	} else if err == nil {
		err = noProcess(fmt.Sprintf("tag %.100q", tag))
	}
	return sandboxes.Process{}, err
}

func noProcess(which string) error {
	return refuse(http.StatusNotFound, "process with %s not found among the commands that are running", which)
}

// processError is for a call about a process that may have ended since it was found.
func processError(p sandboxes.Process, err error) error {
	if errors.Is(err, sandboxes.ErrCommandEnded) {
		return noProcess(fmt.Sprint("pid ", p.PID))
	}
	return err
}

func (s *server) resizeTerminal(ctx context.Context, in *updateRequest) (*struct{}, error) {
	p, err := s.findProcess(ctx, &in.processRequest)
	if err == nil && in.Pty != nil {
		caller, id := target(ctx)
		err = s.Sandboxes.Resize(ctx, caller, id, p.RunID, in.Pty.size())
	}
	return &struct{}{}, processError(p, err)
}

var signals = map[string]string{`"SIGNAL_SIGKILL"`: "KILL", "9": "KILL", `"SIGNAL_SIGTERM"`: "TERM", "15": "TERM"}

func (s *server) signalProcess(ctx context.Context, in *signalRequest) (*struct{}, error) {
	signal, known := signals[string(in.Signal)]
	if !known {
		return nil, refuse(http.StatusBadRequest, "signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL; the command `kill` sends the others")
	}
	p, err := s.findProcess(ctx, &in.processRequest)
	if err == nil {
		caller, id := target(ctx)
		err = s.Sandboxes.Signal(ctx, caller, id, p.RunID, signal)
	}
	if err == nil && signal == "KILL" {
		endsSoon(p) // so that the client's next call no longer finds it
	}
	return &struct{}{}, processError(p, err)
}
