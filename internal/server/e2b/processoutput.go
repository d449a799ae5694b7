package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// relayProcess sends a process's ID, its output and its end.
func relayProcess(ctx context.Context, attached *sandboxes.Attachment, out *connect.ServerStream[processResponse]) error {
	client, terminal := streamOf(ctx), requestOf(attached.Process).Pty != nil
	defer client.boundWrites(ctx, attached.Over())()
	events := []processEvent{{Start: &processStart{attached.PID}}}
	for {
		for _, event := range events {
			if err := out.Send(&processResponse{event}); err != nil || event.End != nil {
				return err
			}
		}
		quiet, cancel := context.WithTimeout(ctx, client.pingInterval())
		chunks, ending, err := attached.Next(quiet)
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
			events = []processEvent{{Keepalive: &struct{}{}}}
		case err != nil:
			return cutOff(err)
		case ending == nil:
			events = outputEvents(terminal, chunks...)
		case ending.Status == sandbox.StatusTimeout:
			return timedOut(ending, requestOf(attached.Process))
		case ending.Status == sandbox.StatusInterrupted:
			return cutOff(fmt.Errorf("%w: %s", sandbox.ErrGone, strings.Join(ending.Warnings, "; ")))
		default:
			events = endEvents(terminal, ending)
		}
	}
}

// cutOff has the words that programs look for when a sandbox goes in the middle of a command.
func cutOff(err error) error {
	if errors.Is(err, sandbox.ErrPaused) {
		return notRunning("it was paused; the command goes on after Sandbox.connect, and commands.connect finds it by its pid")
	} else if errors.Is(err, sandbox.ErrGone) {
		return notRunning(fmt.Sprintf("the sandbox was killed or reached its end of life during the command (%v)", err))
	}
	return err
}

func outputEvents(terminal bool, chunks ...sandboxes.Chunk) (events []processEvent) {
	for _, chunk := range chunks {
		output := processOutput{Stdout: chunk.Data}
		if terminal {
			output = processOutput{Pty: chunk.Data}
		} else if chunk.Stderr {
			output = processOutput{Stderr: chunk.Data}
		}
		events = append(events, processEvent{Data: &output})
	}
	return events
}

func timedOut(e *sandboxes.Ending, started *startRequest) error {
	why := fmt.Sprintf("the command was killed after the %s that its start allowed it", started.timeout)
	if started.timeout == 0 || started.timeout >= e.Limits.Timeout {
		why = fmt.Sprintf("the command was killed after %s, the most that the setting `timeout` of the Glovebox profile %q allows; "+
			"no option of the SDK raises that, so change it in glovebox.toml", e.Limits.Timeout, e.Profile)
	}
	return connect.NewError(connect.CodeDeadlineExceeded, errors.New(why))
}

// endEvents describe an end as Go's os.ProcessState does, since programs match on those words.
func endEvents(terminal bool, e *sandboxes.Ending) (events []processEvent) {
	end := &processEnd{ExitCode: e.ExitCode, Exited: true, Status: fmt.Sprint("exit status ", e.ExitCode)}
	if e.Signal != 0 {
		end = &processEnd{ExitCode: -1, Status: "signal: " + syscall.Signal(e.Signal).String()}
	}
	if end.ExitCode != 0 {
		causes := limitsReached(e)
		if e.Status == sandbox.StatusCanceled {
			causes = append(causes, "its run was canceled")
		}
		// The text of Python's exception has stderr, and not the error.
		for _, cause := range causes {
			events = append(events, outputEvents(terminal, sandboxes.Chunk{Stderr: true, Data: []byte("glovebox: " + cause + "\n")})...)
		}
		end.Error = strings.Join(slices.Concat([]string{end.Status}, causes, e.Warnings), "; ")
	}
	return append(events, processEvent{End: end})
}

func limitsReached(e *sandboxes.Ending) (causes []string) {
	settings := map[string]string{
		"memory": "memory = " + bytesize.Format(e.Limits.Memory), "scratch": "scratch = " + bytesize.Format(e.Limits.Scratch),
		"processes": fmt.Sprint("pids = ", e.Limits.Processes),
	}
	for _, limit := range e.LimitsReached {
		if limit == "disk" {
			causes = append(causes, "the sandbox's disk is full; delete files, or raise kept.disk_size in glovebox.toml")
		} else if setting, known := settings[limit]; known {
			causes = append(causes, fmt.Sprintf("the sandbox reached the limit `%s` of the profile %q; raise it in glovebox.toml", setting, e.Profile))
		}
	}
	return causes
}

// startFailure says why a program was never executed.
func startFailure(ctx context.Context, attached *sandboxes.Attachment, cwd string) error {
	for {
		if _, ending, err := attached.Next(ctx); err != nil {
			return cutOff(err)
		} else if ending != nil {
			failure := cmp.Or(ending.Failure, &sandbox.Exception{Message: "the command ended before it began, with the status " + string(ending.Status)})
			return refuse(http.StatusBadRequest, "%s (cwd %.200q)", strings.Join(append([]string{failure.Message}, limitsReached(ending)...), "; "), cwd)
		}
	}
}
